"""Several models side by side, as a journal prints them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from inferreg.errors import InferregError, check_choice
from inferreg.report import Report, Table, fixed, integer, joined, significant
from inferreg.results.statistics import SHARED, Statistic
from inferreg.tables.cells import BELOW, Style
from inferreg.tables.terms import (
    ModelColumn,
    Renames,
    Tabulated,
    effect_rows,
    model_columns,
    ordered_terms,
)

_STARS = (0.1, 0.05, 0.01)


def summary_col(
    results: Tabulated,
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
    alpha: float = 0.05,
    method: str | None = None,
    exponentiate: bool = False,
    headers: Sequence[str] | Sequence[Sequence[str]] = (),
    rows: Mapping[str, Any] | None = None,
    caption: str = "",
    label: str = "",
    notes: Sequence[str] = (),
) -> Report:
    """A table with a column for each model: estimates over standard errors, and facts of the fit.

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
        Labels for terms, factors, levels, responses and absorbed effects.
    drop
        Terms to leave out.
    statistics
        The attributes to show, such as ``["nobs", "bic"]``, in place of each model's usual ones.
        "response_mean" is the mean of the response, under the fit's weights.
    below
        What goes in brackets under an estimate: "se", "t", "p", "ci" or None.
    alpha, method
        One less the level of the intervals, and how they are found, as in `conf_int`.
    exponentiate
        Show odds or rate ratios for the models that have them. A row says what each column holds.
    headers
        A heading for each model, above its name; equal neighbours are joined, and "" is none.
        A list of such lists gives several tiers.
    rows
        More rows: for each label, a value for each model or one for all. True and False are shown
        as `fe_present` and `fe_absent`.
    caption, label, notes
        The title, the name by which LaTeX refers to the table, and lines to put under it.
    fe_present, fe_absent
        The words for yes and no.

    Returns
    -------
    Report
        The table, in any format. Text is escaped, unless it is given as `Latex`.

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
    check_choice("below", below, BELOW)
    if isinstance(results, Mapping):
        model_names = _names(model_names) or list(results)
    columns = model_columns(results, "summary_col", alpha, exponentiate, method)
    labels = Renames(rename)
    levels = sorted(_STARS if stars is True else filter(None, np.ravel(stars)), reverse=True)

    effects = effect_rows(columns, _names(fixed_effects or ()))
    hidden = [*_names(drop), *_names(fixed_effects or ())]
    terms = ordered_terms(columns, _names(regressor_order), hidden, drop_omitted)
    head = _head(columns, labels)
    body = list(_body(columns, terms, labels, Style(float_format, levels, below)))
    literal = [
        *((labels.effect(name), row) for name, row in effects.items()),
        *(
            (str(name), _by_column(columns, row, f"rows[{name!r}]"))
            for name, row in (rows or {}).items()
        ),
    ]
    foot = [[name, *(_shown(x, fe_present, fe_absent) for x in row)] for name, row in literal]
    foot += _smooths(columns, labels)
    foot += _statistics(columns, statistics, include_r2)
    foot += _information(columns, info_dict or {})
    if any(kinds := [_covariance(column, labels) for column in columns]):
        foot.append(["Std. errors", *kinds])

    lines = [BELOW[below].format(level=100 * (1 - alpha))] if below and any(kinds) else []
    if method and below == "ci":
        lines.append(f"Intervals are by the {method} method.")
    if below == "se" and any(kinds) and any(column.ratios for column in columns):
        lines.append("Those of ratios are by the delta method; tests are of a ratio of 1.")
    if plain := [t for t in terms if any(each.ratios and t in each.auxiliary for each in columns)]:
        lines.append(joined("Not exponentiated: ", joined(*map(labels, plain), by=", "), "."))
    if below and any(_lacks_error(column, terms) for column in columns):
        lines.append("An estimate that stands alone has no standard error; its summary says why.")
    if levels:
        lines.append(", ".join(f"{'*' * k} p < {p:g}" for k, p in enumerate(levels, 1)) + ".")
    numbers = [f"({j + 1})" for j in range(len(columns))]
    names = _by_column(columns, _names(model_names) or numbers, "model_names", "name")
    for note in dict.fromkeys(note for column in columns for note in column.notes):
        about = (name for name, column in zip(names, columns, strict=True) if note in column.notes)
        lines.append(joined(joined(*about, by=", "), f": {note}"))
    spans = _spans(columns, headers)
    rules = tuple({len(head), len(head) + len(body)} - {0})
    table = Table([*head, *body, *foot], ["", *names], rules=rules, centred=True, spans=spans)
    return Report(caption, [table], [*lines, *_names(notes)], label)


