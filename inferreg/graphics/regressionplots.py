"""Plots of a fit against one column at a time."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.absent import explaining
from inferreg.arguments import Canvas, Data, Picture
from inferreg.data.source import Source
from inferreg.diagnostics.fitted import in_memory, inferential, slopes
from inferreg.diagnostics.influence import Influence
from inferreg.diagnostics.working import Working
from inferreg.errors import FitError, FormulaError, InferregError, silenced
from inferreg.inference.hypotheses.restrictions import position
from inferreg.models.linear.model import OLS, ols
from inferreg.nonparametric import lowess
from inferreg.plots.panels import partial_regression
from inferreg.records import Array
from inferreg.report import canvas
from inferreg.results.base import Results

__getattr__ = explaining(__name__)

_MOST_LABELS = 100


def _column(results: Results, exog_idx: Hashable, job: str) -> tuple[int, str, Array]:
    """A column's position, name and values."""
    in_memory(inferential(results, job), job)
    names = results.model.exog_names
    j = position(exog_idx, names)
    values = results.design.rows.per_row(lambda block: block.raw()[:, j].copy())
    return j, str(names[j]), values


def plot_fit(
    results: Results,
    exog_idx: Hashable,
    y_true: ArrayLike | None = None,
    ax: Canvas = None,
    vlines: bool = True,
    **kwargs: Any,
) -> Picture:
    """The response and the fitted values against one column.

    Parameters
    ----------
    results, exog_idx
        A fitted model, and the name or position of a column of its design.
    y_true
        Values to draw as a line, one for each row.
    ax
        The Matplotlib axes to draw on; by default new ones.
    vlines
        Draw each row's 95% interval for a new observation; if the model has none, for the mean.
    **kwargs
        Options of Matplotlib's ``plot``, for the fitted values.

    Returns
    -------
    The figure.
    """
    _, name, x = _column(results, exog_idx, "plot_fit")
    results = results._as_fitted
    order, response = np.argsort(x, kind="stable"), results.schema.endog_name
    prediction, ax = inferential(results, "plot_fit").get_prediction(), canvas.tight_axes(ax)
    canvas.marks(ax, x[order], results.model.endog[order], {}, label=canvas.plain(response))
    if y_true is not None:
        truth = results.design.per_row(y_true, "y_true").to_numpy(float)
        ax.plot(x[order], truth[order], color=canvas.GREEN, label="True values")
    style = {"marker": "D", "color": canvas.VERMILION, "label": "Fitted"}
    canvas.marks(ax, x[order], prediction.predicted_mean[order], kwargs, **style)
    if vlines:
        new = prediction.noise is not None
        label = f"95% interval for {'a new row' if new else 'the mean'}"
        style = {"color": canvas.GREY, "label": label}
        ax.vlines(x, *prediction.conf_int(new).T, linewidth=0.7, alpha=0.5, zorder=1, **style)
    return canvas.titled(ax, name, response, f"Fitted values against {name}").figure


def plot_ccpr(results: Results, exog_idx: Hashable, ax: Canvas = None) -> Picture:
    """A column's part of the fit, βx, plus the residuals, against x. A curve shows what x lacks.

    Parameters
    ----------
    results, exog_idx, ax
        As for `plot_fit`. A GLM's residuals are its working ones, on the scale of the link.

    Returns
    -------
    The figure.
    """
    j, name, x = _column(results, exog_idx, "plot_ccpr")
    if results.fit.aliased[j]:
        raise FitError(f"{name!r} is aliased, and so has no coefficient to draw.")
    working, slope, ax = Working(results, "plot_ccpr"), results.fit.params[j], canvas.tight_axes(ax)
    residuals = working.residuals if working.family else np.asarray(results._as_fitted.resid)
    _with_line(ax, x, slope * x + residuals, slope, {})
    return canvas.titled(ax, name, "Component + residual", "Component plus residual").figure


def _with_line(ax: Any, x: Array, y: Array, slope: float, options: dict[str, Any]) -> None:
    canvas.marks(ax, x, y, options)
    ends = np.array([x.min(), x.max()])
    ax.plot(ends, slope * ends, color=canvas.VERMILION)


