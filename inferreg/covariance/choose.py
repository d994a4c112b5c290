"""From the options of `fit` to a covariance."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from inferreg.covariance.base import Covariance, classical
from inferreg.covariance.cluster import clustered
from inferreg.covariance.sandwich import LEVERAGE_POWERS, heteroskedastic
from inferreg.data.design import Design
from inferreg.errors import InferregError, check_choice, listing
from inferreg.solvers.fit import Fit

_OPTIONS: dict[str, Collection[str]] = {
    "nonrobust": (),
    **dict.fromkeys(LEVERAGE_POWERS, ()),
    "cluster": ("groups",),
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
        options["groups"] = cluster
    if cov_type is None:
        cov_type = "nonrobust" if cluster is None else "cluster"
    kind = {name.lower(): name for name in _OPTIONS}.get(str(cov_type).lower(), cov_type)
    check_choice("cov_type", kind, _OPTIONS)
    if unknown := [name for name in options if name not in _OPTIONS[kind]]:
        known = listing(_OPTIONS[kind]) or "no options"
        raise TypeError(f"cov_type={kind!r} takes {known}, not {listing(unknown)}.")
    df = fit.df_resid if use_t else np.inf
    if kind == "nonrobust":
        return classical(fit, df)
    if kind in LEVERAGE_POWERS:
        return heteroskedastic(fit, design.rows, kind, df)
    if "groups" not in options:
        raise InferregError(f"cov_type={kind!r} needs the clusters: pass cluster='firm'.")
    return clustered(fit, *design.grouped(group_specs(options["groups"])), None if use_t else df)


def group_specs(groups: Any) -> dict[str, Any]:
    """Each way of clustering, by name: from names, Series, arrays, a list of these, or a frame."""
    if isinstance(groups, pd.DataFrame):
        ways = [column for _, column in groups.items()]
    elif isinstance(groups, np.ndarray) and groups.ndim == 2:
        ways = list(groups.T)
    elif isinstance(groups, list | tuple) and 0 < len(groups) <= 4:
        ways = list(groups)
    else:
        ways = [groups]
    names = [way if isinstance(way, str) else getattr(way, "name", None) for way in ways]
    if None in names or len(set(names)) < len(names):
        names = ["groups"] if len(ways) == 1 else [f"groups {i + 1}" for i in range(len(ways))]
    return dict(zip(map(str, names), ways, strict=True))
