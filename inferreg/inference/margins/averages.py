"""Predictions averaged over rows, as they are or with some variables set."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.fit import Fit
from inferreg.core.response_map import IDENTITY, ResponseMap
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.data.schema import Schema
from inferreg.data.source import Source
from inferreg.errors import FitError, warn
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.margins.census import row_weights
from inferreg.inference.margins.groups import Key, by_group
from inferreg.inference.margins.inputs import Setting
from inferreg.inference.margins.linearised import Linearised, Measure, Subject, refusal
from inferreg.inference.margins.scenario import Scenario
from inferreg.inference.margins.surface import by_parameter, own_gradient
from inferreg.inference.prediction import Prediction
from inferreg.progress import progress
from inferreg.records import Array


def means_over_rows(
    subject: Subject, by: Sequence[Any], held: Setting, cells: Sequence[Setting]
) -> tuple[dict[Key, int], Measure]:
    """The groups' sizes; and by outcome, group and cell, the mean with each row set to the cell."""
    sums = partial(_sums, subject.fit, subject.response, subject.design.schema, held, cells)
    groups = by_group(subject.design, by, sums, "means")
    means = [[part / weight for part in each] for _, weight, own in groups.values() for each in own]
    return {key: each[0] for key, each in groups.items()}, Measure.joined(means)


@np.errstate(all="ignore")
def _sums(
    fit: Fit,
    response: ResponseMap,
    schema: Schema,
    held: Setting,
    cells: Sequence[Setting],
    key: Key,
    block: Block,
    source: Source,
) -> tuple[int, float, tuple[Measure, ...]]:
    scenario, weights = Scenario.of(schema, block, source).at(held), row_weights(block, response)
    fitted = fit.projection.gradient(block) if fit.null.size else None
    blocks = (scenario.at(cell).whole for cell in progress(cells, "Means"))
    return block.n, weights.sum(), tuple(_summed(fit, each, weights, fitted) for each in blocks)


def _summed(fit: Fit, block: Block, weights: Array, fitted: Block | None = None) -> Measure:
    """The weighted sum of the predictions. `fitted` are the same rows' columns as they were."""
    eta = fit.predictor(block)
    slopes = fit.response.jacobian(eta) * weights[:, None, None]

    def gradient_of(columns: Block) -> Array:
        sums = columns.tdot(slopes.reshape(block.n, -1)).reshape(-1, *slopes.shape[1:])
        return by_parameter(fit, sums, slopes.sum(axis=0))

    gradient = gradient_of(fit.projection.gradient(block))
    moved = gradient if fitted is None else gradient - gradient_of(fitted)
    values = weights @ fit.response.mean(eta).reshape(block.n, -1)
    return Measure(values, gradient, own_gradient(fit, block, slopes), moved)


def average_prediction(
    coefficients: Coefficients, fit: Fit, rows: Rows, outcomes: Any
) -> Prediction:
    """The mean of the predictions of `fit` for some rows, as a prediction for one row."""
    if not rows.n:
        raise FitError("There is no complete row to average. Fill in the missing values.")
    total, unknown, sums = rows.reduce(partial(_as_they_are, fit, coefficients.fit.response))
    values, gradient, own, moved = (part / total for part in sums)
    if unknown:
        values, own = values * np.nan, own * 0
        warn("The average is not estimable, and so NaN, since some rows' predictions are not.")
    mean = Linearised.of(coefficients, Measure(values, gradient, own, moved * 0))
    if mean.refused.any():
        raise FitError(refusal(coefficients))
    effect, sd, df = mean.numbers()
    shape = (1,) if outcomes is None else (1, -1)
    df = np.reshape(df, shape) if np.ndim(df) else df
    return Prediction(IDENTITY, effect.reshape(shape), sd.reshape(shape), df, None, None, outcomes)


def _as_they_are(fit: Fit, response: ResponseMap, block: Block) -> tuple[float, int, Measure]:
    weights = row_weights(block, response)
    return weights.sum(), int(np.sum(~fit.predictable(block))), _summed(fit, block, weights)
