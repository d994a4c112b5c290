"""The options that all fits by maximum likelihood share."""

from typing import Any

import numpy as np

from inferreg.core.parameters import Coordinates
from inferreg.errors import InferregError, check_choice
from inferreg.records import Array

OPTIMISERS = (
    "newton",
    "irls",
    "bfgs",
    "lbfgs",
    "nm",
    "cg",
    "ncg",
    "powell",
    "minimize",
    "basinhopping",
)
"""What statsmodels scripts pass as `method`. All give the same fit, by Newton's method."""


def check_method(method: str, maxiter: int, *others: str) -> str:
    """The method in lower case, once it and the limit on its steps have been checked."""
    check_choice("method", str(method).lower(), (*others, *OPTIMISERS))
    if not isinstance(maxiter, int | np.integer) or maxiter < 0:
        raise InferregError(f"maxiter must be a whole number of steps, not {maxiter!r}.")
    return method.lower()


def starting_theta(start_params: Any, coordinates: Coordinates, runs: int = 1) -> Array | None:
    """The solver's coefficients for `start_params`, shaped as `params` are. NaN counts as zero."""
    if start_params is None:
        return None
    if isinstance(start_params, str):
        raise InferregError(
            f"start_params must be numbers. Did you mean cov_type={start_params!r}?"
        )
    params, size = np.asarray(start_params, dtype=float), coordinates.shift.shape[1]
    if params.shape not in ((size * runs,), (size, runs)) or np.isinf(params).any():
        raise InferregError(f"start_params needs a number for each of {size * runs} coefficients.")
    return coordinates.to_solver(np.nan_to_num(params).reshape(size, runs, order="F")).T.ravel()


def precision_weights(weights: Any, var_weights: Any) -> Any:
    """The weights, under either of their names."""
    if weights is not None and var_weights is not None:
        raise TypeError("var_weights is another name for weights. Pass one of them.")
    return var_weights if weights is None else weights
