"""Tail areas and critical values. Infinite degrees of freedom give the normal and χ² limits.

These call scipy.special, which loads in a fraction of the time that scipy.stats takes.
"""

from typing import Any

import numpy as np

from inferreg.errors import check_fraction
from inferreg.records import Array


def _special() -> Any:
    from scipy import special

    return special


def two_sided(statistic: Array, df: Array | float) -> Array:
    """P(|T| ≥ |statistic|)."""
    if np.all(np.isinf(df)):
        return 2 * _special().ndtr(-np.abs(statistic))
    return 2 * _special().stdtr(df, -np.abs(statistic))


def critical(alpha: float, df: Array | float) -> Any:
    """The value that |T| exceeds with probability `alpha`."""
    check_fraction("alpha", alpha)
    if np.all(np.isinf(df)):
        return -_special().ndtri(alpha / 2)
    # SciPy's quantile long had only nine digits. One secant step on the tail gives the rest.
    rough = _special().stdtrit(df, alpha / 2)
    near, far = _special().stdtr(df, rough), _special().stdtr(df, rough * (1 + 1e-5))
    slope = np.where(far < near, far - near, np.inf) / 1e-5
    return -rough * (1 + (alpha / 2 - near) / slope)


def f_tail(statistic: float, df_num: float, df_denom: float) -> float:
    """P(F ≥ statistic)."""
    if df_denom == np.inf:
        return chi2_tail(statistic * df_num, df_num)
    return float(_special().fdtrc(df_num, df_denom, statistic))


def f_critical(alpha: float, df_num: float, df_denom: float) -> float:
    """The value that F exceeds with probability `alpha`."""
    check_fraction("alpha", alpha)
    if df_denom == np.inf:
        return chi2_critical(alpha, df_num) / df_num
    return float(_special().fdtri(df_num, df_denom, 1 - alpha))


def chi2_tail(statistic: float, df: float) -> float:
    """P(χ² ≥ statistic)."""
    return float(_special().chdtrc(df, statistic))


def edge_tail(statistic: float, df: float) -> float:
    """The tail of a likelihood ratio whose null hypothesis puts one variance at its edge, zero.

    It is χ² with df or df − 1 degrees of freedom, with equal chances (Self and Liang, 1987).
    """
    return (chi2_tail(statistic, df) + (chi2_tail(statistic, df - 1) if df > 1 else 0.0)) / 2


def chi2_critical(alpha: float, df: float) -> float:
    """The value that χ² exceeds with probability `alpha`."""
    return float(_special().chdtri(df, alpha))
