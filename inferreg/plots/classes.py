"""Plots of how well predicted probabilities tell two classes apart, and how true they are."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from inferreg.arguments import Canvas, Drawn, NewRows
from inferreg.diagnostics.fitted import check_result
from inferreg.errors import InferregError, check_whole
from inferreg.inference import reference
from inferreg.inference.classification import ROC
from inferreg.report import canvas
from inferreg.results.base import Results
from inferreg.selection.cross_validation import CrossValidation

Classifiers: TypeAlias = Results | Mapping[Any, Results] | CrossValidation


def _curves(results: Any, data: Any, job: str) -> dict[str, ROC]:
    """Each model's ROC curve by name. It has every probability, with the rows of each class there."""
    if isinstance(results, CrossValidation):
        if data is not None:
            raise InferregError("A cross-validation has its own held-out rows. Leave out data.")
        return {str(name): results.roc(name) for name in results.loss.dropna().index}
    named = results if isinstance(results, Mapping) else {"": results}
    for each in named.values():
        check_result(each, job)
        if each.fit.response.several or not each.fit.response.categorical:
            raise TypeError(f"{job} takes the result of a binary model, as from logit(...).fit().")
    return {str(name): each.roc(data, cluster=False) for name, each in named.items()}


def roc(results: Classifiers, data: NewRows = None, *, ax: Canvas = None) -> Drawn:
    """The ROC curve of a binary model, with the area under it.

    Parameters
    ----------
    results
        A result, a dict of them by name, or what `cross_validate` gave.
    data
        Other rows to score, with the response. By default, those fitted.
    ax
        The Matplotlib axes to draw on; by default new ones.

    Returns
    -------
    The axes drawn on.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"y": [0, 0, 1, 0, 1, 1], "x": [1, 2, 3, 4, 5, 6]}
    >>> ir.plots.roc(ir.logit("y ~ x", data).fit()).get_legend().get_texts()[0].get_text()
    'AUC 0.889'
    """
    curves = _curves(results, data, "plots.roc")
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


def calibration(
    results: Classifiers,
    data: NewRows = None,
    *,
    bins: int = 10,
    alpha: float = 0.05,
    ax: Canvas = None,
) -> Drawn:
    """The share of events against the mean predicted probability, in bins of about equal size.

    True probabilities lie on the diagonal. The rows that were fitted flatter a model, so give
    other rows, or a cross-validation. Weights count as trials, but under sampling weights a bin
    has its effective size. The intervals take the rows to be independent.

    Parameters
    ----------
    results
        The result of a binary model, a dict of them by name, or what `cross_validate` gave.
    data
        Other rows to score, with the response. By default, those fitted.
    bins
        How many, at most. Rows of one probability stay together.
    alpha
        One less the level of each share's interval, which is Wilson's.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import inferreg as ir
    >>> model = ir.logit("I(child > 70) ~ parent", ir.datasets.load("galton"))
    >>> ir.plots.calibration(ir.cross_validate(model)).get_xlabel()
    'Predicted probability'
    """
    check_whole("bins", bins, 1)
    curves, z = _curves(results, data, "plots.calibration"), reference.critical(alpha, np.inf)
    ax = canvas.axes(ax, 5)
    for i, (name, curve) in enumerate(curves.items()):
        events = np.diff(curve.tpr) * curve.events
        weights = events + np.diff(curve.fpr) * curve.others
        ranks = 1 - (weights.cumsum() - weights / 2) / weights.sum()
        shares = events / np.where(weights > 0, weights, 1)
        squares = sum(each.squares for each in curve._sampled) if curve._sampled else weights
        columns = curve.thresholds[1:], shares, squares / np.where(weights > 0, weights, 1)
        total, predicted, share, unit = canvas.means_by(
            (ranks * bins).astype(np.intp), weights, *columns
        )
        n = total / unit
        centre = (n * share + z**2 / 2) / (n + z**2)
        margin = z * np.sqrt(n * share * (1 - share).clip(0) + z**2 / 4) / (n + z**2)
        style, marker = canvas.style(i), canvas.marker(i)
        ax.vlines(predicted, centre - margin, centre + margin, color=style["color"], linewidth=1)
        label = canvas.plain(name) if len(curves) > 1 else ""
        ax.plot(predicted, share, marker=marker, markersize=5, label=label, **style)
    top = min(1.05 * max(ax.dataLim.max), 1.02)
    ax.plot([0, top], [0, top], color=canvas.GREY, linewidth=0.8, linestyle=":")
    ax.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top), aspect="equal")
    up = f"Share of events, with its {canvas.level(alpha)} interval"
    return canvas.titled(ax, "Predicted probability", up)
