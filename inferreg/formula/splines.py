"""patsy's spline bases, with the same arguments and values, evaluated by SciPy."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from inferreg.errors import FormulaError
from inferreg.formula.transforms import Training, Transform
from inferreg.limits import MAX_LEVELS
from inferreg.records import Array, record


def _bounds(data: Training, lower: float | None, upper: float | None) -> tuple[float, float]:
    least, greatest = data.range()
    bounds = float(least if lower is None else lower), float(greatest if upper is None else upper)
    if not bounds[0] < bounds[1]:
        raise FormulaError("A spline needs values that vary, and lower_bound below upper_bound.")
    return bounds


def _inner_knots(
    data: Training,
    knots: Any,
    df: int | None,
    fewest: int,
    bounds: tuple[float, float],
    distinct: bool,
) -> Array:
    """The knots given, or ``df − fewest`` of them at evenly spaced quantiles."""
    if df is not None and not fewest <= df <= MAX_LEVELS:
        raise FormulaError(f"df must be from {fewest} to {MAX_LEVELS:,} here, not {df}.")
    if knots is None:
        if df is None:
            raise FormulaError("A spline needs df= or knots=.")
        levels = np.linspace(0, 1, df - fewest + 2)[1:-1]
        knots = data.quantiles(levels, bounds if distinct else None)
    inner = np.sort(np.asarray(knots, dtype=float).ravel())
    if df is not None and len(inner) != df - fewest:
        raise FormulaError(f"df={df} needs {df - fewest} knots, not {len(inner)}. Give only one.")
    if ((inner < bounds[0]) | (inner > bounds[1])).any():
        raise FormulaError(f"Knots must lie between {bounds[0]:g} and {bounds[1]:g}.")
    return inner


def _constrained(constraints: Any, data: Training, basis: Any) -> Array | None:
    """Columns that span the coefficients which meet the constraints."""
    if constraints is None:
        return None
    centred = isinstance(constraints, str) and constraints == "center"
    matrix = np.atleast_2d(data.mean(basis) if centred else np.asarray(constraints, dtype=float))
    return np.linalg.qr(matrix.T, mode="complete")[0][:, len(matrix) :]


@record("bs")
class BSpline(Transform):
    """``bs(x, df=, knots=, degree=3)``: a B-spline basis. Its end pieces continue outside."""

    knots: Array
    degree: int
    intercept: bool

    @classmethod
    def learn(
        cls,
        data: Training,
        df: int | None = None,
        knots: Any = None,
        degree: int = 3,
        include_intercept: bool = False,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
    ) -> Self:
        if degree not in range(51):
            raise FormulaError(f"degree must be a whole number from 0 to 50, not {degree}.")
        bounds = _bounds(data, lower_bound, upper_bound)
        inner = _inner_knots(data, knots, df, degree + include_intercept, bounds, distinct=False)
        every = np.sort(np.concatenate([bounds * (int(degree) + 1), inner]))
        return cls(every, int(degree), bool(include_intercept))

    def __call__(self, x: Array) -> Array:
        from scipy import interpolate

        size = len(self.knots) - self.degree - 1
        coefficients = np.eye(size)[:, 0 if self.intercept else 1 :]
        return interpolate.BSpline(self.knots, coefficients, self.degree)(x)

    def support(self) -> tuple[float, float]:
        return self.knots[0], self.knots[-1]


@record("cr")
class NaturalSpline(Transform):
    """``cr(x, df=, knots=)``: natural cubic splines, each 1 at one knot and 0 at the others."""

    knots: Array
    projection: Array | None = None
    cyclic: ClassVar[bool] = False

    @classmethod
    def learn(
        cls,
        data: Training,
        df: int | None = None,
        knots: Any = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: Any = None,
    ) -> Self:
        bounds = _bounds(data, lower_bound, upper_bound)
        removed = 0 if constraints is None else len(np.atleast_2d(constraints))
        inner = _inner_knots(data, knots, df, 2 - removed - cls.cyclic, bounds, distinct=True)
        every = np.concatenate([bounds[:1], inner, bounds[1:]])
        if not (np.diff(every) > 0).all():
            raise FormulaError("The knots must differ from each other and the bounds. Use fewer.")
        return cls(every, _constrained(constraints, data, cls(every)))

    @cached_property
    def _spline(self) -> Any:
        from scipy.interpolate import CubicSpline

        size = len(self.knots) - self.cyclic
        values = np.eye(size) if self.projection is None else self.projection
        if self.cyclic:
            return CubicSpline(self.knots, np.vstack([values, values[:1]]), bc_type="periodic")
        return CubicSpline(self.knots, values, bc_type="natural")

    def __call__(self, x: Array) -> Array:
        if self.cyclic:
            return self._spline(x)
        inside = np.clip(x, *self.support())
        basis, beyond = self._spline(inside), np.flatnonzero(np.abs(x - inside) > 0)
        basis[beyond] += (x - inside)[beyond, None] * self._spline(inside[beyond], 1)
        return basis

    def support(self) -> tuple[float, float]:
        return (-np.inf, np.inf) if self.cyclic else (self.knots[0], self.knots[-1])


@record("cc")
class CyclicSpline(NaturalSpline):
    """``cc(x, df=, knots=)``: cubic splines that repeat beyond their bounds."""

    cyclic: ClassVar[bool] = True


@record("te")
class Tensor(Transform):
    """``te(a, b)``: every product of one column from each basis."""

    projection: Array | None = None
    variadic = True

    @classmethod
    def learn(cls, data: Training, constraints: Any = None) -> Self:
        return cls(_constrained(constraints, data, cls()))

    def __call__(self, *bases: Array) -> Array:
        product = np.ones((len(bases[0]), 1))
        for basis in bases:
            product = (product[:, :, None] * basis.reshape(len(basis), 1, -1)).reshape(
                len(basis), -1
            )
        return product if self.projection is None else product @ self.projection
