"""Statistics of bare residuals."""

import numpy as np
from numpy.typing import ArrayLike

from inferreg.absent import explaining
from inferreg.diagnostics.residuals import normality
from inferreg.errors import DataError
from inferreg.records import Array

__getattr__ = explaining(__name__)


def floats(values: ArrayLike, job: str) -> Array:
    """Bare values, such as residuals, as an array of floats."""
    if not np.ndim(values):
        raise DataError(f"{job} takes residuals, such as res.resid, not {type(values).__name__}.")
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{job} takes numbers, such as res.resid: {error}.") from None


def complete(values: ArrayLike, job: str, fewest: int = 2, axis: int = 0) -> Array:
    """Residuals as floats. There must be at least `fewest` along the `axis`, and none missing."""
    values = floats(values, job)
    if not np.isfinite(values).all():
        raise DataError(f"{job} was given missing or infinite values. Drop them first.")
    if values.shape[axis] < fewest:
        raise DataError(f"{job} needs at least {fewest} values, not {values.shape[axis]}.")
    return values


def varying(values: ArrayLike, job: str, fewest: int = 2, axis: int = 0) -> Array:
    """`complete` residuals that are not all equal."""
    values = complete(values, job, fewest, axis)
    if not np.ptp(values, axis=axis).all():
        raise DataError(f"The values are all equal, so {job} has nothing to examine.")
    return values


def durbin_watson(resids: ArrayLike, axis: int = 0) -> float | Array:
    """Σ(eₜ − eₜ₋₁)² / Σeₜ².

    Parameters
    ----------
    resids, axis
        The residuals, and the axis along which they are in the order of time.

    Returns
    -------
    The statistic, which is near 2 without autocorrelation.

    Examples
    --------
    >>> durbin_watson([1, -1, 1, -1])
    3.0
    """
    resids = complete(resids, "durbin_watson", axis=axis)
    ratio = np.sum(np.diff(resids, axis=axis) ** 2, axis) / np.sum(resids**2, axis)
    return ratio if ratio.ndim else float(ratio)


def jarque_bera(resids: ArrayLike, axis: int = 0) -> tuple[float | Array, ...]:
    """The Jarque–Bera test of normality.

    Parameters
    ----------
    resids, axis
        The residuals, and the axis along which they lie.

    Returns
    -------
    The statistic, its p-value, the skew and the kurtosis.
    """

    def numbers(values: Array) -> list[float]:
        test = normality(values, None)
        return [test.statistic, test.pvalue, test.skew, test.kurtosis]

    found = np.apply_along_axis(numbers, axis, varying(resids, "jarque_bera", axis=axis))
    return tuple(np.moveaxis(found, axis, 0))


def omni_normtest(resids: ArrayLike, axis: int = 0) -> tuple[float | Array, float | Array]:
    """D'Agostino and Pearson's test of normality, from the skew and the kurtosis.

    Parameters
    ----------
    resids, axis
        At least eight residuals, and the axis along which they lie.

    Returns
    -------
    The `statistic` and its `pvalue`.
    """
    from scipy.stats import normaltest

    return normaltest(varying(resids, "omni_normtest", 8, axis), axis=axis)
