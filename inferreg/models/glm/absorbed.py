"""Generalised linear models with the effects of factors absorbed."""

import math
from dataclasses import field, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from inferreg.core.absorption.effects import Absorption
from inferreg.core.absorption.factors import Factors, Slope, Sweep
from inferreg.core.absorption.solver import absorbed_terms
from inferreg.core.absorption.sweeping import Swept, column_means, threads_for
from inferreg.core.newton import NotConverged, rotated
from inferreg.core.parameters import Coordinates
from inferreg.data.block import Block, as_proportions
from inferreg.data.design import Design
from inferreg.data.grouped import Grouping
from inferreg.data.products import dense_coding, from_stacked, stacked
from inferreg.data.rows import Rows
from inferreg.errors import FitError, count, listing
from inferreg.families import links
from inferreg.families.glm import Binomial, Family, NegativeBinomial, Poisson
from inferreg.families.response import Response, response_totals
from inferreg.formula.parse import absorbed_name
from inferreg.models.glm.absorbed_newton import AbsorbedDeviance, Position, Predictor, Separated
from inferreg.models.glm.mean import Mean
from inferreg.models.glm.overdispersion import fit_negative_binomial
from inferreg.models.glm.solver import GLMFit, fit_glm, null_response
from inferreg.models.glm.start import first_step, start_mean
from inferreg.models.glm.uninformative import Uninformative
from inferreg.parallel import one_blas_thread
from inferreg.records import Array, frozen

_MOST_DISPERSION = 100
_NO_ROWS = (
    "No rows are left: the effects and the terms predict the response perfectly, so no coefficient "
    "has a finite estimate. Use fewer terms or coarser groups."
)


@frozen
class AbsorbedGLMFit(GLMFit):
    """A fit whose projection is weighted by the information. It knows the rows that it `dropped`."""

    projection: Absorption = field(kw_only=True)
    dropped: Uninformative = field(kw_only=True)

    def refit(self, rows: Rows) -> GLMFit:
        response = response_totals(rows.mapped(as_proportions))
        return fit_absorbed(self.projection.factors, response, self.family)

    def null_deviance(self, design: Design) -> float:
        try:
            null = null_response(response_totals(design.proportions), True)
            return fit_glm(null, self.family).deviance
        except FitError:
            return math.nan

    def objective(self, design: Design) -> NoReturn:
        raise FitError("Beside absorbed effects there are no profile intervals. Use Wald's.")

    def deviance_within(self, design: Design, columns: Array) -> float:
        rows = design.proportions.mapped(self.projection.centred)
        response = response_totals(rows.mapped(partial(rotated, self.root @ columns)))
        return fit_absorbed(self.projection.factors, response, self.family).deviance


def absorbed_glm(
    design: Design, response: Response, family: Family, maxiter: int, observed: bool
) -> tuple[GLMFit, Design]:
    """The fit, and the design without the rows that it dropped."""
    solve = partial(fit_absorbed, Factors.of(response.rows, absorbed_terms(design.schema)))
    free_alpha = isinstance(family, NegativeBinomial) and family.alpha is None
    fit: GLMFit
    fit = first = solve(
        response, Poisson(family.link) if free_alpha else family, maxiter=maxiter, observed=observed
    )
    if isinstance(family, NegativeBinomial) and free_alpha:
        kept = response._replace(rows=first.dropped.weightless(response.rows))
        fit = fit_negative_binomial(kept, family, None, maxiter, observed, solve)
    if not first.dropped:
        return fit, design
    smaller, schema = design.without(first.dropped.marks), design.schema
    lost = design.rows.n - smaller.rows.n
    notes = (*schema.notes, _dropped_note(design, first.dropped, lost))
    schema = replace(schema, n_dropped=schema.n_dropped + lost, notes=notes)
    return replace(fit, n_separated=lost), replace(smaller, schema=schema)