def _names(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else list(map(str, given))


def _by_column(
    columns: list[ModelColumn], given: Any, option: str, noun: str = "value"
) -> list[Any]:
    """A value for each column, from one for each column or each model, or a single one for all."""
    if not pd.api.types.is_list_like(given):
        return [given] * len(columns)
    given, models = list(given), columns[-1].number + 1
    if len(given) not in (models, len(columns)):
        raise InferregError(f"{option} has {len(given)} {noun}s for {models} models.")
    return given if len(given) == len(columns) else [given[column.number] for column in columns]


def _spans(columns: list[ModelColumn], headers: Any) -> list[list[str]]:
    tiers = headers if any(map(pd.api.types.is_list_like, headers)) else [headers]
    given = (_by_column(columns, tier, "headers", "name") for tier in tiers if len(tier))
    return [["", *("" if each is None else str(each) for each in tier)] for tier in given]


def _head(columns: list[ModelColumn], labels: Renames) -> list[list[str]]:
    """The rows that say what each column is. The model is named unless all are the same OLS."""
    responses = [column.schema.endog_name for column in columns]
    models = [column.model_name for column in columns]
    rows = [["Response", *(labels.get(name) or name for name in responses)]]
    if set(models) != {"OLS"}:
        rows.append(["Model", *models])
    if any(column.part for column in columns):
        rows.append(["", *(column.part for column in columns)])
    if any(column.measure for column in columns):
        rows.append(["Estimate", *(column.measure or "coefficient" for column in columns)])
    return rows


def _body(
    columns: list[ModelColumn], terms: list[str], labels: Renames, style: Style
) -> Iterator[list[str]]:
    """Two rows for each label. Terms of different models that share a label share the rows."""
    rows: dict[str, list[Any]] = {}
    prefixed = {term: pair for column in columns for term, pair in column.prefixed.items()}
    for term in terms:
        label = labels.prefixed(term, *prefixed[term]) if term in prefixed else labels(term)
        found = rows.setdefault(label, [None] * len(columns))
        for j, column in enumerate(columns):
            if term in column.by_term:
                if found[j] is not None:
                    raise InferregError(f"Two terms of one model are both renamed {label!r}.")
                found[j] = column.by_term[term]
    ratios = [column.ratios for column in columns]
    for label, found in rows.items():
        upper, lower = zip(*map(style.cells, found, ratios), strict=True)
        yield [label, *upper]
        if any(lower):
            yield ["", *lower]


def _lacks_error(column: ModelColumn, terms: list[str]) -> bool:
    """Whether a model with standard errors has none for one of the coefficients shown."""
    shown = (
        column.by_term[term]
        for term in {*terms}.difference(column.auxiliary) & column.by_term.keys()
    )
    return bool(column.errors) and any(
        np.isnan(row.get("std_error", 0)) and not np.isnan(row["estimate"]) for row in shown
    )


def _smooths(columns: list[ModelColumn], labels: Renames) -> Iterator[list[str]]:
    """A row for each smooth term, with its effective degrees of freedom."""
    for name in dict.fromkeys(name for column in columns for name in column.edf):
        cells = (fixed(each.edf[name], 2) if name in each.edf else "" for each in columns)
        yield [joined(labels(name), ", edf"), *cells]


def _statistics(
    columns: list[ModelColumn], wanted: Sequence[str] | None, include_r2: bool
) -> Iterator[list[str]]:
    """The rows that were asked for, or else each model's usual ones."""
    declared = [{each.name: each for each in column.statistics} for column in columns]
    known: dict[str, Statistic] = {}
    for each in chain(SHARED, *(column.statistics for column in columns)):
        known.setdefault(each.name, each)
    for name in known if wanted is None else _names(wanted):
        statistic = known.get(name, Statistic(name, show=_shown))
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


def _information(columns: list[ModelColumn], info: Mapping[str, Any]) -> Iterator[list[str]]:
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
        return _shown(function(result))
    except AttributeError:
        return ""


def _shown(value: Any, true: str = "True", false: str = "False") -> str:
    if pd.api.types.is_bool(value):
        return true if value else false
    if not pd.api.types.is_number(value):
        return "" if value is None else str(value)
    return integer(value) if float(value).is_integer() else significant(value)


def _covariance(column: ModelColumn, labels: Renames) -> str:
    by = joined(*map(labels, column.clusters), by=", ")
    return joined(column.errors, " (", by, ")") if by else column.errors
