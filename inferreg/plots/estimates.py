"""Plots of coefficients and their uncertainty."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arguments import Canvas, Drawn
from inferreg.diagnostics.fitted import with_errors
from inferreg.errors import InferregError
from inferreg.inference.hypotheses.restrictions import position
from inferreg.report import canvas
from inferreg.results.base import Results
from inferreg.tables.terms import ModelColumn, Renames, Tabulated, chosen_terms, model_columns


def coefficients(
    results: Tabulated,
    names: Sequence[Any] | None = None,
    *,
    alpha: float = 0.05,
    exponentiate: bool = False,
    method: str | None = None,
    rename: Mapping[str, str] | None = None,
    ax: Canvas = None,
) -> Drawn:
    """Each coefficient as a point with its confidence interval, for one model or several.

    One coefficient of several models is drawn as a forest plot, with a row for each model.

    Parameters
    ----------
    results
        A result, a list of them, or a dict of them by name.
    names
        The coefficients or factors to show. By default, the slopes that no penalty removed.
    exponentiate
        Show odds or rate ratios. Ratios are drawn on a log scale.
    alpha, method
        One less the level of the intervals, and how they are found, as in `conf_int`.
    rename
        Labels for terms, factors and levels, as in `summary_col`.
    ax
        The Matplotlib axes to draw on; by default new ones.

    Returns
    -------
    The axes drawn on.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("child ~ parent", ir.datasets.load("galton")).fit()
    >>> ir.plots.coefficients(res).get_xlabel()
    'Coefficient, with its 95% interval'
    """
    columns = model_columns(results, "plots.coefficients", alpha, exponentiate, method)
    ratios = columns[0].ratios
    if any(each.ratios != ratios for each in columns):
        raise InferregError(
            "Only some of these are ratios, so they share no axis. Plot them apart."
        )
    # Auxiliary parameters are no ratios, and are in other units than the coefficients.
    tidies = (
        each.estimates.set_index("term").drop(
            index=list(each.auxiliary) if ratios or names is None else [], errors="ignore"
        )
        for each in columns
    )
    series = list(zip(legend_labels(results, columns), tidies, strict=True))
    every = list(dict.fromkeys(name for _, tidy in series for name in tidy.index))
    if names is None:
        used = {
            name for _, tidy in series for name in tidy.index[(tidy["estimate"] - ratios).abs() > 0]
        }
        shown = canvas.without_intercept([name for name in every if name in used] or every)
    else:
        shown = chosen_terms(columns, [names] if isinstance(names, str) else names, every)
    labels, title = Renames(rename), ""
    ticks = [labels(str(name)) if rename else name for name in shown]
    if len(shown) == 1 and columns[-1].number:
        having = [(label, tidy.loc[shown]) for label, tidy in series if shown[0] in tidy.index]
        title, ticks = str(ticks[0]), [label for label, _ in having]
        series = [("", pd.concat([row for _, row in having], ignore_index=True))]
        shown = list(range(len(having)))
    ax = canvas.axes(ax, min(1.4 + len(shown) * (0.18 + 0.1 * len(series)), 30))
    for i, (label, tidy) in enumerate(series):
        tidy, colour = tidy.reindex(shown), canvas.style(i)["color"]
        rows = np.arange(len(shown)) + canvas.dodge(i, len(series), 0.7, 0.2)
        if "conf_low" in tidy:
            ax.hlines(rows, tidy["conf_low"], tidy["conf_high"], color=colour)
        label = canvas.plain(label) if len(series) > 1 else ""
        marker = canvas.marker(i)
        ax.plot(tidy["estimate"], rows, marker, color=colour, markersize=5, label=label)
    canvas.guide(ax.axvline, int(ratios))
    if ratios:
        canvas.ratio_scale(ax)
    ax.set_yticks(range(len(shown)), map(canvas.plain, ticks))
    ax.set_ylim(len(shown) - 0.5, -0.5)
    measure = " or ".join(dict.fromkeys(each.measure or "coefficient" for each in columns))
    intervals = any("conf_low" in tidy for _, tidy in series)
    return canvas.titled(
        ax,
        (measure if "/" in measure else measure.capitalize())
        + f", with its {canvas.level(alpha)} interval" * intervals,
        "",
        title,
        outside=True,
    )


def legend_labels(results: Any, columns: Sequence[ModelColumn]) -> list[str]:
    """What a legend calls each column: by its key if the results are a dict, or else by number."""
    keys, labels = list(results) if isinstance(results, Mapping) else None, []
    for each in columns:
        numbered = f"({each.number + 1}) {each.model_name}" * (columns[-1].number > 0)
        labels.append(f"{keys[each.number] if keys else numbered} {each.part}".strip())
    return labels


def distribution(
    result: Results, name: Hashable = None, *, alpha: float = 0.05, ax: Canvas = None
) -> Drawn:
    """The density of `res.distribution(name)`, with the confidence interval shaded.

    Parameters
    ----------
    result
        A fitted model.
    name
        The coefficient. By default, a panel for each of the first twelve slopes.
    alpha
        One less the level of the intervals.
    ax
        The Matplotlib axes to draw on; by default new ones.

    Returns
    -------
    The axes drawn on, or an array of them if there are several panels.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("child ~ parent", ir.datasets.load("galton")).fit()
    >>> ir.plots.distribution(res, "parent").get_xlabel()
    'Coefficient of parent'
    """
    known = with_errors(result, "plots.distribution").coefficients
    names = canvas.chosen(name, result.names, result.fit.aliased)
    laws = [known.distribution(each) for each in names]
    intervals, drawn = known.estimates.conf_int(alpha), canvas.panel_for_each(names, ax, "term")
    for each, law, panel in zip(names, laws, drawn, strict=True):
        j, tail = position(each, known.names), min(0.001, alpha / 4)
        whole = np.linspace(law.ppf(tail), law.isf(tail), 301)
        inner = np.linspace(intervals[j, 0], intervals[j, 1], 201)
        panel.plot(whole, law.pdf(whole), color=canvas.BLUE)
        label = f"{canvas.level(alpha)} interval"
        panel.fill_between(inner, law.pdf(inner), color=canvas.BLUE, alpha=0.2, lw=0, label=label)
        if whole[0] < 0 < whole[-1]:
            canvas.guide(panel.axvline, 0)
        panel.set_ylim(bottom=0)
        canvas.titled(panel, f"Coefficient of {known.names[j]}", "Density")
    return canvas.one_or_all(drawn)


def ellipse(
    result: Results, a: Hashable, b: Hashable, alpha: float = 0.05, *, ax: Canvas = None
) -> Drawn:
    """The joint confidence region of two coefficients, and the box of their separate intervals.

    Parameters
    ----------
    result
        A fitted model.
    a, b
        The two coefficients.
    alpha
        One less the level of the region.
    ax
        The Matplotlib axes to draw on; by default new ones.

    Returns
    -------
    The axes drawn on.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("child ~ parent", ir.datasets.load("galton")).fit()
    >>> ir.plots.ellipse(res, "Intercept", "parent").get_ylabel()
    'Coefficient of parent'
    """
    known = with_errors(result, "plots.ellipse").coefficients
    curve, chosen = known.ellipse(a, b, alpha, 200), known.chosen([a, b])
    (left, right), (bottom, top) = known.estimates.conf_int(alpha)[chosen]
    ax, level = canvas.axes(ax), canvas.level(alpha)
    ax.fill(*curve.T, color=canvas.BLUE, alpha=0.15, linewidth=0)
    ax.plot(*curve.T, color=canvas.BLUE, label=f"{level} joint region")
    box = [left, right, right, left, left], [bottom, bottom, top, top, bottom]
    ax.plot(*box, linewidth=1, label=f"{level} intervals", **canvas.style(1))
    ax.plot(*known.estimates.effect[chosen], "o", color="black", markersize=4, label="Estimate")
    across, up = (f"Coefficient of {known.names[j]}" for j in chosen)
    return canvas.titled(ax, across, up)
