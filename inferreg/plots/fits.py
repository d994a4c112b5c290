"""The plot of what models predict, against one predictor."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from inferreg.arguments import Canvas, Drawn
from inferreg.data.block import as_proportions
from inferreg.diagnostics.fitted import check_result, with_errors
from inferreg.errors import FitError, InferregError, listing
from inferreg.formula.values import as_labels
from inferreg.inference.hypotheses.restrictions import position
from inferreg.plots.predictors import PlotAxis, new_rows, predictors, typical_value
from inferreg.records import Array
from inferreg.report import canvas
from inferreg.results.base import Results

_BINS = 20
_FEW_VALUES, _MOST_GROUPS = 5, 28

_DRAWN: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
"""What each curve shows, by which it is told from a fit that is later drawn on the same axes."""


class _Group(NamedTuple):
    """A value of `by`, as a setting and as a label, and which `rows` have it, if any are known to."""

    setting: dict[Any, Any]
    label: str = ""
    rows: Array | None = None


@dataclass(eq=False)
class _Curve:
    """One outcome of one fit in one group, at each value of the axis, and how it is drawn."""

    result: Any
    name: str
    outcome: str
    group: _Group
    values: Array
    limits: Callable[[], Any] | None
    style: dict[str, str] = field(default_factory=dict)
    shift: float = 0.0


def fit(
    result: Results | Sequence[Results] | Mapping[Any, Results],
    x: str | int | None = None,
    *,
    by: str | None = None,
    at: Mapping[Any, Any] | None = None,
    alpha: float = 0.05,
    bands: bool | None = None,
    obs: bool = True,
    ax: Canvas = None,
) -> Drawn:
    """The data and the fitted curve against one predictor, with its bands.

    Other predictors are held at their median or commonest value. The points of a single linear
    model are then moved to those values too, so that they show the residuals about the curve. A
    binary response is shown as means in bins. A quantile process has a curve for each quantile,
    and a multinomial fit one for each class.

    Parameters
    ----------
    result
        A result; or, to compare fits of one response, a list of them or a dict by name.
    x
        A column of the data. By default, the first numeric predictor.
    by
        A predictor that gets a curve for each level, or for each of its quartiles.
    at
        Values at which to hold other columns. For `by`, a list of the values to draw.
    alpha, bands
        One less the level of the bands, and whether to draw them: by default, for a single fit.
    obs
        Whether to add the band for new observations to a single curve, if the model has one.
    ax
        The axes to draw on. A fit that is already there is kept, and both are named.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import inferreg as ir
    >>> ax = ir.plots.fit(ir.ols("child ~ parent", ir.datasets.load("galton")).fit())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['Fit', '95% confidence band', '95% prediction band']
    """
    named, at = _named(result), dict(at or {})
    own = [predictors(each) for _, each in named]
    columns = {name: column for each in (*own, *reversed(own)) for name, column in each.items()}
    x = _varied(columns, x, by, at, named[0][1].schema.formula is None)
    axis = PlotAxis.of(x, columns[x], [each for _, each in named])
    groups = [_Group({})] if by is None else list(_groups(by, columns[by], at.pop(by, None)))
    held = {
        name: typical_value(values) for name, values in columns.items() if name not in (x, by)
    } | at
    curves = [
        curve
        for name, each in named
        for group in groups
        for curve in _curves(each, name, group, {**held, **group.setting, x: list(axis.values)})
    ]

    ax = canvas.axes(ax)
    earlier = [line for line in ax.lines if line in _DRAWN]
    for line in earlier:
        line.set_label(_DRAWN[line] if line.get_label() == "Fit" else line.get_label())
    _style(curves, groups, len(earlier), axis)
    alone = len(named) == 1 and not earlier
    shown = next(each for (_, each), its in zip(named, own, strict=True) if x in its)
    observed = axis.places(columns[x])
    if earlier:
        up = ax.get_ylabel()
    else:
        up = _data(ax, shown, axis, observed, curves if alone else [], bool(held))
    for curve in curves:
        span = _span(axis, observed, curve.group.rows if len(named) == 1 else None)
        line = _line(ax, axis, curve, span, joined=len(groups) > 1)
        parts = curve.name * (not alone), curve.group.label, curve.outcome
        line.set_label(canvas.plain(", ".join(filter(None, parts)) or "Fit"))
        _DRAWN[line] = canvas.plain(curve.name)
        if len(named) == 1 if bands is None else bands:
            _bands(ax, axis, curve, span, alpha, obs, only=alone and len(curves) == 1)
    if not axis.numeric:
        ax.set_xticks(axis.across, map(canvas.plain, axis.values))
    return canvas.titled(ax, x, up, _held_text(held), outside=len(curves) > 6)


def _named(given: Any) -> list[tuple[str, Any]]:
    """The results, each with its own name or else with what tells it from the others."""
    keys = list(given) if isinstance(given, Mapping) else None
    results = list(given.values()) if keys is not None else given
    results = list(results) if isinstance(results, list | tuple) else [results]
    for each in results:
        check_result(each, "plots.fit")
    if len(responses := dict.fromkeys(each.schema.endog_name for each in results)) != 1:
        raise InferregError(
            f"plots.fit needs fits of one response, not {listing(responses) or 'none'}."
        )
    if keys:
        return list(zip(map(str, keys), results, strict=True))
    models = [" ".join([each.model_name, *_part(each)]) for each in results]
    formulas = [each.schema.formula or "" for each in results]
    whole = [": ".join(filter(None, pair)) for pair in zip(models, formulas, strict=True)]
    numbered = [f"({j}) {name}" for j, name in enumerate(whole, 1)]
    choices = (models, formulas, whole, numbered) if len(results) > 1 else (whole,)
    return list(zip(next(c for c in choices if len(set(c) - {""}) == len(c)), results, strict=True))


def _part(result: Any) -> list[str]:
    """What sets a fit of one column apart from others of its model, such as its quantile."""
    if result._outcomes is not None:
        return []
    first, *others = result._table_columns(0.05)
    return [f"({first.part})"] if first.part and not others else []


def _varied(columns: dict[Any, pd.Series], x: Any, by: Any, at: Any, matrix: bool) -> Any:
    """The predictor to vary, once all that were named are known to be predictors."""
    if not (free := [name for name in columns if name != by]):
        raise FitError("The model has no predictor to plot the fit against.")
    if x is None:
        x = next((name for name in free if columns[name].dtype.kind == "f"), free[0])
    x = list(columns)[position(x, list(columns))] if matrix else x
    for name in (x, *at, *[by] * (by is not None)):
        if not isinstance(name, Hashable) or name not in columns:
            raise InferregError(
                f"{name!r} is not a predictor. The columns are {listing(columns, 10)}."
            )
    if x == by:
        raise InferregError(f"x and by are both {x!r}. Name another predictor for one of them.")
    return x


def _groups(by: Any, column: pd.Series, values: Any) -> Iterator[_Group]:
    discrete = column.dtype.kind != "f" or column.nunique() <= _FEW_VALUES
    if values is None and discrete:
        values = as_labels(column).present(None).levels
    elif values is None:
        values = column.quantile([0.25, 0.5, 0.75], interpolation="lower").unique()
    values = list(values) if pd.api.types.is_list_like(values) else [values]
    if not 0 < len(values) <= _MOST_GROUPS:
        raise InferregError(
            f"There would be {len(values):,} curves. Choose some: at={{{by!r}: [...]}}."
        )
    for value in values:
        rows = np.flatnonzero(column.isin([value])) if discrete else None
        yield _Group({by: value}, _setting(by, value), rows)


def _curves(result: Any, name: str, group: _Group, settings: dict[Any, Any]) -> Iterator[_Curve]:
    new, options = new_rows(result, settings)
    predicted = np.asarray(result.predict(new, **options))
    if predicted.ndim == 1:

        def limits() -> Any:
            return with_errors(result, "A band").get_prediction(new, **options)

        yield _Curve(result, name, "", group, predicted, limits)
        return
    for outcome, values in zip(result._outcomes, predicted.T, strict=True):
        label = _setting(result.schema.endog_name, outcome) if group.label else str(outcome)
        label = label if result.fit.response.several else f"q = {outcome:g}"
        yield _Curve(result, name, label, group, values, None)


def _style(curves: list[_Curve], groups: list[_Group], taken: int, axis: PlotAxis) -> None:
    """If there are several groups of several curves, colour tells the groups and dashes the rest."""
    kinds = list(dict.fromkeys((curve.name, curve.outcome) for curve in curves))
    for i, curve in enumerate(curves):
        curve.style = canvas.style(taken + i)
        if len(groups) > 1 and len(kinds) > 1:
            group = [each.label for each in groups].index(curve.group.label)
            dashes = canvas.style(kinds.index((curve.name, curve.outcome)))["linestyle"]
            curve.style = canvas.style(group) | {"linestyle": dashes}
        if not axis.numeric:
            curve.style["marker"] = canvas.marker(taken + i)
            curve.shift = canvas.dodge(i, len(curves), 0.5, 0.5)


def _span(axis: PlotAxis, observed: Array, rows: Array | None) -> slice:
    """The part of the axis over which a group has data."""
    if rows is None or not len(rows) or not axis.numeric:
        return slice(None)
    low, high = np.searchsorted(axis.across, [observed[rows].min(), observed[rows].max()])
    return slice(max(low - 1, 0), high + 1)


def _line(ax: Any, axis: PlotAxis, curve: _Curve, span: slice, joined: bool) -> Any:
    style = curve.style | {"drawstyle": axis.drawstyle}
    if not (axis.numeric or joined):
        style["linestyle"] = ""
    return ax.plot(axis.across[span] + curve.shift, curve.values[span], zorder=3, **style)[0]


def _bands(
    ax: Any, axis: PlotAxis, curve: _Curve, span: slice, alpha: float, obs: bool, only: bool
) -> None:
    """A curve's confidence band. If it is the `only` one, that is named, and may have a second."""
    if curve.limits is None:
        return
    # A penalised fit has no band, and nor have absorbed effects under a robust covariance.
    with suppress(FitError):
        prediction = curve.limits()
        if np.isnan(limits := prediction.conf_int(alpha=alpha)[span].T).all():
            return
        across, level, colour = axis.across[span], canvas.level(alpha), curve.style["color"]
        label = f"{level} confidence {'band' if axis.numeric else 'interval'}" * only
        if not axis.numeric:
            ax.vlines(across + curve.shift, *limits, color=colour, label=label, zorder=3)
            return
        shade = {"alpha": 0.25 if only else 0.15, "step": "mid" if axis.stepped else None}
        ax.fill_between(across, *limits, color=colour, linewidth=0, label=label, **shade)
        if obs and only and prediction.noise is not None and not curve.result.schema.weighted:
            style = {"color": colour, "linestyle": "--", "drawstyle": axis.drawstyle}
            lower, upper = prediction.conf_int(obs=True, alpha=alpha)[span].T
            ax.plot(across, lower, linewidth=1.1, label=f"{level} prediction band", **style)
            ax.plot(across, upper, linewidth=1.1, **style)


