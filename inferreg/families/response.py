"""A design's response as a family needs it."""

import math
from typing import NamedTuple

import numpy as np

from inferreg.data.block import SECOND_RESPONSE, TRIALS, Block
from inferreg.data.design import Design
from inferreg.data.rows import Rows, add
from inferreg.data.schema import Schema
from inferreg.errors import DataError, FitError, FormulaError, listing
from inferreg.families.glm import Binomial, Family, Gaussian
from inferreg.families.links import Identity
from inferreg.formula.variable import Variable
from inferreg.records import Array


class Response(NamedTuple):
    """Rows ready for a family, and their totals.

    Attributes
    ----------
    nobs, weight
        The number of rows, counting frequency weights, and the sum of all their weights.
    mean, mean_square
        The weighted means of y and y².
    nonzero
        The number of rows where y is not zero, not counting frequency weights.
    variables
        The design's variables, if they are known, for naming groups of rows.
    """

    rows: Rows
    nobs: int
    weight: float
    mean: float
    mean_square: float
    nonzero: int
    variables: tuple[Variable, ...] = ()


def read_response(design: Design, family: Family) -> Response:
    """Check the response against the family, in one pass over the rows.

    Two labels are 0 and 1, and two columns become a proportion.
    """
    schema, rows = design.schema, design.proportions
    _check_kind(schema, family)
    if design.paired:
        if not isinstance(family, Binomial):
            raise FormulaError(
                "Two response columns are the successes and failures of the Binomial family. "
                f"For their sum, write I({schema.endog_name})."
            )
        if design.rows.reduce(_least_count, min) < 0:
            raise DataError(f"{schema.endog_name} are counts, but one is negative. Check them.")
    response, (least, most) = _totals_and_ends(rows)
    _check_range(schema.endog_name, family, least, most)
    # Equal counts over unequal exposures still differ in rate.
    varies = bool(schema.offsets or schema.offset_arguments) or family.discrete
    if not least < most and not (varies and family.limits[0] < least < family.limits[1]):
        raise FitError(
            f"The response {schema.endog_name} is constant on the rows used, so there is nothing "
            "to explain. Check the column and any filter."
        )
    return response._replace(variables=() if schema.is_matrix else schema.variables)


def response_totals(rows: Rows) -> Response:
    """The totals of rows whose response is known to suit the family."""
    return _totals_and_ends(rows)[0]


def _totals_and_ends(rows: Rows) -> tuple[Response, Array]:
    (nobs, weight, total, squares, nonzero), ends = rows.reduce(_totals, _merge)
    mean, mean_square = (float(each / (weight or 1)) for each in (total, squares))
    return Response(rows, round(nobs), float(weight), mean, mean_square, int(nonzero)), ends


def _totals(block: Block) -> tuple[Array, Array]:
    y, weights, counts = block.y, block.weights, block.counts
    if weights is not None and TRIALS in block.extras:
        tried = weights > 0
        y, weights, counts = y[tried], weights[tried], None if counts is None else counts[tried]
    weighted = y if weights is None else y * weights
    totals = [len(y) if each is None else each.sum() for each in (counts, weights)]
    totals += [weighted.sum(), np.dot(weighted, y), np.count_nonzero(y != 0)]
    return np.array(totals), np.array([y.min(initial=math.inf), y.max(initial=-math.inf)])


def _merge(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    ends = min(first[1][0], second[1][0]), max(first[1][1], second[1][1])
    return add(first[0], second[0]), np.array(ends)


def _least_count(block: Block) -> float:
    return min(block.y.min(), block.extras[SECOND_RESPONSE].min())


def _check_kind(schema: Schema, family: Family) -> None:
    for response in schema.responses:
        levels = response.levels or ()
        if not levels or levels == (False, True):
            continue
        if not isinstance(family, Binomial) or len(levels) > 2 or len(schema.responses) > 1:
            if len(levels) == 1:
                continue
            raise DataError(
                f"{response.code} holds the labels {listing(levels)}, which the {family.name} "
                "family cannot fit. Convert it to numbers, or use logit for two classes and "
                "mnlogit for more."
            )


def _check_range(name: str, family: Family, least: float, most: float) -> None:
    low, high = family.limits
    if isinstance(family, Binomial) and (least < low or most > high):
        raise DataError(
            f"{name} runs from {least:g} to {most:g}, but a binomial response is 0 or 1, two "
            f"labels, or a proportion. For two other codes, write C({name}); for counts, write "
            "'successes + failures ~ x'; for more classes, use mnlogit."
        )
    if isinstance(family, Gaussian) and not isinstance(family.link, Identity) and most <= 0:
        raise DataError(
            f"The {family.link.name} link gives positive means, but {name} is never positive. "
            "Change its sign, or use the identity link."
        )
    if least < low or (least == low and not family.reaches_limits):
        raise DataError(
            f"The {family.name} family needs a response that is "
            f"{'zero or more' if family.reaches_limits else 'positive'}, but {name} goes down to "
            f"{least:g}. Drop those rows, or choose another family."
        )
