"""The elastic net of a linear model or a GLM, on the scale of statsmodels' `fit_regularized`."""

from typing import Any

import numpy as np

from inferreg.arguments import SearchOptions
from inferreg.data.selection import select
from inferreg.errors import FormulaError, InferregError, check_choice
from inferreg.families import Family
from inferreg.models.base import Model
from inferreg.models.penalised.fit import unpenalised
from inferreg.models.penalised.model import ElasticNet, as_lams, as_number
from inferreg.models.penalised.results import (
    PenalisedResults,
)


def fit_regularized(
    model: Model,
    family: Family | None,
    method: str,
    alpha: Any,
    L1_wt: float,
    refit: bool,
    search: SearchOptions,
) -> PenalisedResults:
    """Minimise deviance/2n + α Σ[(1 − L1_wt)βⱼ²/2 + L1_wt·|βⱼ|] for a linear model or a GLM.

    Parameters
    ----------
    method
        "elastic_net", the only one.
    alpha
        α, for all columns or for each. The intercept's is not used.
    refit
        Whether to give the selected columns their coefficients without a penalty.
    """
    check_choice("method", method, ("elastic_net",))
    if unknown := [name for name in search if name not in SearchOptions.__annotations__]:
        raise TypeError(f"fit_regularized() got an unexpected keyword argument {unknown[0]!r}")
    if model.schema.absorbed:
        raise FormulaError("A penalised fit cannot absorb effects. Use lasso, with unpenalized=.")
    alphas, size = as_lams(alpha, "alpha"), len(model.schema.shift)
    if len(alphas) not in (1, size):
        raise InferregError(f"alpha must be one number, or one for each of {size} columns.")
    share = as_number("L1_wt", L1_wt, 1)
    own = {"l1_ratio": 2 * share / (1 + share), "family": family}
    net = ElasticNet._of_design(model.design, standardize=False, **own)
    net._factors *= alphas / (alphas.max() or 1)
    solver = net._solver()
    fit = solver.fit(solver.problem.moments.weight * alphas.max() * (1 + share))
    used = (fit.theta != 0) | fit.penalty.free
    if refit and used.any():
        theta = np.zeros(size)
        theta[used] = unpenalised(select(solver.rows, np.flatnonzero(used)), net.family).theta
        fit = solver.without_penalty(theta, used)
    return net._results(fit)
