"""Values that carry their derivatives through arithmetic and NumPy's functions."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from inferreg.inference.margins.differences import derivative
from inferreg.records import Array


def chain_product(first: Any, second: Any) -> Any:
    """A product in the chain rule, where zero wins over infinity, as in exp(b·log x) at x = 0."""
    if type(first) is int and first == 1:
        return second
    if type(second) is int and second == 1:
        return first
    product = first * second
    if np.isnan(product).any():
        return np.where((first == 0) | (second == 0), 0.0, product)
    return product


_UNARY: dict[str, Callable[[Any, Any], Any]] = {
    "negative": lambda x, f: -1,
    "positive": lambda x, f: 1,
    "absolute fabs": lambda x, f: np.copysign(1.0, x),
    "square": lambda x, f: 2 * x,
    "sqrt": lambda x, f: 0.5 / f,
    "cbrt": lambda x, f: 1 / (3 * f * f),
    "reciprocal": lambda x, f: -f * f,
    "exp": lambda x, f: f,
    "exp2": lambda x, f: f * math.log(2),
    "expm1": lambda x, f: np.exp(x),
    "log": lambda x, f: 1 / x,
    "log2": lambda x, f: 1 / (x * math.log(2)),
    "log10": lambda x, f: 1 / (x * math.log(10)),
    "log1p": lambda x, f: 1 / (1 + x),
    "sin": lambda x, f: np.cos(x),
    "cos": lambda x, f: -np.sin(x),
    "tan": lambda x, f: 1 + f * f,
    "arcsin": lambda x, f: (1 - x * x) ** -0.5,
    "arccos": lambda x, f: -((1 - x * x) ** -0.5),
    "arctan": lambda x, f: 1 / (1 + x * x),
    "sinh": lambda x, f: np.cosh(x),
    "cosh": lambda x, f: np.sinh(x),
    "tanh": lambda x, f: np.cosh(x) ** -2,
    "arcsinh": lambda x, f: 1 / np.hypot(x, 1),
    "arccosh": lambda x, f: (x * x - 1) ** -0.5,
    "arctanh": lambda x, f: 1 / (1 - x * x),
    "deg2rad radians": lambda x, f: math.pi / 180,
    "rad2deg degrees": lambda x, f: 180 / math.pi,
}
_BINARY: dict[str, tuple[Callable[[Any, Any, Any], Any], ...]] = {
    "add": (lambda x, y, f: 1, lambda x, y, f: 1),
    "subtract": (lambda x, y, f: 1, lambda x, y, f: -1),
    "multiply": (lambda x, y, f: y, lambda x, y, f: x),
    "divide": (lambda x, y, f: 1 / y, lambda x, y, f: -f / y),
    "power float_power": (
        lambda x, y, f: chain_product(y, x ** (y - 1)),
        lambda x, y, f: chain_product(f, np.log(x)),
    ),
    "remainder fmod": (lambda x, y, f: 1, lambda x, y, f: np.rint((f - x) / y)),
    "maximum minimum fmax fmin": (lambda x, y, f: 1.0 * (f == x), lambda x, y, f: 1.0 * (f != x)),
    "hypot": (lambda x, y, f: x / f, lambda x, y, f: y / f),
    "arctan2": (lambda x, y, f: y / (x * x + y * y), lambda x, y, f: -x / (x * x + y * y)),
    "logaddexp": (lambda x, y, f: np.exp(x - f), lambda x, y, f: np.exp(y - f)),
    "logaddexp2": (lambda x, y, f: np.exp2(x - f), lambda x, y, f: np.exp2(y - f)),
    "copysign": (lambda x, y, f: np.copysign(1.0, x * y), lambda x, y, f: 0.0),
}
_PARTIALS: dict[Any, tuple[Callable[..., Any], ...]] = {
    getattr(np, name): partials
    for names, partials in ({k: (v,) for k, v in _UNARY.items()} | _BINARY).items()
    for name in names.split()
} | {np.where: (lambda c, *_: 0.0, lambda c, *_: 1.0 * (c != 0), lambda c, *_: 1.0 * (c == 0))}
"""A function's slope in each argument, given all the arguments and then its value."""

