"""A sample against a distribution."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from inferreg.absent import explaining
from inferreg.arguments import Canvas, Continuous, Picture
from inferreg.errors import DataError, InferregError, check_choice
from inferreg.records import Array
from inferreg.report import canvas
from inferreg.stats.stattools import floats

__getattr__ = explaining(__name__)


def _or_normal(dist: Any) -> Any:
    from scipy.stats import norm

    return norm if dist is None else dist


class ProbPlot:
    """A sample's quantiles and probabilities beside those of a distribution.

    Parameters
    ----------
    data, dist, fit, distargs, a, loc, scale
        As for `qqplot`.

    Attributes
    ----------
    sorted_data, sample_quantiles, sample_percentiles
        The values in order; the same, standardised if `fit`; and the chance of one below each.
    theoretical_percentiles, theoretical_quantiles
        Where the distribution expects them, as chances and as values.
    """

    def __init__(
        self,
        data: ArrayLike,
        dist: Continuous = None,
        fit: bool = False,
        distargs: Sequence[float] = (),
        a: float = 0,
        loc: float = 0,
        scale: float = 1,
    ) -> None:
        values = np.squeeze(floats(data, "A probability plot"))
        if values.ndim != 1 or np.isinf(values).any() or np.isnan(values).all():
            raise DataError(
                "A probability plot takes one column of finite values, as res.resid is."
            )
        self.sorted_data = self.sample_quantiles = np.sort(values[~np.isnan(values)])
        self.nobs, self.dist = len(self.sorted_data), _or_normal(dist)
        if not callable(self.dist):
            if fit or len(distargs) or (loc, scale) != (0, 1):
                raise InferregError(
                    "dist has its parameters, so takes no fit, distargs, loc or scale."
                )
        elif fit:
            self.fit_params = *shapes, loc, scale = self.dist.fit(self.sorted_data)
            self.dist, self.sample_quantiles = self.dist(*shapes), (self.sorted_data - loc) / scale
        else:
            self.dist = self.dist(*distargs, loc=loc, scale=scale)
        self.theoretical_percentiles = (np.arange(self.nobs) + 1 - a) / (self.nobs + 1 - 2 * a)
        self.theoretical_quantiles = self.dist.ppf(self.theoretical_percentiles)
        self.sample_percentiles = self.dist.cdf(self.sample_quantiles)

    def qqplot(
        self,
        xlabel: str | None = None,
        ylabel: str | None = None,
        line: str | None = None,
        *,
        ax: Canvas = None,
        **plotkwargs: object,
    ) -> Picture:
        """The sample's quantiles against the distribution's.

        Parameters
        ----------
        xlabel, ylabel
            The axes' labels.
        line, ax, **plotkwargs
            As for `qqplot`.

        Returns
        -------
        The figure.
        """
        labels = xlabel or "Theoretical quantile", ylabel or "Sample quantile"
        points = self.theoretical_quantiles, self.sample_quantiles
        return _drawn(ax, points, labels, line, self.dist, plotkwargs)

    def ppplot(
        self,
        xlabel: str | None = None,
        ylabel: str | None = None,
        line: str | None = None,
        *,
        ax: Canvas = None,
        **plotkwargs: object,
    ) -> Picture:
        """The chance of a value below each of the sample's, against what its rank suggests.

        Parameters
        ----------
        xlabel, ylabel, line, ax, **plotkwargs
            As for `ProbPlot.qqplot`.

        Returns
        -------
        The figure.
        """
        from scipy.stats import uniform

        labels = xlabel or "Theoretical probability", ylabel or "Sample probability"
        points = self.theoretical_percentiles, self.sample_percentiles
        return _drawn(ax, points, labels, line, uniform, plotkwargs)


def _drawn(
    ax: Any,
    points: tuple[Array, Array],
    labels: tuple[str, str],
    line: str | None,
    dist: Any,
    options: dict[str, Any],
) -> Picture:
    ax = canvas.tight_axes(ax)
    canvas.marks(ax, *points, options)
    if line:
        qqline(ax, line, *points, dist)
    ax.set(xlabel=labels[0], ylabel=labels[1])
    return ax.figure


def qqplot(
    data: ArrayLike,
    dist: Continuous = None,
    distargs: Sequence[float] = (),
    a: float = 0,
    loc: float = 0,
    scale: float = 1,
    fit: bool = False,
    line: str | None = None,
    ax: Canvas = None,
    **plotkwargs: object,
) -> Picture:
    """A sample's quantiles against those of a distribution.

    Parameters
    ----------
    data
        The values; missing ones are dropped. For a weighted fit's residuals, use ``res.wresid``.
    dist, distargs, loc, scale
        One of SciPy's distributions, by default the normal, and its parameters unless it has them.
    a
        The i-th of n values is drawn at the probability (i − a)/(n + 1 − 2a).
    fit
        Estimate the parameters, and standardise the values by that location and scale.
    line
        A reference line, as for `qqline`.
    ax
        The Matplotlib axes to draw on; by default new ones.
    **plotkwargs
        Options of Matplotlib's ``plot``, for the points.

    Returns
    -------
    The figure.
    """
    return ProbPlot(data, dist, fit, distargs, a, loc, scale).qqplot(line=line, ax=ax, **plotkwargs)  # type: ignore[arg-type]


def qqline(
    ax: Canvas,
    line: str,
    x: ArrayLike | None = None,
    y: ArrayLike | None = None,
    dist: Continuous = None,
    fmt: str = "",
    **lineoptions: object,
) -> None:
    """Add a reference line to a Q–Q plot.

    Parameters
    ----------
    ax
        The Matplotlib axes.
    line
        "45" for y = x, "s" for the sample's mean plus x standard deviations, "r" for least squares,
        or "q" for the line through the quartiles.
    x, y, dist
        The theoretical and sample quantiles, and the distribution, by default the normal.
    fmt, **lineoptions
        A format and options of Matplotlib's ``plot``.
    """
    check_choice("line", line, ("45", "s", "r", "q"))
    axes = canvas.tight_axes(ax)
    if line == "45":
        limits = [*axes.get_xlim(), *axes.get_ylim()]
        ends, intercept, slope = np.array([min(limits), max(limits)]), 0.0, 1.0
        axes.set(xlim=ends, ylim=ends)
    elif x is None or y is None:
        raise InferregError(f"line={line!r} needs the plot's x and y.")
    else:
        x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
        ends, intercept, slope = np.array([x.min(), x.max()]), y.mean(), y.std()
        if line == "q":
            x, y = _or_normal(dist).ppf([0.25, 0.75]), np.quantile(y, [0.25, 0.75])
        if line != "s":
            slope, intercept = np.polyfit(np.asarray(x), np.asarray(y), 1)
    style = lineoptions if fmt else canvas.styled(lineoptions, color=canvas.VERMILION)
    axes.plot(ends, intercept + slope * ends, fmt, **style)
