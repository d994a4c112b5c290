"""Plots of adjusted means."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.arguments import Canvas, Drawn
from inferreg.diagnostics.fitted import with_errors
from inferreg.errors import InferregError
from inferreg.inference.margins.labelled import equations, shown
from inferreg.inference.margins.means import Means
from inferreg.report import canvas
from inferreg.results.base import Results

_FEWEST_ON_A_CURVE = 9
_DEFAULTS = "data", "response"


def means(
    result: Means | Results,
    variables: str | Sequence[str] | Mapping[str, ArrayLike] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, ArrayLike] | None = None,
    over: str = "data",
    scale: str = "response",
    alpha: float = 0.05,
    ax: Canvas = None,
) -> Drawn:
    """Adjusted means with their intervals, against the first variable.

    Each value of any other variable, group or outcome has its own series. A number with many
    values gives curves with bands.

    Parameters
    ----------
    result
        What a result's `means` gave; or the result itself.
    variables, by, at, over, scale
        With a result, the arguments of its `means`.
    alpha, ax
        One less the intervals' level, and the axes to draw on.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("child ~ parent", ir.datasets.load("galton")).fit()
    >>> ir.plots.means(res.means({"parent": [64, 68, 72]})).get_ylabel()
    'Mean of child, with its 95% interval'
    """
    if not isinstance(result, Results | Means):
        raise InferregError(
            "plots.means takes a result or its means. For contrasts, use plots.coefficients."
        )
    if isinstance(result, Results):
        result = with_errors(result, "plots.means").means(
            variables, by=by, at=at, over=over, scale=scale
        )
    elif any(each is not None for each in (variables, by, at)) or (over, scale) != _DEFAULTS:
        raise InferregError("These means are already found. Give their options to res.means.")
    assert isinstance(result, Means)
    labels, limits = result.labels, result.conf_int(alpha)
    if labels.columns.empty:
        raise InferregError("There is one mean, and nothing to plot it against. Name a variable.")
    along = labels.columns[-result.compared]
    x, others = labels[along], labels.drop(columns=along).astype(object)
    positions, ticks = pd.factorize(x)
    numeric = x.dtype.kind in "iuf" and along not in result.factors and len(ticks) > 1
    curve = numeric and len(ticks) >= _FEWEST_ON_A_CURVE
    places = ticks.to_numpy(float) if numeric else np.arange(len(ticks))
    gap = np.ptp(places) / max(len(places) - 1, 1) or 1
    names = [equations(others, row) for row in others.to_numpy()]
    (codes, series), ax = pd.factorize(pd.Series(names)), canvas.axes(ax)
    for i, name in enumerate(series):
        rows, style, label = np.flatnonzero(codes == i), canvas.style(i), canvas.plain(name)
        rows = rows[np.argsort(places[positions[rows]])]
        if curve:
            ax.plot(x.iloc[rows], result.effect[rows], label=label, **style)
            ax.fill_between(x.iloc[rows], *limits[rows].T, color=style["color"], alpha=0.15, lw=0)
            continue
        at = places[positions[rows]] + gap * canvas.dodge(i, len(series), 0.5, 0.1)
        ax.vlines(at, *limits[rows].T, color=style["color"])
        marker, width = canvas.marker(i), 0.8 * (len(series) > 1)
        ax.plot(at, result.effect[rows], marker=marker, lw=width, label=label, **style)
    if not curve and np.diff(np.sort(places)).min(initial=gap) > gap / 3:
        texts = [canvas.plain(shown(each)) for each in ticks]
        ax.set_xticks(places, texts, rotation=90 * (len(" ".join(texts)) > 55))
    if not curve:
        ax.set_xlim(places.min() - gap / 2, places.max() + gap / 2)
    what = "Mean" if result.outcomes is None else "Probability"
    what = what if result.scale == "response" else "Linear predictor"
    up = f"{what} of {result.response_name}, with its {canvas.level(alpha)} interval"
    return canvas.titled(ax, along, up, outside=len(series) > 3)
