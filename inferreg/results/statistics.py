"""The statistics of a fit, each declared once for `summary`, `glance` and `summary_col`."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from inferreg.data.schema import Schema
from inferreg.errors import NoRows
from inferreg.report import fixed, integer, pvalue, significant

Format = Callable[[Any], str]


@dataclass(frozen=True)
class Statistic:
    """Something that a result reports of its whole fit.

    Attributes
    ----------
    name
        The result's attribute, and its column in `glance`; empty for one that is only shown.
    label, show
        Its label and format in a summary. With no label, a summary leaves it out.
    left
        Whether a summary has it on the left, with the model, and not with how well that fits.
    short, brief
        Its label and format in a table of models, if they are not its name and `show`.
    usual
        Whether such a table has it by default.
    read
        Gives its value from the result, if it is no attribute.
    """

    name: str
    label: str = ""
    show: Format = significant
    left: bool = False
    short: str = ""
    brief: Format | None = None
    usual: bool = False
    read: Callable[[Any], Any] | None = None

    @classmethod
    def fact(cls, label: str, text: str, left: bool = False) -> Self:
        """Words for a summary."""
        return cls("", label, str, left, read=lambda _: text)

    def but(self, **changes: Any) -> Self:
        """The same statistic, reported differently."""
        return replace(self, **changes)

    def shown(self, condition: object) -> Self:
        """The same, but left out of a summary unless a condition holds."""
        return self if condition else self.but(label="")

    def of(self, result: Any) -> Any:
        """Its value; None if the result has none, or was loaded from a file that lacks it."""
        try:
            return self.read(result) if self.read else getattr(result, self.name)
        except (AttributeError, NoRows):
            return None


def values(statistics: Iterable[Statistic], result: Any) -> Iterator[tuple[Statistic, Any]]:
    """Those of some statistics that a result has, each with its value."""
    return ((each, value) for each in statistics if (value := each.of(result)) is not None)


def decimals(places: int) -> Format:
    """The format with so many decimals."""
    return lambda value: fixed(value, places)


def share(value: float) -> str:
    """Four decimals, or as many as show that a value is not quite 0 or 1."""
    if 0 < abs(value) < 1e-3:
        return significant(value, 2)
    return fixed(value, min(2 - math.ceil(math.log10(1 - value)), 12) if 0.999 < value < 1 else 4)


NOBS = Statistic("nobs", "No. Observations", integer, True, "N", "{:,}".format, usual=True)
N_DROPPED = Statistic("n_dropped", show=integer)
DF_RESID = Statistic("df_resid", "Df Residuals", integer, True, "Residual df")
DF_MODEL = Statistic("df_model", "Df Model", integer, True)
COUNTS = NOBS, N_DROPPED, DF_RESID, DF_MODEL

RSQUARED = Statistic("rsquared", "R-squared", share, short="R²", brief=fixed, usual=True)
RSQUARED_ADJ = RSQUARED.but(name="rsquared_adj", label="Adj. R-squared", short="Adj. R²")
RSQUARED_WITHIN = RSQUARED.but(name="rsquared_within", label="Within R-squared", short="Within R²")
PRSQUARED = RSQUARED.but(
    name="prsquared", label="Pseudo R-squared", short="Pseudo R²", show=decimals(4)
)
FVALUE = Statistic("fvalue", "F-statistic", short="F")
F_PVALUE = Statistic("f_pvalue", "Prob (F-statistic)", pvalue)
LLF = Statistic("llf", "Log-Likelihood", decimals(2), short="Log-likelihood")
AIC = Statistic("aic", "AIC", decimals(2), short="AIC")
BIC = Statistic("bic", "BIC", decimals(2), short="BIC")
DEVIANCE = Statistic(
    "deviance", "Deviance", lambda value: significant(value, 5), short="Deviance", brief=decimals(2)
)
NULL_DEVIANCE = DEVIANCE.but(name="null_deviance", label="Null Deviance", short="Null deviance")
DEVIANCE_EXPLAINED = Statistic("deviance_explained", "Deviance Explained", decimals(4))
SCALE = Statistic("scale", "Scale", short="Scale")
N_GROUPS = Statistic(
    "n_groups",
    show=lambda sizes: " / ".join(map(integer, np.ravel(sizes))),
    short="Clusters",
)
RESPONSE_MEAN = Statistic(
    "response_mean", short="Mean of response", read=attrgetter("_response_mean")
)

SHARED = (
    NOBS, N_GROUPS, RESPONSE_MEAN, RSQUARED, RSQUARED_ADJ, RSQUARED_WITHIN, PRSQUARED, LLF,
    AIC, BIC, DEVIANCE, FVALUE, SCALE, DF_RESID,
)  # fmt: skip
"""Those that several families have, in the order of a table's rows."""


@dataclass(frozen=True, eq=False)
class TableColumn:
    """What a result, or one of its quantiles or classes, gives to a table or plot of several.

    Attributes
    ----------
    result, statistics
        Whose statistics they are, and which it reports.
    estimates
        A frame as `tidy` gives.
    part
        What tells it from the result's other columns.
    errors, clusters
        The kind of standard errors, if there are any, and what they are clustered by.
    edf
        The effective degrees of freedom of terms whose coefficients are not shown.
    measure
        What the estimates are, if not coefficients. One that ends in "ratio" has a null value of 1.
    ratio_name
        What exp(estimate) is, if the result's ``tidy(exponentiate=True)`` gives it.
    notes
        What a table must say of its tests and intervals.
    auxiliary
        The terms that are no coefficients, such as cut points. They are not tested against 0.
    prefixed
        For each term of a named linear predictor, that name and the design's column.
    """

    result: Any
    model_name: str
    schema: Schema
    estimates: pd.DataFrame
    statistics: tuple[Statistic, ...]
    part: str = ""
    errors: str = ""
    clusters: tuple[str, ...] = ()
    edf: Mapping[str, float] = field(default_factory=dict)
    measure: str = ""
    ratio_name: str = ""
    notes: tuple[str, ...] = ()
    auxiliary: tuple[str, ...] = ()
    prefixed: Mapping[str, tuple[str, str]] = field(default_factory=dict)


@runtime_checkable
class Tabulable(Protocol):
    """Anything that `summary_col` and `plots.coefficients` take."""

    def _table_columns(self, alpha: float) -> Iterable[TableColumn]:
        """The columns that it fills, with intervals of level 1 − `alpha`."""
