"""Plots of what a model predicts."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.block import as_proportions
from inferreg.diagnostics.fitted import check_result, in_memory, with_errors
from inferreg.errors import FitError, InferregError, listing
from inferreg.formula.values import as_floats, as_labels, kind_of
from inferreg.inference.hypotheses.restrictions import position
from inferreg.records import Array
from inferreg.report import canvas

_GRID = 120
_BINS = 20


def fit(
    result: Any,
    x: Any = None,
    *,
    at: Mapping[Any, Any] | None = None,
    alpha: float = 0.05,
    obs: bool = True,
    ax: Any = None,
) -> Any:
    """The data and the fitted curve against one predictor, with its bands.

    Other predictors are held at their median or commonest value. The points of a linear model
    are then moved to those values too, so that they show the residuals about the curve. A
    binary response is shown as means in bins. A quantile process has a curve for each quantile,
    and a multinomial fit one for each class.

    Parameters
    ----------
    x
        A column of the data. By default, the first numeric predictor.
    at
        Values at which to hold other columns.
    obs
        Whether to add the band for new observations, if the model has one.

    Examples
    --------
    >>> import inferreg as ir
    >>> ax = ir.plots.fit(ir.ols("child ~ parent", ir.datasets.load("galton")).fit())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['Fit', '95% confidence band', '95% prediction band']
    """
    columns = _predictors(result)
    if not columns:
        raise FitError("The model has no predictor to plot the fit against.")
    names = list(columns)
    if x is None:
        x = next((name for name in names if columns[name].dtype.kind == "f"), names[0])
    x = names[position(x, names)] if result.schema.formula is None else x
    for name in (x, *(at or ())):
        if name not in columns:
            raise InferregError(
                f"{name!r} is not a predictor. The columns are {listing(names, 10)}."
            )
    numeric = columns[x].dtype.kind == "f"
    grid: Any
    if numeric:
        observed, sample = (
            columns[x].to_numpy(),
            columns[x].to_numpy()[:: len(columns[x]) // 5_000 | 1],
        )
        across = np.linspace(np.nanmin(observed), np.nanmax(observed), _GRID)
        across = grid = np.union1d(across, np.nanquantile(sample, np.linspace(0, 1, _GRID // 2)))
    else:
        labels = as_labels(columns[x]).present(None)
        observed, across, grid = labels.codes * 1.0, np.arange(len(labels.levels)), labels.levels
    held = {name: _typical(values) for name, values in columns.items() if name != x} | dict(
        at or {}
    )
    new, options = _new_rows(result, {**held, x: list(grid)})
    predicted = result.predict(new, **options)

    ax, up = canvas.axes(ax), result.schema.endog_name
    if np.ndim(predicted) == 2:
        up = _several_curves(ax, result, observed, across, pd.DataFrame(predicted), bool(held))
    else:
        curve = np.asarray(predicted)
        up = _points(ax, result, observed, np.interp(observed, across, curve), bool(held), numeric)
        ax.plot(across, curve, "-" if numeric else "o", color=canvas.BLUE, label="Fit", zorder=3)
        # A penalised fit has no band, and nor have absorbed effects under a robust covariance.
        with suppress(FitError):
            prediction = with_errors(result, "A band").get_prediction(new, **options)
            _bands(ax, prediction, across, alpha, obs and not result.schema.weighted, numeric)
    if not numeric:
        ax.set_xticks(across, map(canvas.plain, grid))
    return canvas.titled(ax, x, up, _held_text(held))


def _predictors(result: Any) -> dict[Any, pd.Series]:
    """The columns that predictions need, on the rows used: floats unless they act as labels."""
    design, schema = in_memory(result, "plots.fit"), result.schema
    if schema.formula is None:
        matrix, constant = design.rows.collect("plots.fit").values[0], schema.coding.constant
        return {
            name: pd.Series(matrix[j], copy=False)
            for j, name in enumerate(schema.coding.names)
            if constant is None or not constant[j]
        }
    variables, frame = (
        (*schema.variables, *schema.offsets, *schema.effects),
        design.frame("plots.fit"),
    )
    if lagged := [each.code for each in variables if each.expression.lagged]:
        raise FitError(f"{listing(lagged)} reads other rows, so it has no curve. Make it a column.")
    as_label = {name for each in variables if each.levels is not None for name in each.columns}
    as_label -= {name for each in variables if each.levels is None for name in each.columns}
    names = [name for each in variables for name in each.columns]
    columns = frame.columns(
        dict.fromkeys([*names, *filter(None, schema.offset_arguments.values())])
    )
    for name, column in columns.items():
        if kind_of(column) == "number":
            label = (name in as_label and column.nunique() <= _GRID) or name in _absorbed(schema)
            columns[name] = column.astype("category") if label else pd.Series(as_floats(column))
    return columns


def _absorbed(schema: Any) -> set[Any]:
    return {name for each in schema.effects for name in each.columns}


def _typical(values: pd.Series) -> Any:
    """The median or the commonest value: always one that was observed."""
    sample = values.iloc[:: len(values) // 20_000 | 1]
    if values.dtype.kind == "f":
        return sample.quantile(0.5, interpolation="lower")
    return sample.mode().iloc[0]


def _new_rows(result: Any, columns: dict[Any, Any]) -> tuple[pd.DataFrame, dict[str, float]]:
    """The rows to predict for, and typical values of offsets that were given as arrays."""
    schema, new = result.schema, pd.DataFrame(columns)
    if schema.formula is None and schema.coding.constant is not None:
        j = int(np.flatnonzero(schema.coding.constant)[0])
        new[schema.coding.names[j]] = 1 / schema.coding.constant[j]
    options: dict[str, float] = {}
    for name, column in schema.offset_arguments.items():
        if column is None or schema.formula is None:
            offset = 0.0 if options else float(np.median(result.design.rows.sample(5_000).offset))
            options[name] = offset if name == "offset" else np.exp(offset)
    return new, options


def _held_text(held: dict[Any, Any]) -> str:
    if len(held) > 3:
        return "Other predictors at typical values"
    values = (f"{name} = {f'{v:.4g}' if isinstance(v, float) else v}" for name, v in held.items())
    return f"At {', '.join(values)}" if held else ""


def _points(ax: Any, result: Any, x: Array, curve: Array, adjusted: bool, numeric: bool) -> str:
    """Draw the observations, and give the label of the response's axis."""
    name, response, residuals = (
        result.schema.endog_name,
        result.fit.response,
        np.asarray(result.resid),
    )
    if response.categorical:
        if numeric:
            cuts = np.nanquantile(
                x[:: len(x) // 20_000 | 1],
                np.linspace(0, 1, min(_BINS, len(x) // 15 + 2) + 1)[1:-1],
            )
            bins = np.searchsorted(cuts, x)
        else:
            bins = x.astype(np.intp)
        trials = as_proportions(result.design.rows.collect("plots.fit")).weights
        trials = np.ones(len(x)) if trials is None else trials
        sizes, *sums = (np.bincount(bins, v * trials) for v in (1, x, curve + residuals))
        across, up = (each[sizes > 0] / sizes[sizes > 0] for each in sums)
        ax.plot(across, up.clip(0, 1), "s", color=canvas.GREY, markersize=4, label="Data, in bins")
        return f"Probability of {name}"
    if not numeric:
        x = x + np.random.default_rng(0).uniform(-0.2, 0.2, len(x))
    if adjusted and response.additive:
        canvas.cloud(ax, x, curve + residuals)
        return f"{name}, adjusted"
    canvas.cloud(ax, x, result.model.endog)
    return name


def _bands(ax: Any, prediction: Any, across: Array, alpha: float, obs: bool, numeric: bool) -> None:
    level, limits = canvas.level(alpha), prediction.conf_int(alpha=alpha).T
    if not numeric:
        ax.vlines(
            across, *limits, color=canvas.BLUE, label=f"{level} confidence interval", zorder=3
        )
        return
    label = f"{level} confidence band"
    ax.fill_between(across, *limits, color=canvas.BLUE, alpha=0.25, linewidth=0, label=label)
    if obs and prediction.noise is not None:
        lower, upper = prediction.conf_int(obs=True, alpha=alpha).T
        ax.plot(across, lower, linewidth=1.1, label=f"{level} prediction band", **canvas.style(1))
        ax.plot(across, upper, linewidth=1.1, **canvas.style(1))


def _several_curves(
    ax: Any, result: Any, x: Array, across: Array, curves: pd.DataFrame, adjusted: bool
) -> str:
    name, quantiles = result.schema.endog_name, not result.fit.response.several
    if quantiles:
        canvas.cloud(ax, x, result.model.endog)
    labels = [f"q = {each:g}" if quantiles else each for each in result._outcomes]
    for i, label in enumerate(labels):
        ax.plot(across, curves.iloc[:, i], label=canvas.plain(label), **canvas.style(i))
    return name if quantiles else f"Probability of {name}"


def roc(results: Any, data: Any = None, *, ax: Any = None) -> Any:
    """The ROC curve of a binary model, or of each in a dict by name, with the area under it.

    Parameters
    ----------
    data
        Other rows to score, with the response. By default, those fitted.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"y": [0, 0, 1, 0, 1, 1], "x": [1, 2, 3, 4, 5, 6]}
    >>> ir.plots.roc(ir.logit("y ~ x", data).fit()).get_legend().get_texts()[0].get_text()
    'AUC 0.889'
    """
    named = results if isinstance(results, Mapping) else {"": results}
    for each in named.values():
        check_result(each, "plots.roc")
        if each.fit.response.several or not each.fit.response.categorical:
            raise TypeError(
                "plots.roc takes the result of a binary model, as from logit(...).fit()."
            )
    curves = {name: each.roc(data) for name, each in named.items()}
    ax = canvas.axes(ax, 5)
    for i, (name, curve) in enumerate(curves.items()):
        # Steps smaller than a thousandth of the axes cannot be seen.
        kept = np.append(
            np.unique(np.floor((curve.fpr + curve.tpr) * 1_000), return_index=True)[1], -1
        )
        label = canvas.plain(f"{name}{', ' * (name != '')}AUC {curve.auc:.3f}")
        ax.plot(curve.fpr[kept], curve.tpr[kept], label=label, **canvas.style(i))
    ax.plot([0, 1], [0, 1], color=canvas.GREY, linewidth=0.8, linestyle=":")
    ax.set_aspect("equal")
    return canvas.titled(ax, "False-positive rate", "True-positive rate")