def _data(ax: Any, result: Any, axis: PlotAxis, x: Array, curves: list[_Curve], held: bool) -> str:
    """Draw the observations, with any of these curves that is theirs, and give the axis' label."""
    name, response = result.schema.endog_name, result.fit.response
    if response.several:
        return f"Probability of {name}"
    if response.scale_name:
        return f"{response.scale_name} of {name}"
    own = [
        curve
        for curve in curves
        if not curve.outcome and (curve.group.rows is not None or not curve.group.setting)
    ]
    adjusted = bool(own) and held and (response.additive or response.categorical)
    block = as_proportions(result.design.rows.collect("plots.fit"))
    y = np.asarray(result._as_fitted.resid) if adjusted else block.y
    for curve in [*own] if own else (None,):
        rows: Array | slice = slice(None)
        colour, shift = canvas.GREY, curve.shift if curve else 0.0
        if curve and curve.group.rows is not None:
            rows, colour = curve.group.rows, curve.style["color"]
        across, up = x[rows], y[rows]
        if curve and adjusted:
            up = up + np.interp(across, axis.across, curve.values)
        if response.categorical:
            across, up = _binned(across, up, block.row_weights[rows], axis.numeric)
            label = "Data, in bins" * (colour == canvas.GREY)
            ax.plot(across + shift, up.clip(0, 1), "s", color=colour, markersize=4, label=label)
            continue
        if not axis.numeric:
            width = 0.2 / max(len(own), 1)
            across = across + shift + np.random.default_rng(0).uniform(-width, width, len(across))
        canvas.cloud(ax, across, up, colour)
    return f"Probability of {name}" if response.categorical else name + ", adjusted" * adjusted


def _binned(x: Array, y: Array, weights: Array, numeric: bool) -> Array:
    """The means of x and y at each level, or in bins of about equal size."""
    bins = canvas.equal_bins(x, min(_BINS, len(x) // 15 + 2)) if numeric else x.astype(np.intp)
    return canvas.means_by(bins, weights, x, y)[1:]


def _setting(name: Any, value: Any) -> str:
    return f"{name} = {f'{value:.4g}' if isinstance(value, float) else value}"


def _held_text(held: dict[Any, Any]) -> str:
    if len(held) > 3:
        return "Other predictors at typical values"
    return f"At {', '.join(starmap(_setting, held.items()))}" if held else ""
