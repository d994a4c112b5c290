"""Several models side by side, as a journal prints them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from inferreg.errors import InferregError, check_choice
from inferreg.report import Number, Report, Table, fixed, integer, pvalue, significant
from inferreg.results.statistics import SHARED, Statistic
from inferreg.tables.terms import Column, columns_of, effect_rows, ordered_terms, term_label

_STARS = (0.1, 0.05, 0.01)
_BELOW = {"se": "Standard errors", "t": "Test statistics", "p": "P-values", None: ""}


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
        results, model_names = list(results.values()), _names(model_names) or list(results)
    columns = columns_of(results, "summary_col")
    levels = sorted(_STARS if stars is True else filter(None, np.ravel(stars)), reverse=True)
    labels = {str(key): str(value) for key, value in (rename or {}).items()}

    effects = effect_rows(columns, _names(fixed_effects or ()))
    hidden = [*_names(drop), *_names(fixed_effects or ())]
    terms = ordered_terms(columns, _names(regressor_order), hidden, drop_omitted)
    head = _head(columns, labels)
    body = list(_body(columns, terms, labels, float_format, levels, below))
    foot = [
        [f"{labels.get(name, name)} effects", *(fe_present if has else fe_absent for has in row)]
        for name, row in effects.items()
    ]
    foot += _smooths(columns, labels)
    foot += _statistics(columns, statistics, include_r2)
    foot += _information(columns, info_dict or {})
    if any(kinds := [_covariance(column, labels) for column in columns]):
        foot.append(["Std. errors", *kinds])

    lines = [f"{_BELOW[below]} in parentheses."] if below and any(kinds) else []
    if levels:
        lines.append(", ".join(f"{'*' * k} p < {p:g}" for k, p in enumerate(levels, 1)) + ".")
    rules = tuple({len(head), len(head) + len(body)} - {0})
    table = Table(
        [*head, *body, *foot], ["", *_headings(columns, model_names)], rules=rules, centred=True
    )
    return Report(caption, [table], [*lines, *_names(notes)], label)


def _names(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else list(map(str, given))


def _headings(columns: list[Column], given: Sequence[str]) -> list[str]:
    names, models = _names(given), columns[-1].number + 1
    if not names:
        return [f"({j + 1})" for j in range(len(columns))]
    if len(names) not in (models, len(columns)):
        raise InferregError(f"model_names has {len(names)} names for {models} models.")
    return names if len(names) == len(columns) else [names[column.number] for column in columns]


def _head(columns: list[Column], labels: dict[str, str]) -> list[list[str]]:
    """The rows that say what each column is. The model is named unless all are the same OLS."""
    responses = [column.schema.endog_name for column in columns]
    models = [column.model_name for column in columns]
    rows = [["Response", *(labels.get(name, name) for name in responses)]]
    if set(models) != {"OLS"}:
        rows.append(["Model", *models])
    if any(column.part for column in columns):
        rows.append(["", *(column.part for column in columns)])
    return rows


def _body(
    columns: list[Column],
    terms: list[str],
    labels: dict[str, str],
    float_format: str | None,
    levels: Sequence[float],
    below: str | None,
) -> Iterator[list[str]]:
    """Two rows for each label. Terms of different models that share a label share the rows."""
    rows: dict[str, list[Any]] = {}
    for term in terms:
        found = rows.setdefault(label := term_label(term, labels), [None] * len(columns))
        for j, column in enumerate(columns):
            if term in column.by_term:
                if found[j] is not None:
                    raise InferregError(f"Two terms of one model are both renamed {label!r}.")
                found[j] = column.by_term[term]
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


def _smooths(columns: list[Column], labels: dict[str, str]) -> Iterator[list[str]]:
    """A row for each smooth term, with its effective degrees of freedom."""
    for name in dict.fromkeys(name for column in columns for name in column.edf):
        cells = (fixed(each.edf[name], 2) if name in each.edf else "" for each in columns)
        yield [f"{labels.get(name, name)}, edf", *cells]


def _statistics(
    columns: list[Column], wanted: Sequence[str] | None, include_r2: bool
) -> Iterator[list[str]]:
    """The rows that were asked for, or else each model's usual ones."""
    declared = [{each.name: each for each in column.statistics} for column in columns]
    known: dict[str, Statistic] = {}
    for each in chain(SHARED, *(column.statistics for column in columns)):
        known.setdefault(each.name, each)
    for name in known if wanted is None else _names(wanted):
        statistic = known.get(name, Statistic(name))
        found = [
            own.get(name, statistic).of(column.result)
            if wanted is not None or (name in own and own[name].usual)
            else None
            for column, own in zip(columns, declared, strict=True)
        ]
        if all(value is None for value in found):
            if wanted is not None:
                raise InferregError(f"None of the models has the statistic {name!r}.")
        elif include_r2 or "rsquared" not in name:
            show = statistic.brief or statistic.show
            yield [statistic.short or name, *("" if x is None else show(x) for x in found)]


def _information(columns: list[Column], info: Mapping[str, Any]) -> Iterator[list[str]]:
    """The user's rows. As in statsmodels, a dict under a kind of model is for that kind alone."""
    rows: dict[str, list[str]] = {}
    for j, column in enumerate(columns):
        own = info.get(column.model_name)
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


def _covariance(column: Column, labels: dict[str, str]) -> str:
    by = ", ".join(labels.get(way, way) for way in column.clusters)
    return f"{column.errors} ({by})" if by else column.errors
