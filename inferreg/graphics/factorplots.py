"""A response's means in the cells of two factors."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from inferreg.arguments import Canvas, Picture
from inferreg.data.source import Source
from inferreg.errors import InferregError, check_choice
from inferreg.report import canvas


def interaction_plot(
    x: ArrayLike,
    trace: ArrayLike,
    response: ArrayLike,
    func: str | Callable[..., Any] = "mean",
    ax: Canvas = None,
    plottype: str = "b",
    xlabel: str | None = None,
    ylabel: str | None = None,
    colors: Sequence[Any] | None = None,
    markers: Sequence[Any] | None = None,
    linestyles: Sequence[Any] | None = None,
    legendloc: str | int = "best",
    legendtitle: str | None = None,
    **kwargs: Any,
) -> Picture:
    """The response's mean at each level of one factor, with a line for each level of another.

    Parameters
    ----------
    x, trace, response
        The factor across the plot, the one that picks the line, and the response. Rows with any
        missing are dropped, and Series are matched by index.
    func
        What to take of each cell, as pandas' ``agg`` reads it.
    ax
        The Matplotlib axes to draw on; by default new ones.
    plottype
        "line", "scatter" or "both", or the first letter.
    xlabel, ylabel, legendtitle, legendloc
        Names in place of those of `x`, `response` and `trace`; and the legend's place.
    colors, markers, linestyles
        One for each line.
    **kwargs
        Options of Matplotlib's ``plot``.

    Returns
    -------
    The figure.
    """
    check_choice("plottype", plottype, ("both", "b", "line", "l", "scatter", "s"))
    given = {"response": response, "x": x, "trace": trace}
    names = {key: getattr(column, "name", None) or key for key, column in given.items()}
    rows = pd.DataFrame(Source(given).columns()).dropna()
    cells = rows.groupby(["x", "trace"], observed=True)["response"].agg(func).unstack()
    cells = cells.sort_index().sort_index(axis=1)
    styles = {"color": colors, "marker": markers, "linestyle": linestyles}
    chosen = {key: each for key, each in styles.items() if each is not None}
    if short := [key for key, each in chosen.items() if len(each) < cells.shape[1]]:
        raise InferregError(f"{short[0]}s needs one for each of the {cells.shape[1]} lines.")

    ax, places = canvas.tight_axes(ax), cells.index
    if places.dtype.kind not in "iufM":
        places = pd.RangeIndex(len(cells))
        ax.set_xticks(places, list(map(canvas.plain, cells.index)))
    hidden = {"l": {"marker": "none"}, "s": {"linestyle": "none"}}.get(plottype[0], {})
    for i, (level, means) in enumerate(cells.items()):
        style = canvas.style(i) | {"marker": canvas.marker(i)}
        style |= {key: each[i] for key, each in chosen.items()} | hidden
        values = means.to_numpy(float, na_value=float("nan"))
        canvas.marks(ax, places, values, kwargs, label=canvas.plain(level), **style)
    ax.margins(0.1)
    up = f"{getattr(func, '__name__', func)} of {ylabel or names['response']}"
    canvas.titled(ax, xlabel or names["x"], up)
    ax.legend(loc=legendloc, title=canvas.plain(legendtitle or names["trace"]))
    return ax.figure