_STEPS = (np.sign, np.floor, np.ceil, np.rint, np.trunc, np.floor_divide, np.heaviside)


class Dual(NDArrayOperatorsMixin):
    """A number or an array, with its `slopes` in those variables that it depends on."""

    def __init__(self, value: Any, slopes: dict[int, Any]) -> None:
        self.value, self.slopes = value, slopes

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return NotImplemented if method != "__call__" or options else apply(function, inputs, {})

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        if function is np.clip and len(arguments) == 3 and not keywords:
            value, low, high = arguments
            value = value if low is None else np.maximum(value, low)
            return value if high is None else np.minimum(value, high)
        return apply(function, arguments, keywords) if function is np.where else NotImplemented

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("An array would lose the derivatives.")

    def __bool__(self) -> bool:
        return bool(self.value)


def apply(
    function: Any, arguments: Any, keywords: dict[str, Any], call: Any = operator.call
) -> Any:
    """A function of values that may be dual. `call` gives its plain value, and may refuse to."""
    if function in _PARTIALS and not keywords and len(arguments) == len(_PARTIALS[function]):
        values = [np.asarray(_value(each), dtype=float)[()] for each in arguments]
        value = call(function, *values)
        pairs = zip(arguments, _PARTIALS[function], strict=True)
        return _chain(value, [(x, rule(*values, value)) for x, rule in pairs if type(x) is Dual])
    given = [*arguments, *keywords.values()]

    def run(values: list[Any], call: Any = operator.call) -> Any:
        named = dict(zip(keywords, values[len(arguments) :], strict=True))
        return call(function, *values[: len(arguments)], **named)

    value, duals = run(_swapped(given, _copied), call), {id(x): x for x in _duals(given)}
    if not duals or function in _STEPS or np.asarray(value).dtype == bool:
        return value
    if not isinstance(function, np.ufunc) and function is not np.where:
        # Code that needs true arrays may fail in any way, and is then left to finite differences.
        with suppress(Exception):
            traced = run(_swapped(given, lambda x: x if type(x) is Dual else _copied(x)))
            if np.allclose(traced.value, value, rtol=1e-12, atol=0, equal_nan=True):
                return traced

    def slope(dual: Dual) -> Array:
        def moved(to: Any) -> Array:
            return np.asarray(run(_swapped(given, lambda x: to if x is dual else _copied(x)), call))

        return _differenced(moved, dual.value, np.asarray(value))

    return _chain(np.asarray(value), [(each, slope(each)) for each in duals.values()])


def _chain(value: Any, partials: list[tuple[Dual, Any]]) -> Any:
    slopes: dict[int, Any] = {}
    for argument, partial in partials:
        for variable, slope in argument.slopes.items():
            term = chain_product(partial, slope)
            slopes[variable] = slopes[variable] + term if variable in slopes else term
    return Dual(value, slopes) if slopes else value


def _differenced(function: Callable[[Any], Array], at: Any, value: Array) -> Array:
    """The slope of a function, which has this `value`, in one number or in each row's own."""
    if np.ndim(at):

        def on_rows(rows: Array, x: Array) -> Array:
            moved = np.array(at)
            moved[rows] = x
            return function(moved)[rows]

        return derivative(on_rows, at)
    # A number that happens to be near zero says nothing of the scale on which it acts.
    scale, faint = abs(at) or 1.0, 1e-7 * np.abs(value).max()
    while scale < 1 and np.abs(function(at + 1e-4 * scale) - value).max() < faint:
        scale *= 30
    slope = derivative(lambda _, u: function(at + u[0] * scale).reshape(-1, 1), np.zeros(1))
    return slope.reshape(value.shape) / scale


def _value(item: Any) -> Any:
    return item.value if type(item) is Dual else item


def _copied(item: Any) -> Any:
    """A plain value, which a user's function is free to write to."""
    item = _value(item)
    return item.copy() if isinstance(item, np.ndarray) else item


def _swapped(item: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(item, list | tuple):
        return type(item)(_swapped(each, change) for each in item)
    return change(item)


def _duals(item: Any) -> Iterator[Dual]:
    if type(item) is Dual:
        yield item
    elif isinstance(item, list | tuple):
        for each in item:
            yield from _duals(each)