def _partial(results: Results, exog_idx: Hashable, ax: Any, **options: Any) -> tuple[Array, Array]:
    j = position(exog_idx, results.model.exog_names)
    x, y = partial_regression(Working(results, "plot_partregress"), j)
    _with_line(ax, x, y, results.fit.params[j], options)
    labels = f"{results.names[j]} | others", f"{results.schema.endog_name} | others"
    canvas.titled(ax, *labels, "Partial regression")
    return x, y


def plot_partregress(
    endog: str | ArrayLike,
    exog_i: str | ArrayLike,
    exog_others: str | Sequence[str] | ArrayLike,
    data: "Data | None" = None,
    title_kwargs: Mapping[str, Any] | None = None,
    obs_labels: bool | ArrayLike = True,
    label_kwargs: Mapping[str, Any] | None = None,
    ax: Canvas = None,
    ret_coords: bool = False,
    *,
    result_object: bool | None = None,
    **kwargs: Any,
) -> "Picture | tuple[Picture, tuple[Array, Array]]":
    """The response against one column, after both are regressed on some others.

    Parameters
    ----------
    endog, exog_i, exog_others, data
        The response, the column and the others: as arrays, to which no constant is added; or all
        as terms of a formula on `data`. Rows with any missing are dropped.
    obs_labels
        True to label the points by their index, False not to, or a label for each row. Of more
        than 100, those that bear most on the slope are labelled.
    title_kwargs, label_kwargs, **kwargs
        Matplotlib's options for the title, the labels and the points.
    ax
        The Matplotlib axes to draw on; by default new ones.
    ret_coords, result_object
        Either gives the points too.

    Returns
    -------
    The figure; or that and the points' x and y.
    """
    result, j = _joint_fit(endog, exog_i, exog_others, data)
    ax, design = canvas.tight_axes(ax), in_memory(result, "plot_partregress")
    x, y = _partial(result, result.names[j], ax, **kwargs)
    ax.title.set(**title_kwargs or {})
    if obs_labels is not False:
        labels = design.index if obs_labels is True else design.per_row(obs_labels, "obs_labels")
        rows = np.argsort(-np.abs(x * np.asarray(result.resid)))[:_MOST_LABELS]
        canvas.name_rows(ax, x, y, np.asarray(labels), rows, label_kwargs)
    return (
        (ax.figure, (design.wrap(x), design.wrap(y))) if ret_coords or result_object else ax.figure
    )


def _joint_fit(endog: Any, column: Any, others: Any, data: Any) -> tuple[Results, int]:
    """The regression on the column and the others, and the column's position in it."""
    if isinstance(others, list | tuple) and all(isinstance(each, str) for each in others):
        others = " + ".join(others) or ("1" if isinstance(endog, str) else np.empty((0, 0)))
    texts = [isinstance(each, str) for each in (endog, column, others)]
    if any(texts) and (data is None or not all(texts)):
        raise InferregError(
            "Give endog, exog_i and exog_others all as arrays, or all as text with data=."
        )
    with silenced():
        if all(texts):
            result = ols(f"{endog} ~ {others} + {column}", data).fit()
            known = ols(f"{endog} ~ {others}", data).exog_names
            if len(added := [j for j, name in enumerate(result.names) if name not in known]) != 1:
                raise FormulaError(
                    f"exog_i must add one column, but {column!r} adds {len(added)}. Name one "
                    "numeric term, and leave it out of exog_others."
                )
            # Collinearity may have cost a later column its coefficient, and not this one.
            if not result.fit.estimable(
                result.fit.coordinates.contrasts(np.eye(len(result.names))[added])
            )[0]:
                raise FitError(f"Nothing of {column!r} is left after the other columns.")
            return result, added[0]
        labelled = isinstance(others, pd.DataFrame | pd.Series)
        table = pd.DataFrame(others if labelled else np.asarray(others))
        columns = {
            j: each if labelled else each.to_numpy() for j, (_, each) in enumerate(table.items())
        }
        table = pd.DataFrame(Source({"y": endog, **columns, "x": column}).columns())
        response = table.pop("y").rename(getattr(endog, "name", None) or "y")
        name = str(getattr(column, "name", None) or "x")
        return OLS(response, table.rename(columns={"x": name})).fit(), len(columns)


