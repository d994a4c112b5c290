"""Whether the errors of a panel's unit are correlated, whatever the order of its rows."""

from typing import Any

import numpy as np

from inferreg.diagnostics.findings import LEVEL, Finding, p_text, severity
from inferreg.errors import InferregError, silenced
from inferreg.inference import reference

_FEWEST_UNITS, _NOTABLE = 10, 1.2


def correlated_within(result: Any) -> Finding | None:
    """Compare standard errors clustered by the unit, or the first absorbed term, with robust ones.

    For independent rows the ratio of the variances is χ² over its df. Those are taken as at most a
    quarter of the units, since a coefficient may rest on only some.
    """
    schema = result.schema
    if len(schema.panel) == 1 or not (schema.panel or schema.absorbed):
        return None
    unit = schema.panel[0] if schema.panel else ":".join(schema.absorbed[0])
    try:
        with silenced():
            clustered = result.get_robustcov_results(cluster=unit)
            robust = result.get_robustcov_results("HC1").coefficients.errors
    except InferregError:  # The absorbed term may be an expression, or have few levels.
        return None
    found, own = clustered.coefficients.estimates, result.coefficients.errors
    usable = np.flatnonzero((found.sd > _NOTABLE * own) & (own > 0) & (robust > 0))
    if clustered.n_groups < _FEWEST_UNITS or not len(usable):
        return None
    df = np.broadcast_to(np.minimum(found.df_denom, (clustered.n_groups - 1) / 4), own.shape)
    p, j = min(
        (reference.chi2_tail(df[j] * (found.sd[j] / robust[j]) ** 2, df[j]), j) for j in usable
    )
    if (p := p * len(own)) >= LEVEL:
        return None
    factor = found.sd[j] / own[j]
    return Finding(
        "autocorrelation",
        severity(factor, _NOTABLE, 1.5),
        f"Autocorrelation: the errors within each {unit} are correlated",
        f"Clustered by {unit}, the standard error of {result.names[j]} is {factor:,.2f} times that "
        f"reported ({p_text(p)}).",
        "The rows are not independent, so the intervals are too narrow.",
        f"Refit with fit(cluster={unit!r}).",
    )
