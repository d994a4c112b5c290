"""The excluded instruments, which follow a design's rows without being among its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.block import Block
from inferreg.data.matrix import read_matrix
from inferreg.data.source import Source
from inferreg.errors import DataError, warn
from inferreg.formula.coding import CodedTerm, Coding, Piece
from inferreg.formula.parse import Formula, Term
from inferreg.formula.variable import Variable
from inferreg.records import Array, record


def key(code: str) -> str:
    """The key in `Block.extras` of an instrument's values."""
    return f"instrument {code}"


@record("instrumentation")
class Instrumentation:
    """Which of a design's columns are endogenous, and what instruments them.

    Attributes
    ----------
    endogenous
        Their positions.
    variables
        Those that only the instruments use.
    coding
        The design's columns and then the excluded instruments', made from its variables and then
        these. Its terms are in the order in which they are fitted: the endogenous come last.
    """

    endogenous: Array
    variables: tuple[Variable, ...]
    coding: Coding

    def widened(self, shift: Array, block: Block) -> Block:
        """A block of the design with the instruments as further columns, all less a `shift`."""
        values = [block.extras[key(each.code)] for each in self.variables]
        return block.with_(coding=self.coding, values=[*block.values, *values], shift=shift)


def columns_of(coding: Coding, endogenous: Sequence[Term]) -> Array:
    """The positions of the endogenous terms' columns."""
    terms = (term for term in coding.terms if term.factors in endogenous)
    return np.array(sorted(j for term in terms for j in range(term.start, term.stop)), np.intp)


def centrable(coding: Coding, endogenous: Array) -> Coding:
    """The coding with no constant, if that is made of endogenous columns: none may be centred."""
    unsafe = coding.constant is not None and coding.constant[endogenous].any()
    return replace(coding, constant=None) if unsafe else coding


def beside(coding: Coding, endogenous: Array, other: Coding, terms: Sequence[CodedTerm]) -> Coding:
    """`Instrumentation.coding` for a design, where the instruments are some `terms` of an `other`."""
    added = some_terms(other, terms, len(coding.names))
    own = sorted(coding.terms, key=lambda term: term.start in endogenous)
    place = sum(term.start not in endogenous for term in own)
    return Coding(
        (*coding.names, *added.names),
        (*coding.pieces, *added.pieces),
        (*own[:place], *added.terms, *own[place:]),
        None if coding.constant is None else np.pad(coding.constant, (0, len(added.names))),
    )


def some_terms(coding: Coding, terms: Sequence[CodedTerm], start: int = 0) -> Coding:
    """Some terms of a coding, with their columns renumbered from `start`."""
    names: list[str] = []
    pieces: list[Piece] = []
    moved = []
    for term in terms:
        step = start + len(names) - term.start
        names += coding.names[term.start : term.stop]
        own = (
            each for each in coding.pieces if each.width and term.start <= each.start < term.stop
        )
        pieces += (replace(each, start=each.start + step) for each in own)
        moved.append(replace(term, start=term.start + step, stop=term.stop + step))
    return Coding(tuple(names), tuple(pieces), tuple(moved), None)


def warn_of_leaks(formula: Formula, variables: Mapping[str, Variable]) -> None:
    """Warn of a term that is taken as exogenous, but is made from an endogenous column."""
    assert formula.instrumented is not None
    alone = (variables[term[0]] for term in formula.instrumented.endogenous if len(term) == 1)
    endogenous = {each.expression.column for each in alone}
    for term in formula.terms:
        read = (variables[code] for code in term if not variables[code].expression.lagged)
        for name in endogenous.intersection(column for each in read for column in each.columns):
            warn(
                f"{':'.join(term)} is taken as exogenous, but is made from {name}, which is not. "
                "Move it before the second ~, and add an instrument for it."
            )


def read(given: Any, source: Source) -> tuple[Array, list[Any] | None]:
    """A matrix of instruments as the rows of an array, matched to a source's rows; and any names."""
    matrix, names, index, _ = read_matrix(given)
    positions: Any = np.arange(matrix.shape[1])
    if isinstance(given, pd.DataFrame | pd.Series):
        positions = pd.Series(positions, index)
    return matrix[:, source.aligned(positions, "instrument").to_numpy()], names


def of_matrices(
    coding: Coding, exog: Array, instruments: Array, names: Sequence[str] | None
) -> tuple[Instrumentation, Array]:
    """For columns given as the rows of arrays: a column of `exog` is exogenous if it is in both.

    The array returned has the excluded instruments.
    """
    same = np.array([[np.array_equal(x, z, equal_nan=True) for z in instruments] for x in exog])
    endogenous, excluded = (
        np.flatnonzero(~same.any(axis=1)),
        np.flatnonzero(~same.any(axis=0)).tolist(),
    )
    if not len(endogenous):
        raise DataError("Every column of exog is an instrument, so none is endogenous. Use OLS.")
    added = [names[j] if names else f"z{j + 1}" for j in excluded]
    term = CodedTerm("instruments", ("instruments",), 0, len(added))
    other = Coding(tuple(added), (Piece(0, len(added), (1,), (None,)),), (term,), None)
    wide = beside(centrable(coding, endogenous), endogenous, other, [term])
    if coding.rounding is not None:
        wide = replace(wide, rounding=np.pad(coding.rounding, (0, len(added))))
    return Instrumentation(endogenous, (Variable(term.name, ()),), wide), instruments[excluded]
