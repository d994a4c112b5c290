"""Covariances for panels: Newey and West's within each unit, and Driscoll and Kraay's across them."""

from functools import partial
from typing import Any

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance, square_root
from inferreg.covariance.groups import one_way
from inferreg.covariance.hac import kernel_weights
from inferreg.covariance.specification import Specification
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.grouped import ColumnSums
from inferreg.errors import DataError, FitError, InferregError, check_choice, count
from inferreg.formula.clock import periods_of
from inferreg.records import Array

LAG_OPTIONS = ("maxlags", "kernel", "weights_func", "use_correction")
_PERIOD = "the period"


def driscoll_kraay(fit: Fit, design: Design, spec: Specification) -> Covariance:
    """Newey and West's covariance of each period's total score.

    With no `maxlags`, there are about 1.3·√T, and the variance and its degrees of freedom are
    those that so wide a window has in T periods.
    """
    if (periods := _periods(design, spec)) is None:
        raise InferregError(
            f"cov_type={spec.kind!r} needs the time. Make the model with panel=('firm', 'year'), "
            "or pass cov_kwds={'time': 'year'}."
        )
    distinct, codes = np.unique(periods, return_inverse=True)
    size, chosen = len(distinct), spec.options.get("maxlags") is None
    if size < 2:
        raise FitError("The rows have one period. Driscoll–Kraay standard errors need many.")
    rows, _ = design.grouped({_PERIOD: codes})
    sums = fit.root.T @ rows.reduce(partial(_period_sums, fit, size)).total()[:-1]
    lags = min(int(1.3 * size**0.5), size - 1) if chosen else spec.options["maxlags"]
    meat, window = _meat(sums, distinct, lags, spec), (lags + 1) / size
    factor, df = _correction(fit, spec, "cluster", size), size - 1.0
    if chosen:
        factor *= (size - 1) / size / (1 - window + window**2 / 3)
        df = round(min(1.5 / window, df), 1)
    about = f"across units and over time (Driscoll–Kraay, {count(lags, 'lag')} of {size:,} periods)"
    return _covariance(fit, spec, meat * factor, df, about)


def within_units(fit: Fit, design: Design, spec: Specification) -> Covariance:
    """Newey and West's covariance, with units independent and lags that follow the time."""
    if (lags := spec.options.get("maxlags")) is None:
        raise InferregError(
            f"Here cov_type={spec.kind!r} needs cov_kwds={{'maxlags': ...}}. To allow for every lag, "
            "cluster by the unit."
        )
    block = design.rows.collect("A panel HAC covariance")
    if block.counts is not None:
        raise FitError("A panel has one row for a unit and a time, and so no frequency weights.")
    periods, units, size = _periods(design, spec), np.zeros(block.n, dtype=np.intp), 1
    groups = spec.options["groups"] if spec.clustered else (*design.schema.panel[:-1], None)[0]
    if groups is not None:
        rows, name, size = one_way(design, groups, "A panel HAC covariance")
        units = rows.per_row(lambda each: each.extras[name])
    elif periods is None:
        raise InferregError(
            "cov_type='hac-panel' needs the units. Make the model with panel=('firm', 'year'), or "
            "pass groups and time in cov_kwds."
        )
    elif spec.kind != "HAC":  # As in statsmodels, a unit starts wherever the time goes back.
        units[1:] = np.cumsum(np.diff(periods) < 0)
        size = int(units[-1]) + 1
    about = f"over time{' within each unit' * (size > 1)} (HAC, {count(lags, 'lag')})"
    if periods is None:
        about += ", whose rows are taken as consecutive periods"
        periods = np.argsort(np.argsort(units, kind="stable"))
    keys = units * (2 * int(periods.max()) + 2) + periods
    order = np.argsort(keys, kind="stable")
    if (np.diff(keys[order]) == 0).any():
        raise DataError(
            "Some rows have the same unit and time. Name the units with groups or panel=."
        )
    scores = fit.scores(block.take(order)).along(fit.root).T
    meat = _meat(scores, keys[order], lags, spec, reach=int(periods.max()))
    if spec.kind != "HAC":
        factor, df = _correction(fit, spec, "hac", size), size - 1 or fit.df_resid
    elif size > 1:  # As in fixest, the periods count as clusters.
        df = len(np.unique(periods)) - 1
        factor = _correction(fit, spec, "cluster", df + 1)
    else:
        factor, df = _correction(fit, spec, False, size), fit.df_resid
    return _covariance(fit, spec, meat * factor, df, about)


def _periods(design: Design, spec: Specification) -> Array | None:
    """Each row's period, if the time is known."""
    time = spec.options.get("time", (None, *design.schema.panel)[-1])
    if time is None:
        return None
    design.frame(f"cov_type={spec.kind!r}")
    periods = periods_of(design.per_row(time, "time"))
    if periods.min() < 0:
        raise DataError("The time is missing on some rows of the fit. Drop them, or use panel=.")
    return periods


def _period_sums(fit: Fit, size: int, block: Block) -> ColumnSums:
    return ColumnSums(*fit.scores(block)[:2], block.extras[_PERIOD], size)


def _meat(
    scores: Array, keys: Array, lags: int, spec: Specification, reach: int | None = None
) -> Array:
    """Σ k(l)·ssᵀ over the pairs of columns whose rising `keys` are l apart, for l within `reach`."""
    reach = int(keys[-1]) if reach is None else reach
    kernel = spec.options.get("weights_func") or spec.options.get("kernel", "bartlett")
    weights = np.append(kernel_weights(kernel, lags, reach), 0)
    past = scores * (weights[0] / 2)
    for step in range(1, min(lags, len(keys) - 1) + 1):
        past[:, step:] += (
            scores[:, :-step] * weights[np.minimum(keys[step:] - keys[:-step], lags + 1)]
        )
    half = np.dot(scores, past.T)
    return half + half.T


def _correction(fit: Fit, spec: Specification, usual: Any, size: int) -> float:
    """n/(n − k) for "hac", or for "cluster" the factor of so many. True is the `usual` one."""
    kind, n = spec.options.get("use_correction", usual), fit.n_informative
    check_choice("use_correction", kind, (True, False, "hac", "cluster"))
    if kind == "cluster" or (kind is True and usual == "cluster"):
        if size < 2:
            raise FitError("The rows have one unit or period, and this correction needs several.")
        return size / (size - 1) * (n - 1) / fit.df_resid
    return n / fit.df_resid if kind else 1.0


def _covariance(fit: Fit, spec: Specification, meat: Array, df: float, about: str) -> Covariance:
    factor, clipped = square_root(meat)
    df = spec.df(df if spec.options.get("df_correction", True) else fit.df_resid)
    tails = f"t({df:,g})" if spec.use_t else "normal tails"
    notes = [f"Standard errors are robust to correlation {about}; tests use {tails}."]
    notes += ["The covariance was indefinite: negative eigenvalues were set to 0."] * clipped
    return Covariance(str(spec.kind), factor, df, notes=tuple(notes))
