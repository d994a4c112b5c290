"""The plot of an event study."""

from typing import Any

import numpy as np
import pandas as pd

from inferreg.arguments import Canvas, Drawn
from inferreg.data.schema import Schema
from inferreg.errors import InferregError, listing
from inferreg.formula.indicators import spelt, subject
from inferreg.plots.estimates import legend_labels
from inferreg.report import canvas
from inferreg.tables.terms import ModelColumn, Tabulated, model_columns


def event_study(
    results: Tabulated, term: str | None = None, *, alpha: float = 0.05, ax: Canvas = None
) -> Drawn:
    """The coefficients of ``i(period, ...)`` against the period, with the reference at zero.

    Parameters
    ----------
    results
        A result, a list of them, or a dict of them by name.
    term
        Which, if there are several: the period's name, or ``"period:x"``. By default, the first.
    alpha
        One less the level of the intervals.
    ax
        The axes to draw on.

    Returns
    -------
    The axes. A hollow point marks the reference, and a dotted line the end of its period.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"y": [1, 2, 2, 1, 5, 6, 7, 9], "period": [-2, -2, -1, -1, 0, 0, 1, 1]}
    >>> ir.plots.event_study(ir.ols("y ~ i(period, ref=-1)", data).fit()).get_xlabel()
    'period'
    """
    columns = model_columns(results, "plots.event_study", alpha)
    names, paths = zip(*(_path(column, term) for column in columns), strict=True)
    periods = pd.Index(list(dict.fromkeys(period for path in paths for period in path.index)))
    numeric = periods.dtype.kind in "iuf"
    places = pd.Series(periods if numeric else range(len(periods)), periods, dtype=float)
    spacing = np.diff(np.sort(places)).min() if len(places) > 1 else 1.0
    ax, bare = canvas.axes(ax), list[tuple[float, float]]()
    for k, (path, label) in enumerate(zip(paths, legend_labels(results, columns), strict=True)):
        shift = spacing * canvas.dodge(k, len(paths), 0.6, 0.15)
        x, own = places[path.index].to_numpy() + shift, ~path["reference"].to_numpy()
        colour = canvas.style(k)["color"]
        points = {"marker": canvas.marker(k), "color": colour, "ls": "", "ms": 5}
        if "conf_low" in path:
            ax.vlines(x[own], path["conf_low"][own], path["conf_high"][own], color=colour)
        ax.plot(
            x[own], path["estimate"][own], label=canvas.plain(label) * (len(paths) > 1), **points
        )
        ax.plot(x[~own], path["estimate"][~own], mfc="white", zorder=3, **points)
        if "conf_low" in path:
            bare += zip(
                *(each[own & path["conf_low"].isna()] for each in (x, path["estimate"])),
                strict=True,
            )
    if any(path["reference"].any() for path in paths):
        ax.plot([], [], "o", color=canvas.GREY, mfc="white", ms=5, label="Reference")
    if bare:
        ax.plot(*zip(*bare, strict=True), "x", color=canvas.GREY, ms=10, label="No standard error")
    canvas.guide(ax.axhline, 0)
    for period in paths[0].index[paths[0]["reference"]][-1:]:
        ax.axvline(places[period] + spacing / 2, color=canvas.GREY, linestyle=":", linewidth=1)
    if not numeric or len(places) <= 16:
        texts = [spelt(each) for each in periods]
        slant = {"rotation": 45, "ha": "right"} if sum(map(len, texts)) > 60 else {}
        every = slice(None, None, len(places) // 25 + 1)
        ax.set_xticks(places.to_numpy()[every], [*map(canvas.plain, texts[every])], **slant)
    elif (places % 1 == 0).all():
        ax.xaxis.get_major_locator().set_params(integer=True)
    effect = f"Effect on {columns[0].schema.endog_name}"
    if "conf_low" in paths[0]:
        effect += f", with its {canvas.level(alpha)} interval"
    return canvas.titled(ax, names[0], effect, outside=True)


def _path(column: ModelColumn, term: str | None) -> tuple[str, pd.DataFrame]:
    """The period's name, and a row of estimates for each period, where a reference has zero."""
    found = _studies(column.schema)
    wanted = [key for key in found if term in (None, key, key.partition(":")[0])]
    if not wanted:
        raise InferregError(
            f"plots.event_study needs a term such as i(period, treated, ref=-1). "
            f"{f'The model has {listing(found)}, and not {term!r}.' if found else 'Add one.'}"
        )
    name, levels, positions = found[term if term in found else wanted[0]]
    estimates = column.estimates.iloc[np.maximum(positions, 0)].set_axis(pd.Index(levels))
    path = estimates.assign(reference=positions < 0)
    path.loc[path["reference"], "estimate"] = 0.0
    if path.index.dtype.kind in "iuf" and path["reference"].sum() > 1:
        # A far-off reference, such as −1000, is a code for units that are never treated.
        own = path.index[~path["reference"]]
        path = path[np.abs(path.index - np.median(own)) <= 2 * np.ptp(own) + 2]
    return name, path


def _studies(schema: Schema) -> dict[str, tuple[str, tuple[Any, ...], Any]]:
    """For each term with one column for a period: that one's name, levels and columns, or −1."""
    found = {}
    for piece in () if schema.is_matrix else schema.coding.pieces:
        variables = [schema.variables[j] for j in piece.variables]
        for variable, contrast in zip(variables, piece.contrasts, strict=True):
            name = subject(variable.code)
            if (
                name
                and contrast
                and contrast.positions is not None
                and 0 < contrast.width == piece.width
            ):
                key = ":".join([name, *(each.code for each in variables if each is not variable)])
                columns = np.where(contrast.positions < 0, -1, piece.start + contrast.positions)
                found[key] = name, variable.levels or (), columns
    return found
