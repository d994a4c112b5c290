"""The covariances that any fit has once it gives its scores."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.base import FIXED_SCALE, Covariance
from inferreg.covariance.cluster import clustered
from inferreg.covariance.cosine import cosine
from inferreg.covariance.few_clusters import by_default
from inferreg.covariance.groups import clusters_of, one_way
from inferreg.covariance.hac import newey_west
from inferreg.covariance.named import as_named, with_warning
from inferreg.covariance.panel import LAG_OPTIONS, driscoll_kraay, within_units
from inferreg.covariance.reduced_bias import reduced_bias
from inferreg.covariance.sandwich import LEVERAGE_POWERS, heteroskedastic
from inferreg.covariance.specification import Estimator, Offer, Specification
from inferreg.covariance.survey import SURVEY_OPTIONS, design_based
from inferreg.data.design import Design
from inferreg.data.panel import is_series
from inferreg.errors import FitError, InferregError

Meat = Callable[[Fit, Design, Specification], Covariance]
"""Finds the variance of the total score, in the basis of the fit's root."""


def _classical(fit: Fit, design: Design, spec: Specification) -> Covariance:
    return Covariance("nonrobust", fit.dispersion**0.5, spec.df(fit.df_resid))


def _fixed_scale(fit: Fit, design: Design, spec: Specification) -> Covariance:
    scale = spec.options.get("scale", 1.0)
    if not (isinstance(scale, Real) and 0 < float(scale) < np.inf):
        raise InferregError(f"scale is the errors' variance at weight 1: positive, not {scale!r}.")
    note = f"Standard errors take the errors' variance at weight 1 as known to be {scale:g}."
    return Covariance(FIXED_SCALE, float(scale) ** 0.5, spec.df(fit.df_resid), notes=(note,))


def _heteroskedastic(fit: Fit, design: Design, spec: Specification) -> Covariance:
    if LEVERAGE_POWERS[str(spec.kind)]:
        _require_leverages(fit, spec)
    return heteroskedastic(fit, design.rows, str(spec.kind), spec.df(fit.df_resid))


def _autocorrelated(fit: Fit, design: Design, spec: Specification) -> Covariance:
    job, schema = "A HAC covariance", design.schema
    if len(schema.panel) == 2 or (schema.panel and "maxlags" in spec.options):
        return within_units(fit, design, spec)
    if schema.absorbed and not schema.panel and not is_series(design.frame(job)):
        unit = schema.absorbed[0][0]
        raise FitError(
            f"{job} would take the rows as one series, and run from one {unit} into the next. Make "
            f"the model with panel=({unit!r}, 'year'), or with panel='year' if it is one series."
        )
    periods = design.rows.collect(job).take(design.time_order(job))
    if not spec.options:
        return cosine(fit, periods, bool(spec.use_t))
    return newey_west(fit, periods, spec.df(fit.df_resid), **spec.options)


def _clustered(fit: Fit, design: Design, spec: Specification) -> Covariance:
    options = dict(spec.options)
    rows, sizes = clusters_of(design, options.pop("groups"))
    if fit.n_parameters < fit.rank:  # A penalised fit's shares of information do not sum to 1.
        return clustered(fit, rows, sizes, use_t=bool(spec.use_t), **options)
    names = fit.names(rows.coding.names)
    if spec.named or options or not spec.use_t:
        return as_named(fit, rows, sizes, names, use_t=bool(spec.use_t), **options)
    return by_default(fit, rows, sizes, names)


def _reduced_bias(fit: Fit, design: Design, spec: Specification) -> Covariance:
    _require_leverages(fit, spec)
    rows, name, size = one_way(design, spec.options["groups"], "CR2")
    found = reduced_bias(fit, rows, name, size, bool(spec.use_t))
    return with_warning(found, fit, rows, {name: size}, fit.names(rows.coding.names), found.lost)


def _require_leverages(fit: Fit, spec: Specification) -> None:
    if not fit.single_index:
        raise FitError(
            f"This model has no {spec.kind} covariance, which needs one linear predictor and so "
            "one leverage for each row. Use HC0, HC1 or cluster."
        )


def _sandwich(meat: Meat, fit: Fit, design: Design, spec: Specification) -> Covariance:
    if fit.df_resid <= 0:
        return _without_residuals(Covariance(str(spec.kind), 0.0, np.inf), fit)
    return _without_noise(meat(fit, design, spec), fit).sandwiched(fit.curvature(design.rows))


def _without_residuals(covariance: Covariance, fit: Fit) -> Covariance:
    """No errors, for a family that says the response varies, but a fit that cannot show how much."""
    note = (
        f"The fit is exact: the {covariance.name} covariance has no residuals to work from, so "
        "there are no tests. Use fewer terms, or the classical covariance."
    )
    return replace(covariance.plain(np.full((fit.rank, 1), np.nan)), notes=(note,))


def _without_noise(covariance: Covariance, fit: Fit) -> Covariance:
    """No tests from a covariance that is only rounding error, which would make up significance."""
    nothing = np.zeros((fit.rank, 1))
    if fit.dispersion == 0:
        return covariance.plain(nothing)
    if fit.exact:
        return _without_residuals(covariance, fit)
    if not fit.rank or np.linalg.norm(covariance.factor) ** 2 > 1e-18 * fit.dispersion:
        return covariance
    note = "The scores cancel, as when terms only compare whole clusters: there are no tests."
    return covariance.plain(nothing * np.nan).noting(note)


_TIMED = (*LAG_OPTIONS, "time", "df_correction")

SANDWICHES = {
    **dict.fromkeys(LEVERAGE_POWERS, Estimator(partial(_sandwich, _heteroskedastic))),
    "HAC": Estimator(partial(_sandwich, _autocorrelated), LAG_OPTIONS),
    "hac-panel": Estimator(partial(_sandwich, within_units), (*_TIMED, "groups")),
    **dict.fromkeys(("DK", "hac-groupsum"), Estimator(partial(_sandwich, driscoll_kraay), _TIMED)),
    "cluster": Estimator(
        partial(_sandwich, _clustered), ("groups", "use_correction", "df_correction"), True
    ),
    "survey": Estimator(partial(_sandwich, design_based), SURVEY_OPTIONS),
    "CR2": Estimator(partial(_sandwich, _reduced_bias), ("groups",), True),
}

ESTIMATORS = {"nonrobust": Estimator(_classical), **SANDWICHES}

WITH_T, ASYMPTOTIC = Offer(ESTIMATORS, use_t=True), Offer(ESTIMATORS, use_t=False)

LEAST_SQUARES = Offer({**ESTIMATORS, FIXED_SCALE: Estimator(_fixed_scale, ("scale",))}, use_t=True)
