"""The error of a fitting procedure, split by simulation into bias², variance and noise."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.arguments import Data
from inferreg.data.mask import numbers
from inferreg.data.source import Source
from inferreg.errors import DataError, FitError, InferregError, check_whole, count
from inferreg.models.base import Model
from inferreg.progress import progress
from inferreg.records import Array
from inferreg.report import Displayable, Report, Table
from inferreg.results.base import Results
from inferreg.seeds import generator

Procedure = Callable[[pd.DataFrame], Any]


@dataclass(frozen=True, eq=False, repr=False)
class BiasVariance(Displayable):
    """The expected squared error in predicting a new response, and its parts.

    Each part is a mean over the rows predicted: a number, or a Series for a dict of procedures.

    Attributes
    ----------
    table
        A row for each procedure, with `bias2`, `variance`, `noise`, `mse`, and `mse_se`, the
        standard error that `mse` has from the simulation.
    pointwise
        A row for each row predicted, with the `truth`, and the `mean`, `bias` and `variance` of
        its predictions. For a dict of procedures, their labels are the first level of columns.
    reps
        The number of simulated data sets.
    """

    table: pd.DataFrame
    pointwise: pd.DataFrame
    reps: int

    def _part(self, name: str) -> Any:
        several = isinstance(self.pointwise.columns, pd.MultiIndex)
        return self.table[name].copy() if several else float(self.table[name].iloc[0])

    @property
    def bias2(self) -> "float | pd.Series":
        """(E f̂ − f)², less the part of its estimate that is only the simulation's error."""
        return self._part("bias2")

    @property
    def variance(self) -> "float | pd.Series":
        """E(f̂ − E f̂)²."""
        return self._part("variance")

    @property
    def noise(self) -> "float | pd.Series":
        """σ², which no procedure can remove."""
        return self._part("noise")

    @property
    def mse(self) -> "float | pd.Series":
        """`bias2` + `variance` + `noise`."""
        return self._part("mse")

    def summary(self) -> Report:
        """The table."""
        note = f"From {self.reps:,} simulated data sets; mse = bias2 + variance + noise."
        return Report("Bias and Variance", [Table.from_frame(self.table)], [note])


class _Errors:
    """Running moments of one procedure's errors, by Welford's updates."""

    def __init__(self, n: int) -> None:
        self.mean, self.squares = np.zeros((2, n))
        self.losses: list[float] = []

    def add(self, errors: Array) -> None:
        self.losses.append(float(np.mean(errors**2)))
        step = errors - self.mean
        self.mean += step / len(self.losses)
        self.squares += step * (errors - self.mean)

    @property
    def variance(self) -> Array:
        return self.squares / (len(self.losses) - 1)

    def parts(self, noise: float) -> dict[str, float]:
        total = float(np.mean(self.losses))
        variance = min(float(self.variance.mean()), total)
        return {
            "bias2": total - variance,
            "variance": variance,
            "noise": noise,
            "mse": total + noise,
            "mse_se": float(np.std(self.losses, ddof=1)) / len(self.losses) ** 0.5,
        }


