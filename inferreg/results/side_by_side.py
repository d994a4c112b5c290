"""Several models side by side, as a journal prints them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.schema import Schema
from inferreg.errors import InferregError, check_choice, listing, nearest
from inferreg.formula.coding import Coding
from inferreg.report import Number, Report, Table, fixed, integer, pvalue, significant
from inferreg.results.base import Results
from inferreg.results.debiased import DebiasedResults

_STARS = (0.1, 0.05, 0.01)
_CONSTANTS = ("Intercept", "const")
_BELOW = {"se": "Standard errors", "t": "Test statistics", "p": "P-values", None: ""}

_STATISTICS: dict[str, tuple[str, Callable[[float], str]]] = {
    "nobs": ("N", "{:,}".format),
    "rsquared": ("R²", fixed),
    "rsquared_adj": ("Adj. R²", fixed),
    "rsquared_within": ("Within R²", fixed),
    "prsquared": ("Pseudo R²", fixed),
    "llf": ("Log-likelihood", lambda value: fixed(value, 2)),
    "aic": ("AIC", lambda value: fixed(value, 2)),
    "bic": ("BIC", lambda value: fixed(value, 2)),
    "deviance": ("Deviance", lambda value: fixed(value, 2)),
    "fvalue": ("F", significant),
    "scale": ("Scale", significant),
    "lam": ("λ", significant),
    "df_resid": ("Residual df", integer),
}


@dataclass(frozen=True)
class _Column:
    """A result's estimates, or those of one of its quantiles or classes, by term."""

    result: Any
    number: int
    part: str
    estimates: dict[str, dict[str, Any]]

    @property
    def schema(self) -> Schema:
        """The result's schema. Debiased coefficients have only their names."""
        return getattr(self.result, "schema", None) or Schema(
            None, "", Coding.of_matrix(self.result.names), np.zeros(0)
        )


def summary_col(
    results: Any,
    float_format: str | None = None,
    model_names: Sequence[str] = (),
    stars: bool | Sequence[float] = False,
    info_dict: Mapping[str, Any] | None = None,
    regressor_order: Sequence[str] = (),
    drop_omitted: bool = False,
    include_r2: bool = True,
    fixed_effects: Sequence[str] | None = None,
    fe_present: str = "Yes",
    fe_absent: str = "No",
    *,
    rename: Mapping[str, str] | None = None,
    drop: Sequence[str] = (),
    statistics: Sequence[str] | None = None,
    below: str | None = "se",
    caption: str = "",
    label: str = "",
    notes: Sequence[str] = (),
) -> Report:
    """A table with a column for each model: estimates over their errors, and facts of the fit.

    A quantile process gets a column for each quantile, and a multinomial fit one for each class.
    Wherever terms are named, a factor's name stands for all its columns.

    Parameters
    ----------
    results
        A result, a list of them, or a dict of them by name.
    float_format
        Such as ``"%.3f"``. By default an error has three significant digits, and its estimate the
        same decimals.
    model_names
        The headings, in place of (1), (2), …
    stars
        True for stars at 10%, 5% and 1%; or a list of levels.
    info_dict
        More rows: a function of the result for each label.
    regressor_order, drop_omitted
        Terms to put first; and whether to leave out all others.
    include_r2
        False leaves out every kind of R².
    fixed_effects
        Factors to show as a row of `fe_present` and `fe_absent`, as absorbed effects always are.
    rename
        Labels for terms, factors, responses and absorbed effects.
    drop
        Terms to leave out.
    statistics
        The attributes to show, such as ``["nobs", "bic"]``, in place of each model's usual ones.
    below
        What goes in brackets under an estimate: "se", "t", "p" or None.
    caption, label, notes
        The title, the name by which LaTeX refers to the table, and lines to put under it.

    Examples
    --------
    >>> import inferreg as ir
    >>> engel = ir.datasets.load("engel")
    >>> fits = [ir.ols(f"foodexp ~ {x}", engel).fit() for x in ("income", "log(income)")]
    >>> for row in ir.summary_col(fits, stars=True, drop=["Intercept"]).tables[0].data[2:6]:
    ...     print(row)
    ['income', '0.4852***', '']
    ['', '(0.0144)', '']
    ['log(income)', '', '571.0***']
    ['', '', '(17.2)']
    """
    check_choice("below", below, _BELOW)
    if isinstance(results, Mapping):
        results, model_names = list(results.values()), model_names or list(results)
    columns = _columns(results)
    levels = sorted(_STARS if stars is True else stars or (), reverse=True)
    labels = {str(key): str(value) for key, value in (rename or {}).items()}

    effects = _effects(columns, _names(fixed_effects or ()))
    hidden = [*_names(drop), *_names(fixed_effects or ())]
    terms = _ordered(columns, _names(regressor_order), hidden, drop_omitted)
    head = _head(columns, labels)
    body = list(_body(columns, terms, labels, float_format, levels, below))
    foot = [
        [f"{labels.get(name, name)} effects", *(fe_present if has else fe_absent for has in row)]
        for name, row in effects.items()
    ]
    foot += _smooths(columns, labels)
    foot += _statistics(columns, statistics, include_r2)
    foot += _information(columns, info_dict or {})
    if any(kinds := [_covariance(column.result, labels) for column in columns]):
        foot.append(["Std. errors", *kinds])

    lines = [f"{_BELOW[below]} in parentheses."] if below and any(kinds) else []
    if levels:
        lines.append(", ".join(f"{'*' * k} p < {p:g}" for k, p in enumerate(levels, 1)) + ".")
    rules = tuple({len(head), len(head) + len(body)} - {0})
    table = Table(
        [*head, *body, *foot], ["", *_headings(columns, model_names)], rules=rules, centred=True
    )
    return Report(caption, [table], [*filter(None, [" ".join(lines)]), *_names(notes)], label)


