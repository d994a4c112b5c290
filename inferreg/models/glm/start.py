"""The rank of a generalised linear model's design, and coefficients to start from."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from inferreg.core.factorise import factorise
from inferreg.core.newton import Basis, NotConverged, Point, minimise
from inferreg.core.separation import Likelihood
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.families.glm import Family
from inferreg.families.links import Identity, Log
from inferreg.families.response import Response, response_totals
from inferreg.models.glm.objective import Deviance, predictor
from inferreg.models.glm.pilot import PILOT_TOLERANCE, pilot_rows
from inferreg.records import Array

_WILDEST_LOG = 12.0


class DesignRank(NamedTuple):
    """A design's rank and basis. `null` and `aliased` are as in `Factorisation`.

    `level` gives the predictor nearest to 1, and so does `constant` if that is exact. `guess`
    is the objective at the start, with a sample's estimate of the information.
    """

    basis: Basis
    null: Array
    aliased: Array
    level: Array
    constant: Array | None
    guess: Point | None = None


def weighted_columns(rows: Rows, sums: tuple[Array, ...] | None = None) -> DesignRank:
    """Factorise the rows under their weights. `sums` saves the pass of `_column_sums`."""
    with np.errstate(over="ignore", invalid="ignore"):
        gram, weight, totals = sums or rows.reduce(_column_sums)
    found = factorise(rows, gram, float(weight))
    effects, constant = totals @ found.root, rows.coding.constant
    level = found.root @ effects
    if constant is None and effects @ effects > (1 - 1e-9) * weight:
        constant = level
    return DesignRank(
        Basis(found.root, found.ill_conditioned), found.null, found.aliased, level, constant
    )


def _column_sums(block: Block) -> tuple[Array, ...]:
    weights = block.row_weights
    return block.gram(block.weights), weights.sum(), block.tdot(weights)


def piloted(
    columns: DesignRank, sample: Likelihood, whole: Likelihood, theta: Array, growth: float
) -> tuple[DesignRank, Array] | None:
    """Fit a sample, whose weight the whole has `growth` times; None if that is no good start.

    It is none if rows that the sample missed are fitted wildly, as outliers under a log link can be.
    """
    try:
        theta, point, *_ = minimise(sample, theta, 15, PILOT_TOLERANCE)
    except NotConverged:
        return None
    guess = Point(*whole.slope(theta), growth * point.information)
    if not guess.value < 2 * growth * point.value:
        return None
    if guess.score @ np.linalg.solve(guess.information, guess.score) > guess.value / 2:
        return None
    return columns._replace(guess=None if columns.basis.ill_conditioned else guess), theta


def find_start(
    response: Response, family: Family, penalty: Array | None, given: Array | None
) -> tuple[DesignRank, Array]:
    """The columns, and θ: as `given`, from a fit to a sample, or from a regression on y."""
    rough = _from_pilot(response, family, penalty) if given is None else None
    if rough and settles_rank(rough[0], response.rows):
        return rough
    columns, theta = _from_response(response, family, penalty)
    theta = given if given is not None else rough[1] if rough else theta
    theta = theta - columns.null @ theta[columns.aliased]
    return columns, _in_domain(response, family, theta, columns.level)


def settles_rank(sample: DesignRank, rows: Rows) -> bool:
    """Whether a sample's columns serve for all rows: they have full rank, and no doubtful constant."""
    return not sample.null.size and (sample.constant is None or rows.coding.constant is not None)


def _from_pilot(
    response: Response, family: Family, penalty: Array | None
) -> tuple[DesignRank, Array] | None:
    sizes = np.array([response.rows.n - response.nonzero, response.nonzero])
    rows = pilot_rows(response.rows, sizes if family.discrete else sizes.sum(keepdims=True))
    if rows is None:
        return None
    sample = response_totals(rows)
    if not family.limits[0] < sample.mean < family.limits[1] or not sample.mean_square:
        return None
    growth = response.weight / sample.weight
    lighter = None if penalty is None else penalty / growth
    try:
        columns, theta = _from_response(sample, family, lighter)
        theta = _in_domain(sample, family, theta, columns.level)
    except NotConverged:
        return None
    whole = Deviance(response, family, columns.basis, columns.aliased, penalty)
    return piloted(columns, replace(whole, response=sample, penalty=lighter), whole, theta, growth)


