"""Plots against the strength of the penalty."""

import numpy as np

from inferreg.arguments import Canvas, Drawn
from inferreg.errors import FitError, check_choice
from inferreg.models.penalised.model import ElasticNet
from inferreg.models.penalised.path import ShrinkagePath
from inferreg.models.penalised.results import PenalisedResults
from inferreg.report import canvas

_MOST_NAMED = 10
_AXES = {"lam": "λ", "shrinkage": "Shrinkage factor s", "df": "Degrees of freedom"}


def path(
    source: ElasticNet | ShrinkagePath | PenalisedResults,
    x: str = "lam",
    *,
    standardize: bool = True,
    ax: Canvas = None,
) -> Drawn:
    """The penalised coefficients along a path. The ten that grow largest are named.

    Parameters
    ----------
    source
        A ridge, lasso or elastic-net model, its `path()`, or a result, whose own λ is marked.
    x
        "lam" for λ on a log scale, "shrinkage" (or "s") for the shrinkage factor, or "df".
    standardize
        Show each coefficient per standard deviation of its column, if the model penalised it so.
        False shows them in the data's units.
    ax
        The Matplotlib axes to draw on; by default new ones.

    Returns
    -------
    The axes drawn on.

    Examples
    --------
    >>> import inferreg as ir
    >>> model = ir.lasso("foodexp ~ income", ir.datasets.load("engel"))
    >>> ir.plots.path(model, x="shrinkage").get_xlabel()
    'Shrinkage factor s'
    """
    x = {"s": "shrinkage", "lambda": "lam"}.get(x, x)
    check_choice("x", x, _AXES)
    result = source if isinstance(source, PenalisedResults) else None
    found = source if result is None else result.model
    found = found.path() if isinstance(found, ElasticNet) else found
    if not isinstance(found, ShrinkagePath):
        raise TypeError(
            "plots.path takes a ridge, lasso or elastic_net model, its path(), or a result that "
            "still has its data."
        )
    try:
        across = np.asarray(found.lams if x == "lam" else getattr(found, x))
    except AttributeError as error:
        raise FitError(f"{error} Plot against x='lam' instead.") from None
    shown = across > 0 if x == "lam" else np.isfinite(across)
    columns, scaled = np.flatnonzero(found.penalized), standardize and (found.scales != 1).any()
    params = np.asarray(found.params)[shown] * (found.scales if scaled else 1)
    sizes = np.nan_to_num(np.abs(params[:, columns])).max(axis=0, initial=0)
    columns, across = columns[np.argsort(-sizes)[: np.count_nonzero(sizes)]], across[shown]

    ax = canvas.axes(ax)
    if x == "lam":
        ax.set_xscale("log")
    if len(rest := columns[_MOST_NAMED:]):
        # One line with gaps draws thousands of paths at once.
        gapped = np.pad(params[:, rest].T, ((0, 0), (0, 1)), constant_values=np.nan).ravel()
        ax.plot(
            np.tile(np.append(across, np.nan), len(rest)), gapped, color="#bbbbbb", linewidth=0.6
        )
    names = found.names
    for i, j in enumerate(columns[:_MOST_NAMED]):
        ax.plot(across, params[:, j], label=canvas.plain(names[j]), **canvas.style(i))
    canvas.guide(ax.axhline, 0)
    if result is not None:
        chosen = getattr(result, "edf" if x == "df" else x)
        if chosen > 0 or x != "lam":
            ax.axvline(chosen, color="black", linewidth=0.9, label="This fit")
    up = "Standardised coefficient" if scaled else "Coefficient"
    return canvas.titled(ax, _AXES[x], up, outside=True)
