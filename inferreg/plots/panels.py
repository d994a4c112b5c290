"""Plots of residuals."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from inferreg.arguments import Canvas, Drawn
from inferreg.diagnostics.fitted import with_errors
from inferreg.diagnostics.influence import Influence
from inferreg.diagnostics.working import Working
from inferreg.errors import FitError
from inferreg.inference.hypotheses.restrictions import position
from inferreg.records import Array
from inferreg.report import canvas
from inferreg.results.base import Results

_QUANTILES = 600
_BINS = 60


def residuals(result: Results) -> Array:
    """The four residual panels of least squares, a curve or a GLM, as a 2 × 2 array of axes.

    They show the residuals against the fit, a normal Q–Q plot, the spread against the fit, and
    the residuals against leverage with contours of Cook's distance. A weighted fit's residuals
    are scaled by its weights, and a GLM's are Pearson's. Those of classes and counts are not
    normal even if the model is right, so their means in bins take the place of the Q–Q plot.

    Parameters
    ----------
    result
        A fitted model.

    Returns
    -------
    The four axes.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.plots.residuals(ir.ols("foodexp ~ income", ir.datasets.load("engel")).fit()).shape
    (2, 2)
    """
    result = with_errors(result, "plots.residuals")._most_general()._linearised()
    working = Working(result, "plots.residuals")
    working.check_inexact()
    influence, labels = Influence(working), working.design.index
    fitted, standard = working.predictor, influence.resid_studentized_internal
    name, size = result.schema.endog_name, np.abs(standard)
    across = f"Fitted {name}" if working.linear else f"Linear predictor of {name}"
    kind = "Residual" if working.weights is None else "Pearson residual"
    grid = canvas.panels(2, 2, 9, 6.8)

    for ax, values, up, title in (
        (grid[0, 0], working.pearson, kind, "Residuals against the fit"),
        (grid[1, 0], np.sqrt(size), "√|standardised residual|", "Spread against the fit"),
    ):
        canvas.cloud(ax, fitted, values)
        canvas.trend(ax, fitted, values)
        canvas.name_extremes(ax, fitted, values, size, labels)
        canvas.titled(ax, across, up, title)
    canvas.guide(grid[0, 0].axhline, 0)
    if working.known_scale or result.fit.response.categorical:
        _binned_residuals(grid[0, 1], working, across)
    else:
        _normal_quantiles(grid[0, 1], influence.resid_deviance_standardized, working.counts)

    ax, leverage = grid[1, 1], influence.hat_matrix_diag
    canvas.cloud(ax, leverage, standard)
    canvas.name_extremes(ax, leverage, standard, influence.cooks_d, labels)
    _cook_contours(ax, result.nobs - result.df_resid)
    canvas.titled(ax, "Leverage", "Standardised residual", "Residuals against leverage")
    return grid


def _binned_residuals(ax: Any, working: Working, across: str) -> None:
    """Mean residuals in bins of the fit, of which about 95% are within the limits if it is right."""
    counts = np.ones(working.n) if working.counts is None else working.counts
    bins = canvas.equal_bins(working.predictor, min(round(working.n**0.5), _BINS))
    sizes, fitted, means = canvas.means_by(bins, counts, working.predictor, working.pearson)
    limit, style = 2 * np.sqrt(working.fit.dispersion / sizes), {"color": canvas.BLUE, "lw": 1}
    canvas.cloud(ax, fitted, means)
    ax.plot(fitted, limit, label="± 2 standard errors", **style)
    ax.plot(fitted, -limit, **style)
    canvas.guide(ax.axhline, 0)
    canvas.titled(ax, across, "Mean Pearson residual", "Binned residuals")


def _normal_quantiles(ax: Any, values: Array, counts: Array | None) -> None:
    """Among many rows, only as many are drawn as can be seen apart, and all the extreme ones."""
    from scipy.special import ndtr, ndtri

    known = np.isfinite(values)
    values = np.sort(
        values[known] if counts is None else values[known].repeat(counts[known].astype(int))
    )
    n, ranks = len(values), np.arange(len(values))
    if n > 4 * _QUANTILES:
        reach = ndtri(0.5 / n)
        ranks = np.unique((ndtr(np.linspace(reach, -reach, _QUANTILES)) * n).astype(np.intp))
    canvas.cloud(ax, ndtri((ranks + 0.5) / n), values[ranks])
    ax.axline((0, 0), slope=1, color=canvas.BLUE, linewidth=1.2)
    canvas.titled(ax, "Normal quantile", "Standardised residual", "Normal Q–Q")


def _cook_contours(ax: Any, rank: float) -> None:
    (_, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    leverage = np.linspace(0, min(right, 0.999), 200)[1:]
    for distance, dashes in ((0.5, "--"), (1, "-")):
        edge = np.sqrt(distance * rank * (1 - leverage) / leverage)
        if edge[-1] < max(top, -bottom):
            line = {"color": canvas.BLUE, "linestyle": dashes, "linewidth": 1}
            ax.plot(leverage, edge, label=f"Cook's distance {distance}", **line)
            ax.plot(leverage, -edge, **line)
    canvas.guide(ax.axhline, 0)
    ax.set(xlim=(0, right), ylim=(bottom, top))


def added_variable(result: Results, name: Hashable = None, *, ax: Canvas = None) -> Drawn:
    """The response against one column, after both are regressed on all the others.

    The slope of the line is the column's coefficient, and the points show which rows decide it.
    A GLM's response is its working response.

    Parameters
    ----------
    result
        A fitted model.
    name
        The coefficient. By default, a panel for each of the first twelve slopes.
    ax
        The Matplotlib axes to draw on; by default new ones.

    Returns
    -------
    The axes drawn on, or an array of them if there are several panels.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("foodexp ~ income", ir.datasets.load("engel")).fit()
    >>> ir.plots.added_variable(res, "income").get_xlabel()
    'income | others'
    """
    result = with_errors(result, "plots.added_variable")._most_general()
    working = Working(result, "plots.added_variable")
    fit, names = working.fit, canvas.chosen(name, result.names, result.fit.aliased)
    drawn = canvas.panel_for_each(names, ax, "coefficient")
    for each, panel in zip(names, drawn, strict=True):
        j = position(each, result.names)
        across, up = partial_regression(working, j)
        ends = np.array([across.min(), across.max()])
        canvas.cloud(panel, across, up)
        panel.plot(
            ends, fit.params[j] * ends, color=canvas.BLUE, label=f"Slope {fit.params[j]:.4g}"
        )
        canvas.name_extremes(
            panel, across, up, np.abs(across * working.pearson), working.design.index
        )
        canvas.titled(panel, f"{result.names[j]} | others", f"{result.schema.endog_name} | others")
    return canvas.one_or_all(drawn)


def partial_regression(working: Working, j: int) -> tuple[Array, Array]:
    """What the other columns leave of column j, and of the response."""
    fit, result = working.fit, working.result
    if not working.closed_form:
        raise FitError(
            f"Added-variable plots are for least squares and GLMs, not {result.model_name}."
        )
    if fit.aliased[j]:
        raise FitError(
            f"{result.names[j]!r} is aliased: nothing of it is left after the other columns."
        )
    loadings = fit.coordinates.to_user(working.root)[j]
    across = working.along(working.root @ loadings / (loadings @ loadings))
    return across, fit.params[j] * across + working.residuals
