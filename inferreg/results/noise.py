"""The variance of a new observation about its mean, for models with normal errors."""

from functools import partial
from typing import Any

import numpy as np

from inferreg.data.mask import numbers
from inferreg.data.source import Source
from inferreg.errors import DataError, warn
from inferreg.inference.prediction import Noise
from inferreg.records import Array
from inferreg.results.inferential import InferentialResults


def observation_noise(result: InferentialResults, exog: Any, weights: Any, index: Any) -> Noise:
    """What gives σ²/w for the rows of a prediction, taking w from the data where it can."""
    schema = result.schema
    if weights is None and schema.weighted:
        weights = result._precisions(exog)
    unknown = schema.weighted and result.covariance.edition > 1
    return partial(_noise, result.scale, unknown, exog, weights, index)


def _noise(scale: float, weighted: bool, exog: Any, weights: Any, index: Any) -> Array | float:
    """σ²/w for new rows."""
    if weights is None:
        if weighted:
            warn(
                "The fit is weighted, but the new rows have no weights, so their variance is unknown "
                "and intervals for new observations are NaN. Pass weights= to get_prediction."
            )
        return np.nan if weighted else scale
    if not isinstance(weights, str) and np.ndim(weights) == 0:
        values = np.array(weights, dtype=float)
    else:
        n = len(weights if index is None else index)
        source = Source(exog) if isinstance(weights, str) else Source.of_length(n, index)
        values = numbers(source.per_row(weights, "weights"), "weights")
    if (values <= 0).any():
        raise DataError("The weights of new rows must be positive.")
    return scale / values
