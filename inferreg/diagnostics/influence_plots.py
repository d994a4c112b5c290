"""Pictures of the measures of influence."""

from typing import TYPE_CHECKING

import numpy as np

from inferreg.arguments import Canvas, Picture
from inferreg.errors import check_choice
from inferreg.inference.reference import critical
from inferreg.records import Array
from inferreg.report import canvas

if TYPE_CHECKING:
    from inferreg.diagnostics.influence import Influence

_MOST_LABELS = 40
_SMALLEST_MARK = 4


class InfluencePlots:
    """The plots of an `Influence`."""

    def _notable(  # type: ignore[misc]
        self: "Influence", residuals: Array, alpha: float, df: float
    ) -> Array:
        """Rows with a residual beyond the level `alpha`, or over twice the mean leverage."""
        excess = np.fmax(
            np.abs(residuals) / critical(alpha, df),
            self.hat_matrix_diag * self._fit.nobs / (2 * self._rank),
        )
        return _beyond(excess, 1)

    def plot_influence(  # type: ignore[misc]
        self: "Influence",
        external: bool = True,
        alpha: float = 0.05,
        criterion: str = "cooks",
        size: float = 48,
        plot_alpha: float = 0.75,
        ax: Canvas = None,
        **kwargs: object,
    ) -> Picture:
        """Studentised residuals against leverage, with larger marks for more influential rows.

        Parameters
        ----------
        external
            Whether the residuals are studentised externally.
        alpha
            Rows are labelled, up to 40, if their residual is significant at this level or their
            leverage is over twice the mean.
        criterion
            What the marks' areas follow: "cooks" or "dffits".
        size, plot_alpha, **kwargs
            The largest mark's width in points, the opacity, and options of Matplotlib's ``scatter``.
        ax
            The Matplotlib axes to draw on; by default new ones.

        Returns
        -------
        The figure.
        """
        check_choice("criterion", criterion := criterion.lower(), ("cooks", "cook", "dffits"))
        self._working.check_inexact()
        measure = np.nan_to_num(np.abs(self.dffits[0]) if criterion == "dffits" else self.cooks_d)
        areas = _SMALLEST_MARK**2 + measure / (measure.max() or 1) * (size**2 - _SMALLEST_MARK**2)
        x, ax = self.hat_matrix_diag, canvas.tight_axes(ax)
        y = self.resid_studentized_external if external else self.resid_studentized_internal
        colour = {} if {"c", "color"} & kwargs.keys() else {"color": canvas.SKY}
        ax.scatter(x, y, areas, alpha=plot_alpha, **colour, **kwargs)
        rows = self._notable(y, alpha, self._fit.df_resid)
        canvas.name_rows(ax, x, y, self._working.design.index, rows)
        canvas.guide(ax.axhline, 0)
        ax.margins(0.12)
        return canvas.titled(ax, "Leverage", "Studentised residual", "Influence").figure

    def plot_index(  # type: ignore[misc]
        self: "Influence",
        y_var: str = "cooks",
        threshold: float | None = None,
        title: str | None = None,
        ax: Canvas = None,
        idx: int = 0,
        **kwargs: object,
    ) -> Picture:
        """One measure against the rows' positions.

        Parameters
        ----------
        y_var, idx
            "cooks", "leverage" or "hat", "resid" for the studentised residuals, or "dfbeta" for the
            DFBETAS of the coefficient at the position `idx`.
        threshold
            Label the rows, up to 40, whose measure is larger than this in size.
        title, **kwargs
            The title, and options of Matplotlib's ``plot``.
        ax
            The Matplotlib axes to draw on; by default new ones.

        Returns
        -------
        The figure.
        """
        measures = {
            "cook": ("Cook's distance", lambda: self.cooks_d),
            "lev": ("Leverage", lambda: self.hat_matrix_diag),
            "hat": ("Leverage", lambda: self.hat_matrix_diag),
            "resid": ("Studentised residual", lambda: self.resid_studentized),
            "dfbeta": (
                f"DFBETAS of {self._working.result.names[idx]}",
                lambda: self.dfbetas[:, idx],
            ),
        }
        key = next((each for each in measures if y_var.lower().startswith(each)), y_var)
        check_choice("y_var", key, measures)
        (name, measure), ax = measures[key], canvas.tight_axes(ax)
        x, y = np.arange(self._working.n), measure()
        canvas.marks(ax, x, y, kwargs)
        canvas.name_rows(ax, x, y, self._working.design.index, _beyond(np.abs(y), threshold or 0))
        return canvas.titled(ax, "Row", name, title or "").figure


def _beyond(sizes: Array, limit: float) -> Array:
    largest = np.argsort(-sizes, kind="stable")[:_MOST_LABELS]
    return largest[sizes[largest] > limit]
