"""Plots for choosing a penalty, a degree or a model."""

from typing import Any

import numpy as np
import pandas as pd

from inferreg.errors import FitError, check_choice
from inferreg.plots import canvas
from inferreg.records import Array

_MOST_NAMED = 10
_AXES = {"lam": "λ", "shrinkage": "Shrinkage factor s", "df": "Degrees of freedom"}


def path(source: Any, x: str = "lam", *, standardize: bool = True, ax: Any = None) -> Any:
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

    Examples
    --------
    >>> import inferreg as ir
    >>> model = ir.lasso("foodexp ~ income", ir.datasets.load("engel"))
    >>> ir.plots.path(model, x="shrinkage").get_xlabel()
    'Shrinkage factor s'
    """
    x = {"s": "shrinkage", "lambda": "lam"}.get(x, x)
    check_choice("x", x, _AXES)
    result = source if hasattr(source, "selected") else None
    found = source if result is None else result.model
    found = found.path() if hasattr(found, "path") else found
    if not hasattr(found, "lams") or not hasattr(found, "params"):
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


def cv(source: Any, *, ax: Any = None) -> Any:
    """The out-of-sample loss of each choice, with one standard error either side, and the best.

    Parameters
    ----------
    source
        A penalised result that chose its own λ, or its `cv`; or what `select_degree` or
        `cross_validate` gave.

    Examples
    --------
    >>> import inferreg as ir
    >>> found = ir.select_degree("child ~ parent", ir.datasets.load("galton"), max_degree=4)
    >>> ir.plots.cv(found).get_xlabel()
    'Degree'
    """
    if hasattr(source, "selected"):
        if not hasattr(source, "cv"):
            raise FitError(
                "This fit was given its penalty. Call fit() with none to cross-validate."
            )
        source = source.cv
    if hasattr(source, "lam_min"):
        return _penalties(source, canvas.axes(ax))
    if hasattr(source, "degree"):
        ax, loss = canvas.axes(ax), source.table["loo_mse"]
        ax.plot(loss.index, loss, "o-", color=canvas.BLUE)
        ax.axvline(source.degree, label=f"Best: {source.degree}", **canvas.style(1))
        ax.xaxis.get_major_locator().set_params(integer=True)
        _log_if_wide(ax, loss.to_numpy())
        return canvas.titled(ax, "Degree", "Leave-one-out mean squared error")
    if not hasattr(source, "fold_losses"):
        raise TypeError(
            "plots.cv takes a cross-validated penalised fit, or the result of select_degree or "
            "cross_validate."
        )
    table = source.table
    ax, rows = canvas.axes(ax, 1.4 + 0.35 * len(table)), np.arange(len(table))
    ax.errorbar(table["loss"], rows, xerr=table["se"], fmt="o", color=canvas.BLUE)
    canvas.guide(ax.axvline, table["loss"].min())
    ax.set_yticks(rows, map(canvas.plain, table.index))
    ax.set_ylim(len(table) - 0.5, -0.5)
    return canvas.titled(ax, "Cross-validated loss, ± one standard error", "")


def _penalties(selection: Any, ax: Any) -> Any:
    shown = selection.lams > 0
    lams, mean = selection.lams[shown], selection.mean[shown]
    ax.set_xscale("log")
    ax.plot(lams, mean, color=canvas.BLUE)
    marks = {"Minimum": selection.lam_min}
    if selection.se is not None:
        se, label = selection.se[shown], "± one standard error"
        ax.fill_between(lams, mean - se, mean + se, color=canvas.BLUE, alpha=0.2, lw=0, label=label)
        marks["One-standard-error rule"] = selection.lam_1se
    for i, (label, lam) in enumerate(marks.items(), 1):
        if lam > 0:
            ax.axvline(lam, label=f"{label}: λ = {lam:.3g}", **canvas.style(i))
    measure = selection.measure.removeprefix("the ")
    return canvas.titled(ax, "λ", measure[:1].upper() + measure[1:])


def _log_if_wide(ax: Any, values: Array) -> None:
    """Use a log scale if one bad choice would otherwise flatten all the others."""
    values = values[np.isfinite(values)]
    if len(values) and values.max() > 20 * values.min() > 0:
        ax.set_yscale("log")


def bias_variance(decomposition: Any, *, ax: Any = None) -> Any:
    """Squared bias, variance, noise and their sum, for each procedure that was simulated.

    Procedures labelled by numbers, such as degrees, are joined by lines; others are stacked bars.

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
    if not hasattr(decomposition, "bias2"):
        raise TypeError("plots.bias_variance takes the result of ir.bias_variance(...).")
    ax, table = canvas.axes(ax), decomposition.table
    parts = {"bias2": "Bias²", "variance": "Variance", "noise": "Noise"}
    if len(table) > 1 and pd.api.types.is_numeric_dtype(table.index):
        table = table.sort_index()
        for i, (column, label) in enumerate(parts.items()):
            marker = canvas.MARKERS[i + 1]
            ax.plot(table[column], marker=marker, markersize=4, label=label, **canvas.style(i))
        ax.plot(table["mse"], "o-", color="black", markersize=4, linewidth=2, label="Total")
        if table.index[-1] > 100 * table.index[0] > 0:
            ax.set_xscale("log")
        elif table.index.dtype.kind in "iu":
            ax.xaxis.get_major_locator().set_params(integer=True)
        _log_if_wide(ax, table["mse"].to_numpy())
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
