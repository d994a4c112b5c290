"""Axes, colours, and marks that stay readable and quick for any number of rows."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from inferreg.errors import InferregError
from inferreg.records import Array

# Okabe and Ito's colours, which stay distinct under each kind of colour blindness. Series also
# differ in their line or marker, so that none depends on colour alone.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
SKY = "#56B4E9"
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, "#CC79A7", SKY, "#000000")
DASHES = ("-", "--", "-.", ":")
MARKERS = "osD^v<>"
GREY = "#666666"

_MOST_POINTS = 5_000
_MOST_PANELS = 12
_CONSTANT = re.compile(r"(.*[:_])?Intercept|(.*:)?const")
_CELLS = 110
_SPARSE = 2
"""In a cloud of many points, those in a cell with no more than this are still drawn singly."""


def _pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError(
            'Plots need Matplotlib. Install it with pip install ".[plot]", run in a clone of inferreg.'
        ) from None
    return pyplot


def axes(ax: Any, height: float = 4.2) -> Any:
    """The user's axes, or new ones."""
    return panels(1, 1, 6.4, height)[0, 0] if ax is None else ax


def tight_axes(ax: Any) -> Any:
    """The user's axes, or new ones from `tight_panels`."""
    return tight_panels(None, 1, 1, 6.4, 4.2)[0, 0] if ax is None else ax


def tight_panels(figure: Any, rows: int, columns: int, width: float, height: float) -> Array:
    """`panels` in the user's figure, or in a new one on which a script may call ``tight_layout``."""
    figure = _pyplot().figure(figsize=(width, height)) if figure is None else figure
    if figure.get_layout_engine() is None:
        figure.set_layout_engine("tight")
    return _grid(figure, rows, columns)


def panels(rows: int, columns: int, width: float, height: float) -> Array:
    """A grid of new axes, in a figure of this size in inches."""
    return _grid(_pyplot().figure(figsize=(width, height), layout="constrained"), rows, columns)


def _grid(figure: Any, rows: int, columns: int) -> Array:
    grid = figure.subplots(rows, columns, squeeze=False)
    for ax in grid.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return grid