def _from_response(
    response: Response, family: Family, penalty: Array | None
) -> tuple[DesignRank, Array]:
    """One scoring step from means halfway between the response and its average."""
    rows, centre = response.rows, start_mean(response, family)
    with np.errstate(over="ignore", invalid="ignore"):
        sums, target = rows.reduce(partial(_first_moments, family, centre))
    columns = weighted_columns(rows.mapped(partial(_first_weights, family, centre)), sums)
    root = columns.basis.root
    if penalty is None:
        return columns, root @ (target @ root)
    rank, columns = root.shape[1], _identified_by(penalty, columns)
    root = columns.basis.root
    information = root.T @ penalty @ root + np.diag(np.arange(root.shape[1]) < rank)
    return columns, root @ np.linalg.solve(information, target @ root)


def start_mean(response: Response, family: Family) -> float:
    """The response's mean, or its size if the link has no place for that."""
    if response.mean > 0 or isinstance(family.link, Identity):
        return response.mean
    return response.mean_square**0.5


def first_step(family: Family, centre: Array | float, block: Block) -> tuple[Array, Array]:
    """The weights and the working response."""
    y = block.y if isinstance(family.link, Identity) else np.maximum(block.y, 0)
    mu = (y + centre) / 2
    eta = family.link(mu)
    slope = family.link.inverse_deriv(eta)
    weights, target = slope * slope / family.variance(mu), eta + (y - mu) / slope
    return (
        weights if block.weights is None else weights * block.weights,
        target if block.offset is None else target - block.offset,
    )


def _first_weights(family: Family, centre: float, block: Block) -> Block:
    return block.reweighted(first_step(family, centre, block)[0])


def _first_moments(family: Family, centre: float, block: Block) -> tuple[Any, Array]:
    weights, target = first_step(family, centre, block)
    sums = block.gram(weights), weights.sum(), block.tdot(weights)
    return sums, block.tdot(weights * target)


def _identified_by(penalty: Array, columns: DesignRank) -> DesignRank:
    """Move from `null` to the basis the directions that the data leave free but the penalty fixes."""
    held, free, aliased = np.zeros((len(penalty), 0)), [], columns.aliased.copy()
    for column, direction in zip(np.flatnonzero(aliased), columns.null.T, strict=True):
        rest = direction - held @ (direction @ penalty @ held)
        cost = rest @ penalty @ rest
        if cost > 1e-12 * (np.abs(direction) @ np.abs(penalty) @ np.abs(direction)):
            held, aliased[column] = np.column_stack([held, rest / cost**0.5]), False
        else:
            free.append(rest)
    basis = Basis(np.hstack([columns.basis.root, held]), columns.basis.ill_conditioned)
    return columns._replace(basis=basis, null=np.reshape(free, (-1, len(held))).T, aliased=aliased)


def _in_domain(response: Response, family: Family, theta: Array, level: Array) -> Array:
    """θ, or a point between it and a constant predictor, at which every mean is valid."""
    unbounded = family.domain == (-np.inf, np.inf)
    if unbounded and not isinstance(family.link, Log):
        return theta
    middle = family.link(start_mean(response, family))
    flat = level * middle
    if unbounded:
        # From above, Newton's method lowers a log mean by only 1 a step, so wild ones are invalid.
        if response.rows.reduce(partial(_highest, theta), max) < middle + _WILDEST_LOG:
            return theta
        return flat - level * max(response.rows.reduce(partial(_highest, flat), max) - middle, 0)
    blends = [flat + share * (theta - flat) for share in (1, 0.7, 0.3, 0)]
    # An offset can push a constant predictor out, and a larger constant pulls it back.
    for candidate in blends + [flat * 4.0**power for power in range(1, 12)]:
        if response.rows.reduce(partial(_admits, family, candidate), min):
            return candidate
    raise NotConverged(
        "No coefficients were found that keep every mean in the family's range. Add an intercept, "
        "pass start_params, or use the log link."
    )


def _highest(theta: Array, block: Block) -> float:
    return float(predictor(block, theta).max())


def _admits(family: Family, theta: Array, block: Block) -> bool:
    return family.admits(predictor(block, theta))
