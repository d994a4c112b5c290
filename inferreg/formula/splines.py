"""Spline bases: patsy's, with the same arguments and values, R's natural one, and a nested one."""

from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from inferreg.errors import FormulaError
from inferreg.formula.piecewise import Cubics, b_splines, interpolating
from inferreg.formula.transforms import Training, Transform, tabulate, varying_range, whole_number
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
    if df is not None:
        df = whole_number("df", df, max(fewest, 1), MAX_LEVELS)
    if knots is None:
        if df is None:
            raise FormulaError("A spline needs df= or knots=.")
        levels = np.linspace(0, 1, df - fewest + 2)[1:-1]
        knots = data.quantiles(levels, bounds if distinct else None) if len(levels) else ()
    inner = np.sort(np.asarray(knots, dtype=float).ravel())
    if df is not None and len(inner) != df - fewest:
        raise FormulaError(f"df={df} needs {df - fewest} knots, not {len(inner)}. Give only one.")
    if not ((bounds[0] <= inner) & (inner <= bounds[1])).all():
        raise FormulaError(f"Knots must lie between {bounds[0]:g} and {bounds[1]:g}.")
    return inner


def _distinct(bounds: tuple[float, float], inner: Array) -> Array:
    """The knots with the bounds at their ends."""
    every = np.concatenate([bounds[:1], inner, bounds[1:]])
    if not (np.diff(every) > 0).all():
        raise FormulaError("The knots must differ from each other and the bounds. Use fewer.")
    return every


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
        degree = whole_number("degree", degree, 0, 50)
        bounds = _bounds(data, lower_bound, upper_bound)
        inner = _inner_knots(data, knots, df, degree + include_intercept, bounds, distinct=False)
        every = np.sort(np.concatenate([bounds * (degree + 1), inner]))
        return cls(every, degree, bool(include_intercept))

    def __call__(self, x: Array) -> Array:
        width = len(self.knots) - self.degree - 2 + self.intercept
        return tabulate(partial(b_splines, self.knots, self.degree), x, width)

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
        every = _distinct(bounds, inner)
        return cls(every, _constrained(constraints, data, cls(every)))

    @cached_property
    def _cubics(self) -> Cubics:
        values = (
            np.eye(len(self.knots) - self.cyclic) if self.projection is None else self.projection
        )
        return interpolating(self.knots, values, self.cyclic)

    def __call__(self, x: Array) -> Array:
        return self._cubics(x)

    def support(self) -> tuple[float, float]:
        return self._cubics.support()


@record("cc")
class CyclicSpline(NaturalSpline):
    """``cc(x, df=, knots=)``: cubic splines that repeat beyond their bounds."""

    cyclic: ClassVar[bool] = True


@record("ns")
class NaturalBSpline(NaturalSpline):
    """``ns(x, df)``: R's natural cubic splines, with its knots and its columns."""

    @classmethod
    def learn(  # type: ignore[override]
        cls,
        data: Training,
        df: int | None = None,
        knots: Any = None,
        intercept: bool = False,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
    ) -> Self:
        bounds, first = _bounds(data, lower_bound, upper_bound), 0 if intercept else 1
        inner = _inner_knots(data, knots, df, 2 - first, bounds, distinct=False)
        every = _distinct(bounds, inner)
        padded, values = np.pad(every, 3, mode="edge"), np.empty((len(every) + 2, len(every)))
        b_splines(padded, 3, every, values)
        # At each bound only three B-splines bend, in these proportions.
        bends = np.zeros((len(values), 2))
        near, far = padded[4:6] - bounds[0], bounds[1] - padded[-6:-4]
        bends[:3, 0], bends[-3:, 1] = (near[1], -near.sum(), near[0]), (far[1], -far.sum(), far[0])
        straight = np.linalg.qr(bends[first:], mode="complete")[0][:, 2:]
        return cls(every, values[first:].T @ straight)


@record("spline")
class NestedSpline(NaturalSpline):
    """``spline(x, k)``: natural cubic splines, of which the first j columns are ``spline(x, j)``.

    The first column is a line. Each later one adds a knot, at the quantiles 1/2, 1/4, 3/4, 1/8,
    5/8, … of the distinct values, and is 1 at that knot and 0 at the earlier ones.
    """

    @classmethod
    def learn(cls, data: Training, k: int) -> Self:  # type: ignore[override]
        k, bounds = whole_number("k", k, 1, 200), varying_range(data)
        levels = np.array([int(f"{j:b}"[::-1], 2) / 2 ** j.bit_length() for j in range(1, k)])
        added = np.concatenate([bounds, data.quantiles(levels, bounds) if k > 1 else ()])
        knots, values = np.unique(added), []
        if len(knots) <= k:
            raise FormulaError("The variable has too few distinct values. Use a smaller k.")
        for j in range(1, k + 1):
            so_far = np.sort(added[: j + 1])
            values.append(interpolating(so_far, (so_far == added[j])[:, None] * 1.0)(knots))
        return cls(knots, np.hstack(values))


@record("te")
class Tensor(Transform):
    """``te(a, b)``: every product of one column from each basis."""

    projection: Array | None = None
    variadic = True

    @classmethod
    def learn(cls, data: Training, constraints: Any = None) -> Self:
        return cls(_constrained(constraints, data, cls()))

    def __call__(self, *bases: Array) -> Array:
        n = len(bases[0])
        product, *others = (np.atleast_2d(basis.T) for basis in bases)
        for columns in others:
            out = np.empty((len(product), len(columns), n))
            product = np.multiply(product[:, None], columns, out=out).reshape(
                len(out) * len(columns), n
            )
        return (product if self.projection is None else self.projection.T @ product).T