def bias_variance(
    fit: Procedure | Mapping[Any, Procedure],
    truth: Callable[[pd.DataFrame], Any],
    data: Data,
    sigma: float | str | Callable[[pd.DataFrame], ArrayLike] = 1.0,
    reps: int = 200,
    seed: int | None = 0,
    *,
    at: "Data | None" = None,
    response: str = "y",
) -> BiasVariance:
    """Split a procedure's prediction error: E(y − f̂)² = (E f̂ − f)² + Var f̂ + σ².

    The predictors stay fixed. Each repetition draws y = f + σ·N(0, 1), fits, and predicts.

    Parameters
    ----------
    fit
        Maps a frame with a simulated response to a result, or to anything with a `predict`
        that takes a frame. A dict of such functions runs each on the same simulated data.
    truth
        Maps a frame to the true mean f of each row.
    data
        The predictors.
    sigma
        The noise's standard deviation: a number, a column's name, or a function of a frame.
    reps, seed
        The number of repetitions, and the seed of their noise.
    at
        The rows to predict. By default, `data`.
    response
        The name of the simulated column.

    Examples
    --------
    A line through 50 rows has variance σ² × 2/50, and here no bias:

    >>> import numpy as np
    >>> import inferreg as ir
    >>> data = {"x": np.linspace(0, 1, 50)}
    >>> def line(frame):
    ...     return ir.ols("y ~ x", frame).fit()
    >>> parts = ir.bias_variance(line, lambda frame: 3 * frame.x, data, reps=500)
    >>> print(f"{parts.bias2:.2f} + {parts.variance:.2f} + {parts.noise:.2f} = {parts.mse:.2f}")
    0.00 + 0.04 + 1.00 = 1.04
    """
    procedures = dict(fit) if isinstance(fit, Mapping) else {"fit": fit}
    if not procedures or not all(map(callable, [*procedures.values(), truth])):
        raise InferregError(
            "fit and truth must be functions of a frame, such as "
            "lambda d: ols('y ~ x', d).fit() and lambda d: np.sin(d.x)."
        )
    check_whole("reps", reps, 2)
    frame, mean, spread = _world(data, truth, sigma)
    new, target, new_spread = (frame, mean, spread) if at is None else _world(at, truth, sigma)
    errors = {label: _Errors(len(new)) for label in procedures}
    rng = generator(seed)
    for _ in progress(range(reps), "Simulating"):
        y = mean + spread * rng.standard_normal(len(frame))
        for label, procedure in procedures.items():
            result = procedure(frame.assign(**{response: y}))
            errors[label].add(_predictions(result, new, at is None, response) - target)
    noise = float(np.mean(new_spread**2))
    table = pd.DataFrame([each.parts(noise) for each in errors.values()], list(errors))
    columns = [
        {"truth": target, "mean": target + each.mean, "bias": each.mean, "variance": each.variance}
        for each in errors.values()
    ]
    frames = [pd.DataFrame(each, new.index) for each in columns]
    pointwise = pd.concat(frames, axis=1, keys=list(errors) if isinstance(fit, Mapping) else None)
    return BiasVariance(table, pointwise, int(reps))


def _world(data: Any, truth: Callable[..., Any], sigma: Any) -> tuple[pd.DataFrame, Array, Array]:
    """A table as a frame, with each row's true mean and standard deviation."""
    source = Source(data)
    frame = pd.DataFrame(source.columns(), source.index)
    specs = {
        "truth": truth(frame.copy()),
        "sigma": sigma(frame.copy()) if callable(sigma) else sigma,
    }
    mean, spread = (numbers(source.per_row(spec, name), name) for name, spec in specs.items())
    if not source.n or not np.isfinite(mean).all():
        raise DataError(
            "truth must give a number for every row. Drop the rows with missing values."
        )
    if not (np.isfinite(spread) & (spread >= 0)).all():
        raise DataError("sigma is a standard deviation, and must be zero or more on every row.")
    return frame, mean, spread


def _predictions(result: Any, new: pd.DataFrame, same_rows: bool, response: str) -> Array:
    if isinstance(result, Model) or not hasattr(result, "predict"):
        raise InferregError(
            f"fit must return a fitted result, not {type(result).__name__}. End it with .fit()."
        )
    if isinstance(result, Results) and result.schema.formula is None:
        if not same_rows:
            raise InferregError("To predict other rows with at=, make the model from a formula.")
        values = result.predict()
    else:
        if isinstance(result, Results) and result.schema.responses[0].expression.column != response:
            raise InferregError(
                f"The model's response is {result.schema.endog_name}, but the simulated one is "
                f"{response!r}. Change the formula, or pass response=."
            )
        values = result.predict(new)
    values = np.asarray(values, dtype=float)
    if values.shape not in ((len(new),), (len(new), 1)):
        raise FitError(f"fit must predict one value for each of {count(len(new), 'row')}.")
    if lacking := np.count_nonzero(~np.isfinite(values)):
        raise FitError(
            f"The prediction is missing on {count(lacking, 'row')}. Drop the rows with missing "
            "predictors, and any that the model cannot predict."
        )
    return values.ravel()
