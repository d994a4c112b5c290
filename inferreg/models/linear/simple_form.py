"""The fit of a straight line, worked as a textbook does it."""

from dataclasses import dataclass

import numpy as np

from inferreg.records import Array
from inferreg.report import Displayable, Latex, Report, Table, integer, significant


@dataclass(frozen=True, eq=False, repr=False)
class SimpleForm(Displayable):
    """y = a·x + b + ε in terms of sample means, written m(·).

    The estimates (â, b̂) are normal about (a, b) with covariance σ²/(nS²) · `Sigma`. With
    weights, the means are weighted and n is the sum of the weights.

    Attributes
    ----------
    slope, intercept
        â and b̂.
    x_mean, y_mean, x_var, xy_cov
        m(x), m(y), S² = m(x²) − m(x)² and m(xy) − m(x)m(y). The divisor is n.
    r
        Pearson's correlation.
    """

    x_name: str
    y_name: str
    n: float
    slope: float
    intercept: float
    x_mean: float
    y_mean: float
    x_var: float
    xy_cov: float
    r: float
    scale: float

    @property
    def Sigma(self) -> Array:
        """[[1, −m(x)], [−m(x), m(x²)]], with the slope first."""
        return np.array([[1, -self.x_mean], [-self.x_mean, self.x_var + self.x_mean**2]])

    def summary(self) -> Report:
        """Each quantity with its formula and value."""
        mean_x, mean_y, square = r"\bar{x}", r"\bar{y}", r"\overline{x^2}"
        n, scale = self.n, self.scale
        lines = [
            ("Mean of x", "m(x)", mean_x, self.x_mean),
            ("Mean of y", "m(y)", mean_y, self.y_mean),
            ("Variance of x", "S² = m(x²) − m(x)²", rf"S^2 = {square} - {mean_x}^2", self.x_var),
            (
                "Covariance",
                "c = m(xy) − m(x) m(y)",
                rf"c = \overline{{xy}} - {mean_x}{mean_y}",
                self.xy_cov,
            ),
            ("Slope", "a = c / S²", r"\hat{a} = c / S^2", self.slope),
            (
                "Intercept",
                "b = m(y) − a m(x)",
                rf"\hat{{b}} = {mean_y} - \hat{{a}}{mean_x}",
                self.intercept,
            ),
            ("Correlation", "r = c / (S Sy)", "r = c / (S S_y)", self.r),
            (
                "Error variance",
                "σ² = RSS / (n − 2)",
                r"\hat\sigma^2 = \mathrm{RSS} / (n - 2)",
                self.scale,
            ),
            (
                "Variance of slope",
                "σ² / (n S²)",
                r"\hat\sigma^2 / (n S^2)",
                scale / (n * self.x_var),
            ),
        ]
        steps = [
            [name, Latex(f"${tex}$", text), significant(value, 6)]
            for name, text, tex, value in lines
        ]
        sigma = [
            [name, *(significant(value, 6) for value in row)]
            for name, row in zip("ab", self.Sigma, strict=True)
        ]
        return Report(
            f"y = a x + b, with y = {self.y_name}, x = {self.x_name} and n = {integer(self.n)}",
            [Table(steps, ["", "formula", "value"]), Table(sigma, ["Σ", "a", "b"])],
            ["The covariance of (a, b) is σ²/(n S²) · Σ, where Σ = [[1, −m(x)], [−m(x), m(x²)]]."],
        )
