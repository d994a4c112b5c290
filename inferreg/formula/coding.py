"""Which columns a formula's terms get, as plain data, and how to fill them from the variables."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from patsy import PatsyError, Treatment
from patsy.contrasts import code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term

from inferreg.errors import DataError, FormulaError, listing
from inferreg.formula.indicators import Indicators
from inferreg.formula.parse import Term
from inferreg.limits import MAX_COLUMNS, MAX_FACTORS_IN_TERM
from inferreg.records import Array, record

_FEWEST_SPARSE_COLUMNS = 8


class Factor(NamedTuple):
    """What the coding must know of a variable: its width if numeric, or else its levels."""

    code: str
    width: int = 1
    levels: tuple[Any, ...] | None = None
    contrast: Any = None


@record("contrast")
class Contrast:
    """The columns of one categorical factor.

    Dummies are kept as `positions`, the column of each level or −1 for the reference. Any other
    coding is kept as `matrix`, with a row for each column.
    """

    width: int
    positions: Array | None = None
    matrix: Array | None = None

    def expand(self, codes: Array) -> Array:
        if self.positions is not None:
            return self.positions[codes] == np.arange(self.width)[:, None]
        assert self.matrix is not None
        return self.matrix.take(codes, axis=1)


@record("piece")
class Piece:
    """Adjacent columns: every product of one column from each of some variables.

    The first variable's columns change fastest. `contrasts` has None for a numeric variable.
    """

    start: int
    width: int
    variables: tuple[int, ...]
    contrasts: tuple[Contrast | None, ...]

    @cached_property
    def sparse(self) -> bool:
        """Whether it has many columns, of which each row fills at most one."""
        dummies = [c.width for c in self.contrasts if c and c.positions is not None]
        return (
            self.width >= _FEWEST_SPARSE_COLUMNS
            and math.prod(dummies) == self.width
            and (len(dummies) == sum(c is not None for c in self.contrasts))
        )

    def dense(self, values: Sequence[Array]) -> Array | float:
        """Its columns, as the rows of an array or as something that broadcasts to that."""
        result: Any = None
        for variable, contrast in zip(self.variables, self.contrasts, strict=True):
            part = contrast.expand(values[variable]) if contrast else values[variable]
            if result is None:
                result = part
            elif part.ndim == 1 or result.ndim == 1:
                result = result * part
            else:
                result = (part[:, None] * result).reshape(-1, part.shape[1])
        return 1.0 if result is None else result

    def entries(self, values: Sequence[Array]) -> tuple[Array, Array | None]:
        """For a sparse piece, each row's column (`width` for none) and value (None for ones)."""
        column: Any = 0
        value, stride = None, 1
        for variable, contrast in zip(self.variables, self.contrasts, strict=True):
            if contrast is None:
                value = values[variable] if value is None else value * values[variable]
                continue
            assert contrast.positions is not None
            steps = np.where(contrast.positions < 0, self.width, contrast.positions * stride)
            column = column + steps[values[variable]]
            stride *= contrast.width
        return np.minimum(column, self.width), value


@record("coded-term")
class CodedTerm:
    """A term's name, the code of its factors, and the range of its columns.

    If a reference level was asked for but has a column, `spare` is its place among them: that one
    gives way if they are collinear.
    """

    name: str
    factors: Term
    start: int
    stop: int
    spare: int | None = None

    @property
    def priority(self) -> list[int]:
        return sorted(range(self.start, self.stop), key=lambda j: j - self.start == self.spare)


@record("column-terms")
class ColumnTerms(Sequence[CodedTerm]):
    """A term for each column, made only when it is asked for: there may be tens of thousands."""

    names: tuple[Any, ...]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, at: Any) -> Any:
        j = range(len(self.names))[at]
        if isinstance(j, range):
            return tuple(self[i] for i in j)
        return CodedTerm(str(self.names[j]), (str(self.names[j]),), j, j + 1)