def _names(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else list(map(str, given))


def _columns(results: Any) -> list[_Column]:
    results = list(results) if isinstance(results, list | tuple) else [results]
    if not results:
        raise InferregError("summary_col needs at least one result.")
    columns = []
    for number, result in enumerate(results):
        if not isinstance(result, Results | DebiasedResults):
            raise TypeError(
                f"summary_col takes fitted inferreg results, not {type(result).__name__}. "
                "Call .fit() on each model."
            )
        columns += [
            _Column(each, number, part, {str(row["term"]): row for row in tidy.to_dict("records")})
            for each, part, tidy in parts(result)
        ]
    return columns


def parts(result: Any, alpha: float = 0.05) -> Iterator[tuple[Any, str, pd.DataFrame]]:
    """The columns that a result fills: whose statistics, what is special, and the estimates."""
    for each in getattr(result, "results", [result]):
        tidy = each.tidy(alpha=alpha) if hasattr(each, "bse") else each.tidy()
        if hasattr(each, "smooths"):
            # A smooth's coefficients mean little one by one.
            tidy = tidy[~tidy["term"].str.contains(r"(?:^|:)s\(.*\)\[\d+\]")]
        if "outcome" in tidy:
            for outcome, rows in tidy.groupby("outcome", sort=False):
                yield each, str(outcome), rows
        else:
            yield each, f"q = {each.q:g}" if hasattr(each, "q") else "", tidy


def _headings(columns: list[_Column], given: Sequence[str]) -> list[str]:
    names, models = _names(given), columns[-1].number + 1
    if not names:
        return [f"({j + 1})" for j in range(len(columns))]
    if len(names) not in (models, len(columns)):
        raise InferregError(f"model_names has {len(names)} names for {models} models.")
    return names if len(names) == len(columns) else [names[column.number] for column in columns]


def _head(columns: list[_Column], labels: dict[str, str]) -> list[list[str]]:
    """The rows that say what each column is. The model is named unless all are the same OLS."""
    responses = [column.schema.endog_name for column in columns]
    models = [column.result.model_name for column in columns]
    rows = [["Response", *(labels.get(name, name) for name in responses)]]
    if set(models) != {"OLS"}:
        rows.append(["Model", *models])
    if any(column.part for column in columns):
        rows.append(["", *(column.part for column in columns)])
    return rows


def _plain(name: str) -> str:
    return "".join(name.split())


def _factor(code: str) -> str:
    """The variable in ``C(variable, ...)``."""
    return code[2:-1].partition(",")[0] if code.startswith("C(") and code.endswith(")") else code


def _spans(schema: Schema) -> Iterator[tuple[set[str], list[str]]]:
    """The ways to name each term, and its columns."""
    for term in schema.coding.terms:
        names = {_plain(term.name), _plain(":".join(map(_factor, term.factors)))}
        yield names, list(map(str, schema.coding.names[term.start : term.stop]))


def _ordered(columns: list[_Column], first: list[str], hidden: list[str], only: bool) -> list[str]:
    """The terms to show: those asked for first, then the rest as they come, the constant last."""
    every = list(dict.fromkeys(term for column in columns for term in column.estimates))
    meanings = {_plain(term): [term] for term in every}
    for column in columns if first or hidden else ():
        for names, own in _spans(column.schema):
            for name in names:
                meanings[name] = [*meanings.get(name, ()), *own]
        for term in column.schema.absorbed:
            meanings.setdefault(_plain(":".join(map(_factor, term))), [])

    def expanded(names: list[str]) -> list[str]:
        for name in names:
            if _plain(name) not in meanings:
                close = nearest(name, meanings)
                hint = f"Did you mean {close!r}?" if close else f"They have {listing(every, 10)}."
                raise InferregError(f"None of the models has the term {name!r}. {hint}")
        return [term for name in names for term in meanings[_plain(name)]]

    rest = [] if only else sorted(every, key=_CONSTANTS.__contains__)
    shown = set(every) - set(expanded(hidden))
    return [term for term in dict.fromkeys([*expanded(first), *rest]) if term in shown]


def _label(term: str, labels: dict[str, str]) -> str:
    """A term's label: its own, or that of each renamed variable in it, with the level kept."""
    if term in labels or not labels:
        return labels.get(term, "Intercept" if term == "const" else term)
    parts = []
    for part in term.split(":"):
        code, bracket, level = part.partition("[")
        name = labels.get(code, labels.get(_factor(code)))
        level = f": {level.removeprefix('T.').removesuffix(']')}" if bracket else ""
        parts.append(labels.get(part, part if name is None else name + level))
    return term if ":".join(parts) == term else " × ".join(parts)


def _body(
    columns: list[_Column],
    terms: list[str],
    labels: dict[str, str],
    float_format: str | None,
    levels: Sequence[float],
    below: str | None,
) -> Iterator[list[str]]:
    """Two rows for each label. Terms of different models that share a label share the rows."""
    rows: dict[str, list[Any]] = {}
    for term in terms:
        found = rows.setdefault(label := _label(term, labels), [None] * len(columns))
        for j, column in enumerate(columns):
            if term in column.estimates:
                if found[j] is not None:
                    raise InferregError(f"Two terms of one model are both renamed {label!r}.")
                found[j] = column.estimates[term]
    for label, found in rows.items():
        upper, lower = zip(
            *(_cells(row, float_format, levels, below) for row in found), strict=True
        )
        yield [label, *upper]
        if any(lower):
            yield ["", *lower]


def _cells(
    row: dict[str, Any] | None, float_format: str | None, levels: Sequence[float], below: str | None
) -> tuple[str, str]:
    if row is None:
        return "", ""
    estimate, error, p = (row.get(key, math.nan) for key in ("estimate", "std_error", "p_value"))
    if math.isnan(estimate):
        return "aliased", ""
    shown, under = _rounded(estimate, error, float_format)
    upper = Number(shown + "*" * sum(p < level for level in levels))
    if below is None or "std_error" not in row:
        return upper, ""
    if below != "se":
        under = fixed(row["statistic"], 2) if below == "t" else pvalue(p)
    return upper, Number(f"({under})")


def _rounded(estimate: float, error: float, float_format: str | None) -> tuple[str, str]:
    """An estimate and its error as text. By default, neither is ever rounded to zero."""
    if float_format is not None:
        try:
            return float_format % estimate, float_format % error
        except (TypeError, ValueError):
            raise InferregError(
                f"float_format must be like '%.3f', not {float_format!r}."
            ) from None
    under = significant(error, 3)
    if not 0 < error < math.inf or "e" in under or abs(estimate) >= 1e9:
        return significant(estimate), under
    shown = fixed(estimate, len(under.partition(".")[2]))
    return (significant(estimate, 2) if estimate and not float(shown) else shown), under


def _effects(columns: list[_Column], listed: list[str]) -> dict[str, list[bool]]:
    """For each absorbed or listed factor, which models have it, absorbed or as dummies."""
    absorbed = [
        [":".join(map(_factor, term)) for term in column.schema.absorbed] for column in columns
    ]
    return {
        name: [
            name in own or any(_plain(name) in names for names, _ in _spans(column.schema))
            for column, own in zip(columns, absorbed, strict=True)
        ]
        for name in dict.fromkeys([*(name for own in absorbed for name in own), *listed])
    }


def _smooths(columns: list[_Column], labels: dict[str, str]) -> Iterator[list[str]]:
    """A row for each smooth term, with its effective degrees of freedom."""
    edfs = [c.result.edf if hasattr(c.result, "smooths") else {} for c in columns]
    for name in dict.fromkeys(name for own in edfs for name in own.keys()):  # noqa: SIM118
        cells = (fixed(own[name], 2) if name in own else "" for own in edfs)
        yield [f"{labels.get(name, name)}, edf", *cells]


def _usual(result: Any) -> tuple[str, ...]:
    """The statistics by which this kind of model is judged."""
    if hasattr(result, "lam"):
        return "nobs", "rsquared", "lam"
    if hasattr(result, "rsquared"):
        return "nobs", "rsquared", "rsquared_adj", "rsquared_within"
    return "nobs", "prsquared", "llf", "aic"


def _statistics(
    columns: list[_Column], wanted: Sequence[str] | None, include_r2: bool
) -> Iterator[list[str]]:
    for name in _STATISTICS if wanted is None else _names(wanted):
        values = [
            getattr(column.result, name, None)
            if wanted is not None or name in _usual(column.result)
            else None
            for column in columns
        ]
        label, show = _STATISTICS.get(name, (name, significant))
        if all(value is None for value in values):
            if wanted is not None:
                raise InferregError(f"None of the models has the statistic {name!r}.")
        elif include_r2 or "rsquared" not in name:
            yield [label, *("" if value is None else show(value) for value in values)]


def _information(columns: list[_Column], info: Mapping[str, Any]) -> Iterator[list[str]]:
    """The user's rows. As in statsmodels, a dict under a kind of model is for that kind alone."""
    rows: dict[str, list[str]] = {}
    for j, column in enumerate(columns):
        own = info.get(column.result.model_name)
        for label, function in (own if isinstance(own, Mapping) else info).items():
            if not isinstance(function, Mapping):
                rows.setdefault(label, [""] * len(columns))[j] = _applied(function, column.result)
    return ([str(label), *cells] for label, cells in rows.items())


def _applied(function: Callable[[Any], Any], result: Any) -> str:
    try:
        value = function(result)
    except AttributeError:
        return ""
    if not pd.api.types.is_number(value) or pd.api.types.is_bool(value):
        return "" if value is None else str(value)
    return integer(value) if float(value).is_integer() else significant(value)


def _covariance(result: Any, labels: dict[str, str]) -> str:
    if not hasattr(result, "covariance"):
        return "debiased" if hasattr(result, "bse") else ""
    name = {"nonrobust": "classical", "cluster": "clustered"}.get(result.cov_type, result.cov_type)
    if by := [labels.get(way, way) for way in result.covariance.clusters if way != "groups"]:
        return f"{name} ({', '.join(by)})"
    return name
