"""A result's model, fitted again to other rows or columns, or under another covariance."""

import copy
from typing import Any

import numpy as np

from inferreg.covariance.groups import group_specs
from inferreg.covariance.specification import Specification
from inferreg.data.design import Design
from inferreg.diagnostics.fitted import slopes
from inferreg.errors import InferregError, silenced
from inferreg.formula.values import as_labels
from inferreg.inference.coefficients import Coefficients
from inferreg.records import Array

ESTIMATE_COLUMNS = ["coef", "std err", "statistic", "pvalue", "lower", "upper"]
"""The columns of `identified`."""


def covariance_options(result: Any) -> dict[str, Any]:
    """The keywords of `fit` that repeat a result's covariance, on its rows or on some of them."""
    covariance, design = result.covariance, result.design
    options = dict(covariance.options)
    if covariance.name == "survey":
        # A part of the rows may hold just one of a stratum's clusters.
        options.setdefault("lonely_psu", "adjust")
    if "groups" in options:
        ways = group_specs(options["groups"])
        labels = (as_labels(design.per_row(spec, name)) for name, spec in ways.items())
        options["groups"] = [design.placed(each.codes) for each in labels]
    return Specification.repeating(covariance).keywords | {
        "cov_kwds": options,
        "use_t": result.use_t,
    }


def refit(result: Any, design: Design, options: dict[str, Any] | None = None) -> Any:
    """The same kind of fit to another design on the same table, by default with its covariance."""
    options = covariance_options(result) if options is None else options
    model = copy.copy(result.model)
    with silenced():
        model._adopt(design)
        # Columns that a part of the data cannot identify are expected, and come back as NaN.
        return model.fit(**options, **result.fit_options)


def identified(result: Any) -> Array:
    """Each coefficient with its error, test and 95% interval; NaN unless it is estimable.

    A column that is collinear with a later one keeps a number in `params`, but that number is
    the effect of both, and cannot be compared with another fit's.
    """
    fit, numbers = result.fit, result.coefficients.estimates.numbers(0.05)
    if fit.null.size:
        numbers[~fit.estimable(fit.coordinates.contrasts(np.eye(len(numbers))))] = np.nan
    return numbers


def error_ratios(result: Any, **options: Any) -> dict[Any, float]:
    """Each slope's standard error under other options of `fit`, over that reported.

    It is empty if the model has no such covariance.
    """
    fit, design = result.fit, result.design
    try:
        with silenced():
            other = result._offer(fit).covariance(fit, design, Specification.of(**options))
    except InferregError:
        return {}
    errors = result.coefficients.errors
    ratios = Coefficients(result.names, fit, other).errors / np.where(errors > 0, errors, np.nan)
    shown = slopes(result) if np.count_nonzero(~slopes(result)) == 1 < len(ratios) else True
    return {result.names[j]: float(ratios[j]) for j in np.flatnonzero(shown & (ratios > 0))}