def _dropped_note(design: Design, dropped: Uninformative, lost: int) -> str:
    groups = " and ".join(
        f"{count(size, 'group')} of {absorbed_name(term)}"
        for i, term in enumerate(design.schema.absorbed)
        if (size := np.count_nonzero(dropped.levels[dropped.factors.span(i)]))
    )
    always = "never varies" if isinstance(dropped.family, Binomial) else "is always 0"
    reasons = [f"{groups} in which the response {always}"] * bool(groups)
    if dropped.directions:
        alone = design.rows.reduce(partial(_separated_only, dropped))
        reasons.append(f"{count(alone, 'row')} separated by combinations of the effects")
    return f"{count(lost, 'row')} dropped, with no information on the slopes: {', and '.join(reasons)}."


def _separated_only(dropped: Uninformative, block: Block) -> int:
    return int(
        np.count_nonzero(dropped.marks(block) & ~dropped.factors.marked(dropped.levels, block))
    )


def sandwich_for(fit: Any) -> str:
    """HC3, which covers better, unless the leverages would take longer than the fit."""
    sizes = np.diff(fit.projection.factors.starts)
    others = sizes.sum() - sizes.max()
    return "HC3" if others <= 1_000 and others * fit.nobs <= 5e6 else "HC1"


def is_amount(design: Design, fit: GLMFit) -> bool:
    """Whether the response is no count of events, nor a rate that its weights make into one.

    An amount in a small unit, such as trade in euros, is whole but varies far more than a count.
    """
    scattered = fit.pearson > _MOST_DISPERSION * fit.df_resid > 0
    return bool(scattered or design.rows.reduce(_fractions).all())


def _fractions(block: Block) -> Array:
    values = np.array([block.y, block.y * block.row_precision])
    return np.count_nonzero(np.abs(values - np.rint(values)) > 1e-6 * np.minimum(values, 1), axis=1)


def fit_absorbed(
    factors: Factors,
    response: Response,
    family: Family,
    *,
    start: Array | None = None,
    maxiter: int = 100,
    observed: bool = False,
) -> AbsorbedGLMFit:
    """Minimise the deviance of the rows that have information. It finds its own `start`."""
    rows, shift = response.rows, column_means(response.rows)[0]
    sweep = Sweep(factors, dense_coding(rows.coding), shift, 0.0, np.zeros(0))
    dropped = Uninformative(factors, family, shift, np.zeros(factors.starts[-1], dtype=bool))
    centre, aliased = start_mean(response, family), list[Array]()
    with one_blas_thread(), threads_for(rows):
        while True:
            dropped, means = dropped.completed(rows)
            kept = response_totals(dropped.weightless(rows)) if dropped else response
            if not kept.weight:
                raise FitError(_NO_ROWS)
            objective = _objective(kept, sweep, family, observed)
            start_there = partial(_checked_start, objective, centre, means, aliased)
            try:
                point, swept, iterations = objective.minimise(start_there, maxiter)
                break
            except Separated as found:
                dropped = replace(dropped, directions=(*dropped.directions, found.direction))
                del objective, start_there
        deviance, pearson = objective.rows.reduce(partial(objective.predictor.misfit, point))
        projection = swept.projection(objective.rows, sweep, point[len(shift) :])
    if pearson < 1e-22 * swept.weight * objective.unit**2:
        deviance = pearson = 0.0
    theta, solved, nobs = (
        point[: len(shift)],
        swept.solved,
        round(swept.counts[factors.span(0)].sum()),
    )
    df_resid = nobs - projection.rank - solved.root.shape[1]
    trials = max(nobs, kept.weight if kept.mean_square < kept.mean else 0)
    bias = (projection.rank - 1) / max(trials - projection.rank, 1)
    return AbsorbedGLMFit(
        coordinates=Coordinates.unshifted(rows),
        params=np.where(solved.aliased, np.nan, theta),
        theta=theta,
        root=solved.root,
        null=solved.null,
        dispersion=1.0 if family.discrete else pearson / df_resid if df_resid > 0 else np.nan,
        estimated_scale=not family.discrete,
        nobs=nobs,
        df_resid=df_resid,
        response=Mean(family),
        projection=projection,
        deviance=max(float(deviance), 0.0),
        pearson=float(pearson),
        response_mean=kept.mean,
        iterations=iterations,
        constant=None,
        observed=observed,
        incidental_bias=bias if isinstance(family, Binomial) else 0.0,
        dropped=dropped,
    )