@record("coding")
class Coding:
    """The columns of a design.

    Attributes
    ----------
    names, pieces
        The columns, in patsy's order.
    terms
        The terms as R orders them: as typed, but interactions after simpler terms.
    constant
        Coefficients that give a column of ones, if the coding shows that there are any.
    rounding
        Each column's relative error from storage in less than float64, if any has one.
    parts
        If it serves two linear predictors, the columns of each.
    """

    names: tuple[Any, ...]
    pieces: tuple[Piece, ...]
    terms: Sequence[CodedTerm]
    constant: Array | None
    rounding: Array | None = None
    parts: tuple[Array, ...] = ()

    @cached_property
    def priority(self) -> Array:
        """The columns in the order in which they claim their place; a later one is the alias."""
        order = np.arange(len(self.names))
        if not isinstance(self.terms, ColumnTerms):
            order[:] = [j for term in self.terms for j in term.priority]
        if self.constant is None:
            return order
        return order[np.argsort(self.constant[order] == 0, kind="stable")]

    @property
    def coarsest(self) -> float:
        """The largest `rounding`."""
        return 0.0 if self.rounding is None else float(self.rounding.max(initial=0))

    @cached_property
    def sparse_pieces(self) -> tuple[Piece, ...]:
        return tuple(piece for piece in self.pieces if piece.sparse)

    @cached_property
    def dense_pieces(self) -> tuple[Piece, ...]:
        return tuple(piece for piece in self.pieces if piece.width and not piece.sparse)

    @cached_property
    def dense_columns(self) -> Array:
        spans = (range(piece.start, piece.start + piece.width) for piece in self.dense_pieces)
        return np.array([j for span in spans for j in span], dtype=np.intp)

    @classmethod
    def of_matrix(cls, names: Sequence[Any], constant: Array | None = None) -> "Coding":
        """The coding of one numeric variable with these columns, each a term of its own."""
        names = tuple(names)
        return cls(names, (Piece(0, len(names), (0,), (None,)),), ColumnTerms(names), constant)


def unnamed_coding(width: int, constant: Array | None) -> Coding:
    """The coding of a matrix whose columns are called const, x1, x2, …"""
    return _unnamed(width, None if constant is None else constant.tobytes())


@lru_cache(maxsize=16)
def _unnamed(width: int, coefficients: bytes | None) -> Coding:
    constant = None if coefficients is None else np.frombuffer(coefficients)
    names = [f"x{j + 1}" for j in range(width - (constant is not None))]
    if constant is not None:
        names.insert(np.flatnonzero(constant)[0], "const")
    return Coding.of_matrix(names, constant)


def code_terms(terms: tuple[Term, ...], factors: tuple[Factor, ...]) -> Coding:
    """Choose each term's columns as patsy does. Pieces refer to `factors` by position."""
    if any(factor.contrast is not None or len(factor.levels or ()) > 500 for factor in factors):
        return _code(terms, factors)
    # The levels 1, 1.0 and True are equal, but they name their columns differently.
    return _code_cached(terms, factors, repr([f.levels for f in factors if f.levels]))


def code_two_parts(
    first: tuple[Term, ...], second: tuple[Term, ...], factors: tuple[Factor, ...]
) -> Coding:
    """The columns of two predictors, each coded as if alone. A term coded alike in both is shared."""
    own, other = code_terms(first, factors), code_terms(second, factors)
    names, pieces, terms = list(own.names), list(own.pieces), list(own.terms)
    known = {own.names[term.start : term.stop]: term.start for term in own.terms}
    places = np.zeros(len(other.names), dtype=np.intp)
    for term in sorted(other.terms, key=lambda term: term.start):
        columns = other.names[term.start : term.stop]
        if (start := known.get(columns)) is None:
            start, inside = len(names), range(term.start, term.stop)
            names += columns
            terms.append(replace(term, start=start, stop=len(names)))
            moved = (piece for piece in other.pieces if piece.start in inside)
            pieces += [replace(piece, start=piece.start + start - term.start) for piece in moved]
        places[term.start : term.stop] = start + np.arange(len(columns))
    # Columns may be shifted only if one constant takes that up in both predictors.
    constant = None
    if own.constant is not None and np.isin(np.flatnonzero(own.constant), places).all():
        constant = np.pad(own.constant, (0, len(names) - len(own.names)))
    terms.sort(key=lambda term: len(term.factors))
    parts = np.arange(len(own.names)), np.sort(places)
    return Coding(tuple(names), tuple(pieces), tuple(terms), constant, parts=parts)


@lru_cache(maxsize=128)
def _code_cached(terms: tuple[Term, ...], factors: tuple[Factor, ...], _spelling: str) -> Coding:
    return _code(terms, factors)


class _PatsyTerm(NamedTuple):
    factors: Term