def panel_for_each(names: Sequence[Any], ax: Any, what: str) -> list[Any]:
    """One axes for each name: the user's for a single one, and otherwise a new grid."""
    if len(names) == 1:
        return [axes(ax)]
    if ax is not None:
        raise InferregError(f"ax= holds one panel. Name one {what}, such as {names[0]!r}.")
    columns = min(len(names), 2 if len(names) == 4 else 3)
    rows = -(-len(names) // columns)
    grid = list(panels(rows, columns, 3.9 * columns, 3.1 * rows).flat)
    for spare in grid[len(names) :]:
        spare.remove()
    return grid[: len(names)]


def one_or_all(drawn: list[Any]) -> Any:
    """What a plot returns: its axes, or an array of them."""
    return drawn[0] if len(drawn) == 1 else np.array(drawn, dtype=object)


def plain(name: object) -> str:
    """A user's name, which Matplotlib is not to read as mathematics or hide from the legend."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def titled(ax: Any, x: object, y: object, title: str = "", outside: bool = False) -> Any:
    """Label the axes, and add a legend, perhaps `outside` them, if any mark has a label."""
    ax.set(xlabel=plain(x), ylabel=plain(y))
    if title:
        ax.set_title(plain(title), fontsize="medium")
    if ax.get_legend_handles_labels()[0]:
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if outside else {}
        ax.legend(frameon=True, framealpha=0.85, edgecolor="none", fontsize="small", **place)
    return ax


def style(i: int) -> dict[str, str]:
    """The colour and dashes of one of several lines."""
    return {"color": COLOURS[i % len(COLOURS)], "linestyle": DASHES[i % len(DASHES)]}


def marker(i: int) -> str:
    """The marker of one of several series."""
    return MARKERS[i % len(MARKERS)]


def dodge(i: int, series: int, room: float, step: float) -> float:
    """How far one of several series is set aside: by a `step` each, unless all need more `room`."""
    return (i - (series - 1) / 2) * min(room / series, step)


def guide(draw: Any, at: float) -> None:
    """A quiet reference line, by `ax.axhline` or `ax.axvline`."""
    draw(at, color=GREY, linewidth=0.8, linestyle=":", zorder=1.5)


def level(alpha: float) -> str:
    """A confidence level, as a percentage."""
    return f"{100 * (1 - alpha):g}%"


def styled(options: Mapping[str, Any] | None, **defaults: Any) -> dict[str, Any]:
    """The user's options for a line or its marks, under their full names, over some defaults."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    return defaults | normalize_kwargs(dict(options or {}), Line2D)


def marks(ax: Any, x: Any, y: Any, options: Mapping[str, Any], **defaults: Any) -> None:
    """Every point, as one of the axes' lines, which the user's `options` and later calls can reach."""
    size = 5 if len(x) <= 300 else 2.5
    usual = {"marker": "o", "linestyle": "none", "color": BLUE, "markersize": size, "alpha": 0.8}
    ax.plot(x, y, **styled(options, **usual | defaults, rasterized=len(x) > _MOST_POINTS))


def cloud(ax: Any, x: Array, y: Array, colour: str = GREY) -> None:
    """Points; or, if there are many, their density in grey, with isolated ones still shown."""
    known = np.isfinite(x) & np.isfinite(y)
    if not known.all():
        x, y = x[known], y[known]
    if len(x) <= _MOST_POINTS:
        size, opacity = (16, 0.7) if len(x) <= 300 else (8, 0.4)
        ax.scatter(
            x,
            y,
            s=size,
            color=colour,
            alpha=opacity if colour == GREY else 0.6 * opacity,
            linewidths=0,
        )
        return
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    (across, x_edges), (up, y_edges) = _binned(x, _CELLS), _binned(y, _CELLS)
    cells = up * _CELLS + across
    counts = np.bincount(cells, minlength=_CELLS**2)
    mesh = ax.pcolormesh(
        x_edges,
        y_edges,
        np.ma.masked_less_equal(counts.reshape(_CELLS, _CELLS), _SPARSE),
        cmap=LinearSegmentedColormap.from_list("density", ["#e0e0e0", "#858585"]),
        norm=LogNorm(_SPARSE, max(counts.max(), 2 * _SPARSE)),
        rasterized=True,
        zorder=0.5,
    )
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()
    alone = (counts <= _SPARSE)[cells]
    ax.scatter(x[alone], y[alone], s=5, color=colour, alpha=0.45, linewidths=0, rasterized=True)


def _binned(values: Array, cells: int) -> tuple[Array, Array]:
    low, high = values.min(), values.max()
    width = (high - low) / cells or 1 / cells
    codes = np.minimum(((values - low) / width).astype(np.intp), cells - 1)
    return codes, low + width * np.arange(cells + 1)


def equal_bins(values: Array, bins: int) -> Array:
    """Each value's bin, among so many of about equal size. Equal values share one."""
    if not len(values):
        return np.zeros(0, np.intp)
    cuts = np.nanquantile(values[:: len(values) // 20_000 | 1], np.arange(1, bins) / bins)
    return np.searchsorted(cuts, values)


def means_by(bins: Array, weights: Array, *columns: Array) -> Array:
    """For the bins that have any weight: a row of those weights, then one of each column's means."""
    sizes = np.bincount(bins, weights)
    sums = [np.bincount(bins, weights * each)[sizes > 0] for each in columns]
    return np.array([sizes[sizes > 0], *(sums / sizes[sizes > 0])])


def trend(ax: Any, x: Array, y: Array) -> None:
    """A local linear smooth, from sums in narrow bins, over all but the sparse ends of x."""
    known = np.isfinite(x) & np.isfinite(y)
    x, y = x[known], y[known]
    if len(x) < 15:
        return
    sample = x[:: len(x) // 5_000 | 1]
    tail = min(4 / len(x), 0.1) if len(x) < 2_000 else 0.002
    low, high = np.quantile(sample, [tail, 1 - tail])
    if high - low <= 1e-12 * abs(high):
        return
    inside = (x >= low) & (x <= high)
    codes, edges = _binned(x[inside], 100)
    counts, sums = np.bincount(codes), np.bincount(codes, y[inside])
    at = np.flatnonzero(counts)
    gaps = at - at[:, None]
    kernel = np.exp(-0.5 * (gaps / max(60 * len(x) ** -0.2, 3)) ** 2)
    (s0, s1, s2), (t0, t1) = (
        [(kernel * gaps**k) @ totals[at] for k in range(size)]
        for totals, size in ((counts, 3), (sums, 2))
    )
    # The small ridge leaves a bin with no neighbours at its own mean.
    s2 = s2 + 1e-3 * s0
    centres = (edges[at] + edges[at + 1]) / 2
    ax.plot(centres, (s2 * t0 - s1 * t1) / (s0 * s2 - s1**2), color=VERMILION, linewidth=1.8)


def name_extremes(ax: Any, x: Array, y: Array, size: Array, labels: Any, most: int = 3) -> None:
    """Label the rows with the largest `size`, unless a label would cover an earlier one."""
    size, (width, height) = np.nan_to_num(size), ax.dataLim.size
    largest = np.argpartition(-size, min(most, len(size) - 1))[:most]
    named: list[int] = []
    for i in largest[np.argsort(-size[largest])]:
        near = (np.abs(x[named] - x[i]) < 0.12 * width) & (np.abs(y[named] - y[i]) < 0.05 * height)
        if size[i] > 0 and not near.any():
            named.append(i)
    name_rows(ax, x, y, labels, named)


def name_rows(
    ax: Any, x: Array, y: Array, labels: Any, rows: Any, options: Mapping[str, Any] | None = None
) -> None:
    """Label the points at some positions."""
    where = {"xytext": (3, 2), "textcoords": "offset points"}
    for i in rows:
        label = ax.annotate(plain(labels[i]), (x[i], y[i]), fontsize="x-small", **where)
        label.set(**options or {})


def without_intercept(names: list[Any]) -> list[Any]:
    """The names of the slopes, or all if there are none."""
    if not names:
        raise InferregError("The model has no coefficient to plot. Add a predictor.")
    return [name for name in names if not _CONSTANT.fullmatch(str(name))] or names


def chosen(name: Any, names: Sequence[Any], aliased: Array) -> list[Any]:
    """The coefficient that was named, or else the first few slopes that are not aliased."""
    if name is not None:
        return [name]
    known = [each for each, out in zip(names, aliased, strict=True) if not out]
    return without_intercept(known)[:_MOST_PANELS]


def log_if_wide(ax: Any, values: Array) -> None:
    """Use a log scale if one bad choice would otherwise flatten all the others."""
    values = values[np.isfinite(values)]
    if len(values) and values.max() > 20 * values.min() > 0:
        ax.set_yscale("log")


def ratio_scale(ax: Any) -> None:
    """Put ratios across the axes on a log scale, with plain numbers as ticks."""
    from matplotlib import ticker

    ax.set_xscale("log")
    low, high = ax.get_xlim()
    if high < 1_000 * low:
        locator = (
            ticker.LogLocator(subs=(1, 2, 5))
            if high > 8 * low
            else ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
        )
        ax.xaxis.set_major_locator(locator)
    ax.xaxis.set(major_formatter="{x:g}", minor_locator=ticker.NullLocator())
