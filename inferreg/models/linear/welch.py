"""Joint tests under HC0 to HC3, where each row's variance is estimated by one squared residual.

The F distribution ignores that noise, which grows with the number of restrictions. Johansen's
extension of Welch's test allows for it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.few_clusters import TOLERATED_SIZE
from inferreg.covariance.sandwich import FULL_LEVERAGE, LEVERAGE_POWERS
from inferreg.data.rows import Rows
from inferreg.inference import reference
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.records import Array

_NOTE = "The p-value is Welch and Johansen's, since there are few rows for each restriction."
_NUMBERS, _MOST_PAIRED, _CROWDED = 1e7, 2_000, 20


def spreads(fit: Fit, rows: Rows, kind: str, tested: Sequence[Array]) -> Array:
    """For each set of orthonormal loadings: the estimate's mean over the truth, and Johansen's A."""
    block = rows.sample(int(_NUMBERS / max(fit.rank, 1)))
    regressors, _, weights = fit.scores(block)
    copies = np.ones(block.n) if block.counts is None else block.counts
    basis = (
        regressors.dot(fit.root) * np.sqrt((1.0 if weights is None else weights) / copies)[:, None]
    )
    own = np.vecdot(basis, basis)
    # Absorbed effects are taken to have the same leverage on every row.
    slack = 1 - own - fit.projection.rank / fit.nobs
    slack = np.where(slack > FULL_LEVERAGE, slack, 1.0)
    means = slack ** (1 - LEVERAGE_POWERS[kind]) * (fit.nobs / fit.df_resid) ** (kind == "HC1")
    paired = not fit.projection.rank and fit.nobs <= min(_MOST_PAIRED, _CROWDED * fit.rank)
    ties = _ties(basis, slack, copies) if paired else None
    found = np.zeros((len(tested), 2))
    for row, loadings in zip(found, tested, strict=True):
        along = basis @ loadings.T
        shares = np.vecdot(along, along)
        if total := copies @ shares:
            spread = copies @ (shares**2 / slack) * rows.n / block.n
            if ties is not None and len(loadings) > 1:
                # Johansen's A is exact for groups, where tied residuals bear on the same restriction.
                # With other columns it is too large, and the exact variance a little too small.
                exact = np.vdot(ties, (along @ along.T) ** 2)
                spread = min(spread, (spread + 2 * exact) / 3)
            row[:] = copies @ (shares * means) / total, spread
    return found


def _ties(basis: Array, slack: Array, copies: Array) -> Array:
    """The squared correlations of the residuals, summed over the copies of each pair of rows."""
    hat = basis @ basis.T
    ties = hat**2 * np.outer(copies / slack, copies / slack)
    return ties + np.diag(copies * (1 - (hat.diagonal() / slack) ** 2))


def calibrated(test: JointTest, mean: float, spread: float) -> JointTest:
    """The F test as it is if it keeps its level, and otherwise Johansen's."""
    size = test.df_num
    if size < 2 or not spread or test.df_denom is None:
        return test
    factor = mean * size / (size + 2 * spread - 6 * spread / (size + 2))
    df = min(size * (size + 2) / (3 * spread), test.df_denom)
    critical = reference.f_critical(0.05, size, test.df_denom)
    if reference.f_tail(critical * factor, size, df) <= TOLERATED_SIZE:
        return test
    notes = (*test.notes, _NOTE)
    return replace(test, statistic=test.statistic * factor, df_denom=df, notes=notes)