def _objective(
    response: Response, sweep: Sweep, family: Family, observed: bool
) -> AbsorbedDeviance:
    """The deviance on rows that are centred and coded once, for many passes."""
    groupings = sweep.factors.groupings
    flat = tuple(Grouping((_flat_key(each),), (each.size,)) for each in groupings)
    slopes = tuple(Slope(f"slope {i}", np.zeros(0)) for i in range(len(sweep.factors.slopes)))
    predictor = Predictor(Factors(flat, slopes), family)
    unit = 1.0
    if not isinstance(family.link, links.Log | links.ProbabilityLink):
        unit = abs(float(family.link(np.array(response.mean_square**0.5))))
    rows = response.rows.mapped(partial(_prepared, sweep)).cached()
    return AbsorbedDeviance(rows, predictor, sweep.shift, unit, observed)


def _flat_key(grouping: Grouping) -> str:
    return f"level of {grouping.keys}"


def _prepared(sweep: Sweep, block: Block) -> Block:
    factors = sweep.factors
    extras = dict(zip(map(_flat_key, factors.groupings), factors.codes(block), strict=True))
    values = factors.values(block)[factors.n_plain :]
    extras |= {f"slope {i}": each for i, each in enumerate(values) if each is not None}
    block = sweep.centred(block).with_(extras=extras)
    if block.coding.sparse_pieces:
        return block
    # Holding the centred columns alone lets go of any copy of the user's.
    compact = from_stacked(stacked(block), sweep.coding, block)
    compact.y, compact.offset = block.y, block.offset
    return compact


def _checked_start(
    objective: AbsorbedDeviance, centre: float, means: Array, aliased: list[Array]
) -> tuple[Position, Swept]:
    """`_start`, unless dropping separated rows has added to the columns `aliased` at earlier ones."""
    here, swept = _start(objective, centre, means)
    aliased.append(swept.solved.aliased)
    if (lost := aliased[-1] & ~aliased[0]).any():
        names = listing(
            [name for name, out in zip(objective.rows.coding.names, lost, strict=True) if out]
        )
        raise FitError(
            f"No finite estimate exists for {names}: with the absorbed effects, they predict some "
            "rows' responses perfectly (separation). Drop or merge those terms, or drop those rows."
        )
    return here, swept


def _start(objective: AbsorbedDeviance, centre: float, means: Array) -> tuple[Position, Swept]:
    """One scoring step from means halfway between the response and that of its largest factor."""
    predictor, width = objective.predictor, len(objective.shift)
    factors, (low, high) = predictor.factors, predictor.family.limits
    largest = int(np.argmax(np.diff(factors.starts)))
    means = means[factors.span(largest)]
    low = low if isinstance(predictor.family.link, links.Identity) else max(low, 0)
    means = np.where((means > low) & (means < high), means, centre)
    working = partial(_working, predictor.family, factors.groupings[largest], means)
    swept = objective.swept(objective.rows.mapped(working))
    point = np.append(swept.solved.solution, swept.effects)
    flat = np.zeros(len(point))
    flat[width:][factors.span(largest)] = predictor.family.link(means)
    for share in (1, 0.5, 0.1, 0):
        here = objective.at(flat + share * (point - flat))
        if math.isfinite(here.deviance):
            return here, swept
    raise NotConverged("No effects were found that keep every mean in range. Use the log link.")


def _working(family: Family, grouping: Grouping, means: Array, block: Block) -> Block:
    weights, target = first_step(family, means.take(grouping.codes(block)), block)
    return block.with_(y=target, offset=None).reweighted(weights)
