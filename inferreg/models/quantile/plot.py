"""The plot of a coefficient against the quantile."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from inferreg.arguments import Canvas, Drawn
from inferreg.core.least_squares import least_squares
from inferreg.covariance.specification import Specification
from inferreg.covariance.standard import WITH_T
from inferreg.errors import DataError
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.hypotheses.restrictions import position
from inferreg.models.quantile.process import QuantileProcess
from inferreg.report import canvas


def quantile_process(
    process: QuantileProcess, name: Hashable = None, *, alpha: float = 0.05, ax: Canvas = None
) -> Drawn:
    """A coefficient against the quantile, with its band, and the least-squares estimate.

    A loaded process has no rows to fit least squares to, and is drawn without that line.

    Parameters
    ----------
    process
        The result of ``quantreg(...).fit(q=[...])``.
    name
        The coefficient. By default, a panel for each of the first twelve slopes.
    alpha
        One less the level of the band.
    ax
        The Matplotlib axes to draw on; by default new ones.

    Returns
    -------
    The axes drawn on, or an array of them if there are several panels.

    Examples
    --------
    >>> import inferreg as ir
    >>> model = ir.quantreg("foodexp ~ income", ir.datasets.load("engel"))
    >>> ir.plots.quantile_process(model.fit(q=[0.1, 0.5, 0.9])).get_xlabel()
    'Quantile of foodexp'
    """
    if not isinstance(process, QuantileProcess):
        raise TypeError("plots.quantile_process takes the result of quantreg(...).fit(q=[...]).")
    names = canvas.chosen(name, process.names, process.fit.aliased)
    columns = [position(each, process.names) for each in names]
    order = np.argsort(process.q)
    numbers = np.array([each.coefficients.estimates.numbers(alpha) for each in process])[order]
    mean, quantiles = _least_squares(process, alpha), process.q[order]
    drawn = canvas.panel_for_each(names, ax, "coefficient")
    for j, panel in zip(columns, drawn, strict=True):
        first = panel is drawn[0]
        panel.fill_between(quantiles, *numbers[:, j, 4:].T, color=canvas.BLUE, alpha=0.2, lw=0)
        label = f"Quantile fit, {canvas.level(alpha)} band" if first else None
        panel.plot(quantiles, numbers[:, j, 0], "o-", color=canvas.BLUE, markersize=3, label=label)
        if mean is not None:
            panel.axhline(mean[j, 0], label="OLS" if first else None, **canvas.style(1))
            panel.axhspan(*mean[j, 4:], color=canvas.VERMILION, alpha=0.1, linewidth=0)
        across = f"Quantile of {process.schema.endog_name}"
        canvas.titled(panel, across, f"Coefficient of {process.names[j]}")
    return canvas.one_or_all(drawn)


def _least_squares(process: QuantileProcess, alpha: float) -> Any:
    """The estimates of the mean, with errors that allow for the unequal spread being shown."""
    try:
        rows = process.design.rows
    except DataError:
        return None
    fit = least_squares(rows)
    covariance = WITH_T.covariance(fit, process.design, Specification("HC1"))
    return Coefficients(process.names, fit, covariance).estimates.numbers(alpha)
