"""Adjustment of bare p-values for their number."""

import math

import numpy as np
from numpy.typing import ArrayLike

from inferreg.absent import explaining
from inferreg.errors import DataError, check_choice, check_fraction
from inferreg.inference.hypotheses.multiplicity import ALIASES, METHODS, adjusted
from inferreg.records import Array

__getattr__ = explaining(__name__)

_SPELLINGS = {
    **{name: name for name in (*METHODS, "fdr_gbs")},
    **dict.fromkeys(("simes-hochberg", "sh"), "simes-hochberg"),
    **dict.fromkeys(("hommel", "ho"), "hommel"),
    **dict.fromkeys(("fdr_tsbh", "fdr_2sbh"), "fdr_tsbh"),
    **dict.fromkeys(("fdr_tsbky", "fdr_2sbky", "fdr_twostage"), "fdr_tsbky"),
    **dict.fromkeys(("fdr_i", "fdr_p", "fdri", "fdrp"), "fdr_bh"),
    **dict.fromkeys(("fdr_n", "fdr_c", "fdrn", "fdrcorr"), "fdr_by"),
    **ALIASES,
}
_DEPENDENCE = {
    **dict.fromkeys(("indep", "i", "poscorr", "p"), "fdr_bh"),
    **dict.fromkeys(("negcorr", "n"), "fdr_by"),
}


def multipletests(
    pvals: ArrayLike,
    alpha: float = 0.05,
    method: str = "hs",
    maxiter: int | None = 1,
    is_sorted: bool = False,
    returnsorted: bool = False,
) -> tuple[Array, Array, float, float]:
    """Adjust p-values for the number of tests. NaN is no test, and stays NaN.

    Parameters
    ----------
    pvals, alpha
        The p-values, and the error rate to hold.
    method
        For the chance of any false rejection: "bonferroni", "sidak", "holm", "holm-sidak" ("hs"),
        "simes-hochberg" or "hommel". For the false discovery rate: "fdr_bh", "fdr_by", "fdr_gbs",
        or in two stages "fdr_tsbh" or "fdr_tsbky", whose p-values hold only for this `alpha`.
    maxiter
        How often a method in stages estimates the number of true hypotheses; −1 until it settles.
    is_sorted
        Changes nothing.
    returnsorted
        Give the answers in the order of rising p-values.

    Returns
    -------
    Which hypotheses are rejected, the adjusted p-values, and Šidák's and Bonferroni's levels for
    one test.

    Examples
    --------
    >>> multipletests([0.01, 0.04, 0.03], method="holm")[:2]
    (array([ True, False, False]), array([0.03, 0.06, 0.06]))
    """
    check_fraction("alpha", alpha)
    check_choice("method", method.lower(), _SPELLINGS)
    values = np.asarray(pvals, dtype=float)
    if values.ndim != 1 or (values < 0).any() or (values > 1).any():
        raise DataError("pvals must be one list of p-values, each from 0 to 1.")
    order, size = np.argsort(values), int(np.count_nonzero(~np.isnan(values)))
    found = np.full(len(values), np.nan)
    if size:
        stages = size if maxiter is None or maxiter < 0 else maxiter
        ranked = _adjusted(values[order[:size]], _SPELLINGS[method.lower()], alpha, stages)
        found[slice(size) if returnsorted else order[:size]] = np.minimum(ranked, 1)
    tests = size or math.nan
    return found <= alpha, found, -math.expm1(math.log1p(-alpha) / tests), alpha / tests


def _adjusted(ranked: Array, method: str, alpha: float, stages: int) -> Array:
    size, remaining = len(ranked), np.arange(len(ranked), 0, -1)
    if method in METHODS:
        return adjusted(ranked, method)
    if method == "simes-hochberg":
        return np.minimum.accumulate((remaining * ranked)[::-1])[::-1]
    if method == "hommel":
        return _hommel(ranked)
    if method == "fdr_gbs":
        odds = ranked / np.maximum(1 - ranked, 1e-300)
        return np.maximum.accumulate(odds * (remaining / remaining[::-1]))
    plain, nulls = adjusted(ranked, "fdr_bh") * (1 + alpha * (method == "fdr_tsbky")), size
    for _ in range(stages):
        kept = np.count_nonzero(plain * (nulls / size) > alpha)
        if kept in (0, nulls):
            break
        nulls = int(kept)
    return plain * (nulls / size)


def _hommel(ranked: Array) -> Array:
    """For each test, the largest of Simes's p-values over the sets that hold it."""
    found = ranked.copy()
    for size in range(2, len(ranked) + 1):
        simes = size * np.min(ranked[-size:] / np.arange(1, size + 1))
        np.maximum(found, np.minimum(size * ranked, simes), out=found)
    return found


def fdrcorrection(
    pvals: ArrayLike, alpha: float = 0.05, method: str = "indep", is_sorted: bool = False
) -> tuple[Array, Array]:
    """Adjust p-values to hold the false discovery rate.

    Parameters
    ----------
    pvals, alpha, is_sorted
        As for `multipletests`.
    method
        "indep" or "poscorr" for Benjamini and Hochberg's; "negcorr" for Benjamini and Yekutieli's.

    Returns
    -------
    Which hypotheses are rejected, and the adjusted p-values.
    """
    check_choice("method", method, _DEPENDENCE)
    return multipletests(pvals, alpha, _DEPENDENCE[method])[:2]
