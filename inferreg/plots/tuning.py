"""Plots for choosing among models."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from inferreg.arguments import Canvas, Drawn
from inferreg.report import canvas
from inferreg.selection.bias_variance import BiasVariance


@runtime_checkable
class Choice(Protocol):
    """The outcome of a choice among models."""

    def _draw_losses(self, ax: Any) -> Any: ...


def cv(source: Choice, *, ax: Canvas = None) -> Drawn:
    """The out-of-sample loss of each choice, with one standard error either side, and the best.

    Parameters
    ----------
    source
        A penalised result that chose its own λ, or its `cv`; or what `select_degree` or
        `cross_validate` gave.
    ax
        The Matplotlib axes to draw on; by default new ones.

    Returns
    -------
    The axes drawn on.

    Examples
    --------
    >>> import inferreg as ir
    >>> found = ir.select_degree("child ~ parent", ir.datasets.load("galton"), max_degree=4)
    >>> ir.plots.cv(found).get_xlabel()
    'Degree'
    """
    if not isinstance(source, Choice):
        raise TypeError(
            "plots.cv takes a cross-validated penalised fit, or the result of select_degree or "
            "cross_validate."
        )
    return source._draw_losses(ax)


def bias_variance(decomposition: BiasVariance, *, ax: Canvas = None) -> Drawn:
    """Squared bias, variance, noise and their sum, for each procedure that was simulated.

    Procedures labelled by numbers, such as degrees, are joined by lines; others are stacked bars.

    Parameters
    ----------
    decomposition
        What `inferreg.bias_variance` gave.
    ax
        The Matplotlib axes to draw on; by default new ones.

    Returns
    -------
    The axes drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> import inferreg as ir
    >>> fits = {k: lambda d, k=k: ir.ols(f"y ~ poly(x, {k})", d).fit() for k in (1, 3, 5)}
    >>> data = {"x": np.linspace(0, 6, 30)}
    >>> found = ir.bias_variance(fits, lambda d: np.sin(d["x"]), data, sigma=0.3, reps=20)
    >>> ir.plots.bias_variance(found).get_ylabel()
    'Expected squared error'
    """
    if not isinstance(decomposition, BiasVariance):
        raise TypeError("plots.bias_variance takes the result of ir.bias_variance(...).")
    ax, table = canvas.axes(ax), decomposition.table
    parts = {"bias2": "Bias²", "variance": "Variance", "noise": "Noise"}
    if len(table) > 1 and pd.api.types.is_numeric_dtype(table.index):
        table = table.sort_index()
        for i, (column, label) in enumerate(parts.items()):
            marker = canvas.marker(i + 1)
            ax.plot(table[column], marker=marker, markersize=4, label=label, **canvas.style(i))
        ax.plot(table["mse"], "o-", color="black", markersize=4, linewidth=2, label="Total")
        if table.index[-1] > 100 * table.index[0] > 0:
            ax.set_xscale("log")
        elif table.index.dtype.kind in "iu":
            ax.xaxis.get_major_locator().set_params(integer=True)
        canvas.log_if_wide(ax, table["mse"].to_numpy())
    else:
        places, bottom = np.arange(len(table)), np.zeros(len(table))
        for (column, label), colour, hatch in zip(
            parts.items(), canvas.COLOURS, ("", "//", ".."), strict=False
        ):
            ax.bar(
                places,
                table[column],
                0.6,
                bottom,
                color=colour,
                hatch=hatch,
                edgecolor="white",
                label=label,
            )
            bottom = bottom + table[column].to_numpy()
        ax.set_xticks(places, map(canvas.plain, table.index))
        ax.set_xlim(-0.8, len(table) + 0.2)
    return canvas.titled(ax, table.index.name or "Procedure", "Expected squared error")