def _grid(
    draw: Callable[[Results, Any, Any], object],
    title: str,
    results: Results,
    chosen: Sequence[Any],
    grid: tuple[int, int] | None,
    fig: Any,
) -> Picture:
    if not len(chosen):
        raise InferregError("The model has no coefficient to plot. Add a predictor.")
    rows, columns = grid or (-(-len(chosen) // 2), min(len(chosen), 2))
    if rows * columns < len(chosen):
        raise InferregError(f"grid needs room for {len(chosen)} panels.")
    panels = canvas.tight_panels(fig, rows, columns, 4.2 * columns, 3.2 * rows).ravel()
    for each, ax in zip(chosen, panels, strict=False):
        draw(results, each, ax)
        ax.set_title("")
    for spare in panels[len(chosen) :]:
        spare.remove()
    panels[0].figure.suptitle(title)
    return panels[0].figure


def _chosen(results: Results, exog_idx: Any, constant: bool) -> list[Any]:
    """The columns that were named, or else those with coefficients."""
    inferential(results, "A grid of plots")
    if exog_idx is not None:
        return list(exog_idx) if np.ndim(exog_idx) else [exog_idx]
    columns = zip(results.model.exog_names, slopes(results), results.fit.aliased, strict=False)
    lone = np.count_nonzero(~slopes(results)) == 1
    return [name for name, slope, out in columns if not out and (slope or constant or not lone)]


def plot_partregress_grid(
    results: Results,
    exog_idx: Hashable | Sequence[Hashable] = None,
    grid: tuple[int, int] | None = None,
    fig: "Picture | None" = None,
) -> Picture:
    """A partial regression plot for each column, as `plots.added_variable` defines it.

    Parameters
    ----------
    results, exog_idx
        A fitted model, and the names or positions of columns; by default all.
    grid
        The numbers of rows and columns of panels.
    fig
        The Matplotlib figure to draw on; by default a new one.

    Returns
    -------
    The figure.
    """
    return _grid(
        _partial, "Partial regressions", results, _chosen(results, exog_idx, True), grid, fig
    )


def plot_ccpr_grid(
    results: Results,
    exog_idx: Hashable | Sequence[Hashable] = None,
    grid: tuple[int, int] | None = None,
    fig: "Picture | None" = None,
) -> Picture:
    """`plot_ccpr` for each column but the constant.

    Parameters
    ----------
    results, exog_idx, grid, fig
        As for `plot_partregress_grid`.

    Returns
    -------
    The figure.
    """
    chosen = _chosen(results, exog_idx, False)
    return _grid(plot_ccpr, "Components plus residuals", results, chosen, grid, fig)


def plot_regress_exog(
    results: Results, exog_idx: Hashable, fig: "Picture | None" = None
) -> Picture:
    """Four panels for one column: the fit, the residuals, partial regression, and `plot_ccpr`.

    Parameters
    ----------
    results, exog_idx
        As for `plot_fit`. The residuals of a weighted fit or a GLM are Pearson's.
    fig
        The Matplotlib figure to draw on; by default a new one.

    Returns
    -------
    The figure.
    """
    _, name, x = _column(results, exog_idx, "plot_regress_exog")
    working = Working(results, "plot_regress_exog")
    fitted, residuals, partial, component = canvas.tight_panels(fig, 2, 2, 9, 6.8).flat
    plot_fit(results, exog_idx, ax=fitted)
    canvas.marks(residuals, x, working.pearson, {})
    canvas.guide(residuals.axhline, 0)
    kind = "Residual" if working.weights is None else "Pearson residual"
    canvas.titled(residuals, name, kind, f"Residuals against {name}")
    _partial(results, exog_idx, partial)
    return plot_ccpr(results, exog_idx, component)


def influence_plot(
    results: Results,
    external: bool = True,
    alpha: float = 0.05,
    criterion: str = "cooks",
    size: float = 48,
    plot_alpha: float = 0.75,
    ax: Canvas = None,
    **kwargs: Any,
) -> Picture:
    """Studentised residuals against leverage, with larger marks for more influential rows.

    Parameters
    ----------
    results
        A linear model's or a GLM's result.
    external, alpha, criterion, size, plot_alpha, ax, **kwargs
        As for `Influence.plot_influence`.

    Returns
    -------
    The figure.
    """
    influence = Influence(Working(results, "influence_plot"))
    return influence.plot_influence(external, alpha, criterion, size, plot_alpha, ax, **kwargs)


def plot_leverage_resid2(
    results: Results, alpha: float = 0.05, ax: Canvas = None, **kwargs: Any
) -> Picture:
    """Leverage against the squared residuals, which are scaled by any weights and then to mean 1.

    Parameters
    ----------
    results, alpha, ax
        As for `influence_plot`.
    **kwargs
        Options of Matplotlib's ``plot``.

    Returns
    -------
    The figure.
    """
    working = Working(results, "plot_leverage_resid2")
    working.check_inexact()
    influence, ax = Influence(working), canvas.tight_axes(ax)
    squares = working.pearson**2 * (working.fit.nobs / working.rss)
    canvas.marks(ax, squares, working.leverage, kwargs)
    rows = influence._notable(np.sqrt(squares), alpha, np.inf)
    canvas.name_rows(ax, squares, working.leverage, working.design.index, rows)
    ax.margins(0.08)
    return canvas.titled(
        ax, "Normalised residual²", "Leverage", "Leverage against squared residuals"
    ).figure


def abline_plot(
    intercept: float | None = None,
    slope: float | None = None,
    horiz: float | None = None,
    vert: float | None = None,
    model_results: Results | None = None,
    ax: Canvas = None,
    **kwargs: Any,
) -> Picture:
    """Straight lines that cross the whole of the axes.

    Parameters
    ----------
    intercept, slope
        A line.
    horiz, vert
        Where to draw a horizontal line, and a vertical one.
    model_results
        A fit with a constant and one predictor, whose line to draw; for a GLM, on the link's scale.
    ax
        The Matplotlib axes to draw on; by default new ones.
    **kwargs
        Matplotlib's options for the lines.

    Returns
    -------
    The figure.
    """
    ends = np.array([0.0, 1.0])
    if model_results is not None:
        own = slopes(inferential(model_results, "abline_plot"))
        if sorted(own) != [False, True] or model_results.aliased:
            raise InferregError("model_results needs a constant and one predictor, as 'y ~ x' has.")
        exog, params = model_results.model.exog, model_results.fit.params[:2]
        intercept, slope = (params * exog[0])[~own][0], params[own][0]
        ends = np.array([exog[:, own].min(), exog[:, own].max()])
    if (intercept is None) != (slope is None) or (slope, horiz, vert) == (None, None, None):
        raise InferregError("Give an intercept and a slope, or model_results, horiz or vert.")
    ax, style = canvas.tight_axes(ax), canvas.styled(kwargs, color=canvas.VERMILION)
    if slope is not None:
        # The two points that fix the line also widen the view, so they are taken within the data.
        ends = ax.dataLim.intervalx if ax.dataLim.width > 0 else ends
        ax.axline(*((x, intercept + slope * x) for x in ends), **style)
    for draw, at in ((ax.axhline, horiz), (ax.axvline, vert)):
        if at is not None:
            draw(at, **style)
    return ax.figure


def add_lowess(
    ax: Canvas,
    lines_idx: int = 0,
    frac: float = 0.2,
    *,
    exog: ArrayLike | None = None,
    endog: ArrayLike | None = None,
    **lowess_kwargs: Any,
) -> Picture:
    """Draw the `lowess` smooth of a plot's points.

    Parameters
    ----------
    ax, lines_idx
        The Matplotlib axes, and which of its lines holds the points.
    exog, endog
        Other points to smooth.
    frac, **lowess_kwargs
        As for `lowess`.

    Returns
    -------
    The figure.
    """
    axes = canvas.tight_axes(ax)
    if exog is None or endog is None:
        exog, endog = axes.get_lines()[lines_idx].get_data()
    axes.plot(*lowess(endog, exog, frac, **lowess_kwargs).T, color=canvas.GREEN, linestyle="--")
    return axes.figure