def _code(terms: tuple[Term, ...], factors: tuple[Factor, ...]) -> Coding:
    position = {factor.code: i for i, factor in enumerate(factors)}
    numerics = {term: _as_numbers([factors[position[code]] for code in term]) for term in terms}
    # Terms with the same numeric factors share the duty of avoiding redundant columns.
    groups: dict[frozenset[str], list[Term]] = {frozenset(): []}
    for term in terms:
        _check_size(term, [factors[position[code]] for code in term], 0)
        groups.setdefault(numerics[term], []).append(term)

    names: list[str] = []
    pieces, coded = [], {}
    for numeric, group in groups.items():
        used: set[Any] = set()
        for term in sorted(group, key=len):
            start = len(names)
            _check_size(term, [factors[position[code]] for code in term], start)
            for full in pick_contrasts_for_term(_PatsyTerm(term), numeric, used):
                variables = tuple(
                    position[code] for code in term if code in numeric or code in full
                )
                parts = [_columns(factors[i], full.get(factors[i].code)) for i in variables]
                labels = [
                    ":".join(reversed(words)) or "Intercept"
                    for words in product(*(words for words, _ in reversed(parts)))
                ]
                pieces.append(Piece(len(names), len(labels), variables, tuple(c for _, c in parts)))
                names += labels
            spare = _spare([factors[position[code]] for code in term], len(names) - start)
            coded[term] = CodedTerm(":".join(term) or "Intercept", term, start, len(names), spare)
    if len(set(names)) < len(names):
        twice = {name for name in names if names.count(name) > 1}
        raise DataError(f"Two columns would be called {listing(twice)}. Rename a column or level.")
    ordered = tuple(coded[term] for term in sorted(terms, key=len))
    return Coding(tuple(names), tuple(pieces), ordered, _constant(pieces, len(names)))


def _as_numbers(factors: list[Factor]) -> frozenset[str]:
    """The factors of a term whose columns do not depend on the other terms.

    Besides numbers, those are ``i`` with a reference, and any True or False that ``i`` multiplies.
    """
    fixed = [each.code for each in factors if each.levels is None]
    if dummies := [each for each in factors if isinstance(each.contrast, Indicators)]:
        fixed += [each.code for each in dummies if each.contrast.reference]
        plain = (each for each in factors if each.levels and each.contrast is None)
        fixed += [
            each.code for each in plain if all(isinstance(x, bool) for x in each.levels or ())
        ]
    return frozenset(fixed)


def _spare(factors: list[Factor], width: int) -> int | None:
    """The place of the reference that was asked for, in a term with a column for every level."""
    for each in factors:
        named = isinstance(each.contrast, Treatment) and each.contrast.reference is not None
        if named and len(each.levels or ()) == width:
            with suppress(PatsyError):
                return int(each.contrast.code_without_intercept(each.levels).matrix.sum(1).argmin())
    return None


def _check_size(term: Term, factors: list[Factor], so_far: int) -> None:
    width = math.prod(max(len(f.levels) - 1, 1) if f.levels else f.width for f in factors)
    if so_far + width > MAX_COLUMNS or sum(bool(f.levels) for f in factors) > MAX_FACTORS_IN_TERM:
        raise FormulaError(
            f"With {':'.join(term)} the design is too large: the limits are {MAX_COLUMNS:,} "
            f"columns and {MAX_FACTORS_IN_TERM} categorical factors in a term. Use fewer "
            "interactions, or absorb large factors: 'y ~ x | firm'."
        )


def _columns(factor: Factor, full: bool | None) -> tuple[list[str], Contrast | None]:
    """A factor's column names and contrast; `full` if it must span the intercept, None for a number."""
    if factor.levels is None:
        suffixes = [f"[{j}]" for j in range(factor.width)] if factor.width != 1 else [""]
        return [factor.code + suffix for suffix in suffixes], None
    if isinstance(factor.contrast, Indicators):
        names, positions = factor.contrast.columns(factor.code, factor.levels, bool(full))
        return names, Contrast(len(names), positions)
    if full is None:
        return [factor.code], Contrast(1, np.where(factor.levels, 0, -1))
    try:
        if len(factor.levels) == 1 and not full:
            return [], Contrast(0, np.array([-1]))
        coded = code_contrast_matrix(full, factor.levels, factor.contrast, default=Treatment)
        if len(coded.matrix) != len(factor.levels):
            raise ValueError(f"its contrast has {len(coded.matrix)} rows")
    except Exception as error:
        raise FormulaError(
            f"Cannot code {factor.code}: {error}. Its levels in the rows kept are "
            f"{listing(factor.levels, 10)}; give a contrast or reference that fits them."
        ) from None
    matrix, names = coded.matrix, [factor.code + suffix for suffix in coded.column_suffixes]
    filled = np.count_nonzero(matrix, axis=1)
    if filled.max() <= 1 and np.array_equal(matrix.sum(axis=1), filled):
        return names, Contrast(len(names), np.where(filled, matrix.argmax(axis=1), -1))
    return names, Contrast(len(names), matrix=np.ascontiguousarray(matrix.T, dtype=float))


def _constant(pieces: list[Piece], size: int) -> Array | None:
    """Ones on the intercept, or on a full set of dummies."""
    for piece in pieces:
        if all(c and c.positions is not None and c.positions.min() >= 0 for c in piece.contrasts):
            constant = np.zeros(size)
            constant[piece.start : piece.start + piece.width] = 1
            return constant
    return None
