"""From the options of `fit` to a covariance."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance, classical
from inferreg.covariance.cluster import clustered
from inferreg.covariance.hac import newey_west
from inferreg.covariance.reduced_bias import reduced_bias
from inferreg.covariance.sandwich import LEVERAGE_POWERS, heteroskedastic
from inferreg.data.column import as_column, copied
from inferreg.data.dask import is_dask
from inferreg.data.design import Design
from inferreg.data.rows import Rows
from inferreg.data.source import Source
from inferreg.errors import FitError, InferregError, check_choice, listing

_MOST_WAYS = 4
"""A longer list is taken to hold each row's cluster."""

_OPTIONS: dict[str, Collection[str]] = {
    "nonrobust": (),
    **dict.fromkeys(LEVERAGE_POWERS, ()),
    "HAC": ("maxlags", "kernel", "weights_func", "use_correction"),
    "cluster": ("groups", "use_correction", "df_correction"),
    "CR2": ("groups",),
}


def choose_covariance(
    fit: Fit,
    design: Design,
    cov_type: str | None = None,
    cov_kwds: Mapping[str, Any] | None = None,
    cluster: Any = None,
    use_t: bool = True,
) -> Covariance:
    """The covariance that `fit(cov_type=, cov_kwds=, cluster=, use_t=)` asks for."""
    options = dict(cov_kwds or {})
    if cluster is not None:
        if "groups" in options:
            raise TypeError("The clusters are given twice: pass cluster= or groups, not both.")
        options["groups"] = cluster
    if cov_type is None:
        cov_type = "cluster" if "groups" in options else "nonrobust"
    kind = {name.lower(): name for name in _OPTIONS}.get(str(cov_type).lower(), cov_type)
    check_choice("cov_type", kind, _OPTIONS)
    if unknown := [name for name in options if name not in _OPTIONS[kind]]:
        known = listing(_OPTIONS[kind]) or "no options"
        raise TypeError(f"cov_type={kind!r} takes {known}, not {listing(unknown)}.")
    if kind == "nonrobust":
        return classical(fit, fit.df_resid if use_t else np.inf)
    if fit.df_resid <= 0:
        return _without_residuals(Covariance(kind, 0.0, np.inf), fit)
    return _without_noise(_robust(fit, design, kind, options, use_t), fit)


def _robust(
    fit: Fit, design: Design, kind: str, options: dict[str, Any], use_t: bool
) -> Covariance:
    df = fit.df_resid if use_t else np.inf
    if kind in LEVERAGE_POWERS:
        return heteroskedastic(fit, design.rows, kind, df)
    if kind == "HAC":
        job = "A HAC covariance"
        return newey_west(fit, design.rows.collect(job).take(design.time_order(job)), df, **options)
    if options.get("groups") is None:
        raise InferregError(f"cov_type={kind!r} needs the clusters: pass cluster='firm'.")
    own = {name: value for name, value in options.items() if name != "groups"}
    if kind == "CR2":
        covariance = reduced_bias(fit, *one_way(design, options["groups"], "CR2"), use_t)
    else:
        covariance = clustered(fit, *clusters_of(design, options["groups"]), use_t, **own)
    notes = (*covariance.notes, *design.group_notes(group_specs(options["groups"])))
    options = options | {"groups": _snapshot(options["groups"])}
    return replace(covariance, notes=notes, options=options)


def _snapshot(groups: Any) -> Any:
    """The clusters, safe from the user's later edits: bootstraps and diagnostics read them again."""
    if isinstance(groups, list | tuple):
        return [*map(_snapshot, groups)] if len(groups) <= _MOST_WAYS else list(groups)
    if isinstance(groups, str | dict) or is_dask(groups):
        return groups
    if isinstance(groups, np.ndarray | pd.DataFrame):
        return groups.copy()
    if hasattr(groups, "columns"):
        return {name: copied(column).array for name, column in Source(groups).columns().items()}
    column = copied(as_column(groups, "cluster"))
    return column if isinstance(groups, pd.Series) else column.array


def _without_residuals(covariance: Covariance, fit: Fit) -> Covariance:
    """No errors, for a family that says the response varies, but a fit that cannot show how much."""
    note = (
        f"The fit is exact: the {covariance.name} covariance has no residuals to work from, so "
        "there are no tests. Use fewer terms, or the classical covariance."
    )
    return replace(covariance, factor=np.full((fit.rank, 1), np.nan), notes=(note,))


def _without_noise(covariance: Covariance, fit: Fit) -> Covariance:
    """Zero for a covariance that is only rounding error, which would make up significance."""
    nothing = np.zeros((fit.rank, 1))
    if fit.dispersion == 0:
        return replace(covariance, factor=nothing)
    if fit.exact:
        return _without_residuals(covariance, fit)
    if not fit.rank or np.linalg.norm(covariance.factor) ** 2 > 1e-18 * fit.dispersion:
        return covariance
    note = "The scores cancel, as when terms only compare whole clusters: there are no tests."
    return replace(covariance, factor=nothing, notes=(*covariance.notes, note))


def clusters_of(design: Design, groups: Any) -> tuple[Rows, dict[str, int]]:
    """The rows with cluster codes in `Block.extras`, and the number of clusters under each key."""
    rows, sizes = design.grouped(group_specs(groups))
    for name, size in sizes.items():
        if size < 2:
            raise FitError(f"{name!r} has one cluster in the rows used. Clustering needs several.")
    return rows, sizes


def one_way(design: Design, groups: Any, job: str) -> tuple[Rows, str, int]:
    """The same for a `job` that takes one way of clustering: the rows, the key and the number."""
    rows, sizes = clusters_of(design, groups)
    if len(sizes) > 1:
        raise InferregError(
            f"{job} takes one way of clustering, not {listing(sizes)}. Choose the coarsest, or "
            "use cov_type='cluster' for several."
        )
    return rows, *sizes.popitem()


def group_specs(groups: Any) -> dict[str, Any]:
    """Each way of clustering, by name: from names, Series, arrays, a list of these, or a frame."""
    if isinstance(groups, dict):
        return groups
    if isinstance(groups, pd.DataFrame) or (is_dask(groups) and groups.ndim == 2):
        ways = [column for _, column in groups.items()]
    elif isinstance(groups, np.ndarray) and groups.ndim == 2:
        ways = list(groups.T)
    elif hasattr(groups, "columns") and not is_dask(groups):
        return {name: column.array for name, column in Source(groups).columns().items()}
    elif isinstance(groups, list | tuple) and 0 < len(groups) <= _MOST_WAYS:
        ways = list(groups)
    else:
        ways = [groups]
    names = [way if isinstance(way, str) else getattr(way, "name", None) for way in ways]
    if None in names or len(set(names)) < len(names):
        names = ["groups"] if len(ways) == 1 else [f"groups {i + 1}" for i in range(len(ways))]
    return dict(zip(map(str, names), ways, strict=True))
