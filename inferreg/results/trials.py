"""Weights on the rows of a discrete response, which count trials only if they can."""

import copy
from dataclasses import replace
from operator import methodcaller

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.specification import Specification
from inferreg.data.block import Block
from inferreg.data.model_data import ModelData
from inferreg.data.sampling import precision_as_sampling
from inferreg.errors import warn

_NOTE = (
    "The weights are not whole numbers, so they cannot count trials, and are taken as sampling "
    "weights. For a survey, pass them as sampling_weights=."
)


def checked_trials(
    model: ModelData, fit: Fit, asked: Specification
) -> tuple[ModelData, Specification]:
    """The model and covariance as they are; or, for fractions of trials, with sampling weights."""
    design, schema = model.design, model.schema
    if schema.sampled or not fit.response.discrete or fit.dispersion != 1:
        return model, asked
    if not (schema.weighted or design.paired):
        return model, asked
    fractional, shares, trials = design.proportions.reduce(_trials)
    # Beside a count, weights may be exposures; but then it is a rate, and seldom whole.
    suspect = not (shares or asked.kind or asked.options) and trials >= 100 * design.rows.n
    if not (fractional and (fit.response.categorical or suspect)):
        # Rounded survey weights could be counts, but a table of counts is seldom so long and heavy.
        if suspect and design.rows.n >= 200:
            warn(
                f"The weights are taken to count {trials:,.0f} independent trials. If they are a "
                "survey's, pass them as sampling_weights=; if they are counts, as freq_weights=."
            )
        return model, asked
    model, view = copy.copy(model), methodcaller("mapped", precision_as_sampling)
    model.design = design.viewed(view, weighted=False, sampled=True, notes=(*schema.notes, _NOTE))
    return model, asked if asked.kind or asked.options else replace(asked, kind="HC1")


def _trials(block: Block) -> tuple[int, int, float]:
    """The rows with a fraction of a trial, those whose response is a proportion, and the trials."""
    trials = block.row_precision
    fractional = np.abs(trials - np.rint(trials)) > 1e-6 * np.minimum(trials, 1)
    return fractional.sum(), int(np.count_nonzero(block.y % 1)), trials.sum()
