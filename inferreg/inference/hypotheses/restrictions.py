"""Linear restrictions Rβ = q, however the user writes them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inferreg.errors import FormulaError, listing, nearest
from inferreg.formula.hypothesis import parse_hypothesis
from inferreg.records import Array


class Restrictions(NamedTuple):
    """R and q, and each restriction in words."""

    matrix: Array
    values: Array
    labels: list[str]


def restrictions(hypothesis: Any, names: Sequence[Any]) -> Restrictions:
    """Read text, a list of texts, a dict of values by name, a matrix R, or a pair (R, q)."""
    names, values = [str(name) for name in names], np.zeros(1)
    if (
        isinstance(hypothesis, list | tuple)
        and hypothesis
        and all(isinstance(h, str) for h in hypothesis)
    ):
        hypothesis = ", ".join(hypothesis)
    try:
        if isinstance(hypothesis, str):
            matrix, values = parse_hypothesis(hypothesis, names)
        elif isinstance(hypothesis, Mapping):
            matrix = np.eye(len(names))[[position(name, names) for name in hypothesis]]
            values = np.array(list(hypothesis.values()), dtype=float)
        else:
            if isinstance(hypothesis, tuple) and len(hypothesis) == 2 and np.ndim(hypothesis[0]):
                hypothesis, values = hypothesis[0], np.asarray(hypothesis[1], dtype=float).ravel()
            matrix = _matrix(hypothesis, names)
        values = np.broadcast_to(values, len(matrix))
    except (TypeError, ValueError) as error:
        if isinstance(error, FormulaError):
            raise
        matrix = np.zeros((0, 0))
    if matrix.shape[1:] != (len(names),) or not np.isfinite(matrix).all() or not len(matrix):
        raise FormulaError(
            f"A hypothesis is text such as 'x1 = x2', a matrix R with a column for each of the "
            f"{len(names)} coefficients, or a pair (R, q) with a value in q for each row of R."
        )
    if not matrix.any(axis=1).all():
        raise FormulaError("A restriction involves no coefficient. Remove it.")
    labels = [_in_words(row, value, names) for row, value in zip(matrix, values, strict=True)]
    return Restrictions(matrix, values, labels)


def _matrix(given: Any, names: list[str]) -> Array:
    """R as an array. Columns labelled with text are matched by name."""
    frame = given.to_frame().T if isinstance(given, pd.Series) else given
    if isinstance(frame, pd.DataFrame) and all(isinstance(name, str) for name in frame.columns):
        matrix = np.zeros((len(frame), len(names)))
        matrix[:, [position(name, names) for name in frame.columns]] = frame
        return matrix
    return np.atleast_2d(np.asarray(given, dtype=float))


def position(name: Any, names: Sequence[Any]) -> int:
    """Where a coefficient is, given its name with any spacing, or its number."""
    if name in names:
        return names.index(name)
    if isinstance(name, int | np.integer) and -len(names) <= name < len(names):
        return int(name) % len(names)
    squeezed = ["".join(str(each).split()) for each in names]
    if "".join(str(name).split()) in squeezed:
        return squeezed.index("".join(str(name).split()))
    close = nearest(str(name), names)
    hint = f"Did you mean {close!r}?" if close else f"The names are {listing(names, 10)}."
    raise FormulaError(f"There is no coefficient {name!r}. {hint}")


def _in_words(row: Array, value: float, names: Sequence[str]) -> str:
    terms = "".join(
        (" - " if row[j] < 0 else " + ")
        + ("" if abs(row[j]) == 1 else f"{abs(row[j]):g} ")
        + names[j]
        for j in np.flatnonzero(row).tolist()
    )
    return f"{terms.removeprefix(' + ').strip()} = {value:zg}"
