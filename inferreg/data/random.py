"""A formula's random terms, whose groups and slopes follow the rows in `Block.extras`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.block import Block
from inferreg.data.mask import Mask
from inferreg.data.matrix import read_matrix
from inferreg.data.source import Source
from inferreg.errors import DataError, FormulaError, listing, warn
from inferreg.formula.coding import Coding, Factor, code_terms
from inferreg.formula.parse import RandomTerm, Term
from inferreg.formula.values import Labels, as_labels
from inferreg.formula.variable import Variable
from inferreg.records import Array, record


def extra(code: str, group: bool) -> str:
    """The key in `Block.extras` of a slope's values, or a `group`'s codes: −1 for a new one."""
    return f"random {'group' if group else 'slope'} {code}"


@record("random-term")
class CodedRandomTerm:
    """Correlated effects for each level of a `group`: columns made of the variables `slopes`."""

    group: Term
    slopes: tuple[str, ...]
    coding: Coding

    def columns(self, block: Block) -> Array:
        """Its columns, as the rows of an array."""
        values = [block.extras[extra(code, False)] for code in self.slopes]
        out = np.empty((len(self.coding.names), block.n))
        for piece in self.coding.pieces:
            out[piece.start : piece.start + piece.width] = piece.dense(values)
        return out


@record("random-part")
class RandomPart:
    """The random `terms`, with the variables that are their `groups` and their `slopes`."""

    terms: tuple[CodedRandomTerm, ...]
    groups: tuple[Variable, ...]
    slopes: tuple[Variable, ...]

    def _consistent(self) -> bool:
        groups = {each.code for each in self.groups if each.levels}
        slopes = {each.code for each in self.slopes}
        return all({*t.group} <= groups and {*t.slopes} <= slopes for t in self.terms)


def keys(terms: Sequence[RandomTerm]) -> list[tuple[str, bool]]:
    """The code of each variable of some random terms, and whether it is a group."""
    groups = ((code, True) for each in terms for code in each.group)
    slopes = ((code, False) for each in terms for term in each.terms for code in term)
    return list(dict.fromkeys([*groups, *slopes]))


def coded(
    typed: Sequence[RandomTerm],
    variables: Mapping[tuple[str, bool], Variable],
    factor: Callable[[str], Factor],
) -> RandomPart | None:
    """The terms with their columns. As in lme4, ``||`` makes a term of each of its own terms."""
    found: dict[Any, CodedRandomTerm] = {}
    for own, group, correlated in typed:
        for terms in [own] if correlated or not own else [(term,) for term in own]:
            codes = tuple(dict.fromkeys(code for term in terms for code in term))
            coding = code_terms(terms, tuple(map(factor, codes)))
            if not coding.names:
                raise FormulaError(
                    f"A random term of {':'.join(group)} has no effects. Write (1 | g) for an "
                    "intercept, or (0 + x | g) for a slope alone."
                )
            found.setdefault(
                (frozenset(group), coding.names), CodedRandomTerm(group, codes, coding)
            )
    groups, slopes = ([v for k, v in variables.items() if k[1] == kind] for kind in (True, False))
    return RandomPart((*found.values(),), (*groups,), (*slopes,)) if found else None


def new_groups(variable: Variable, source: Source, mask: Mask) -> Array:
    """The codes of new rows' groups, with −1 for one that the fit did not see."""
    if lacking := [name for name in variable.columns if name not in source.names]:
        raise DataError(
            f"The new data have no column {listing(lacking)}, which gives the groups. Add it, or "
            "pass random=False to leave out the random effects."
        )
    labels, missing = variable.on_new_rows(source)
    assert isinstance(labels, Labels)
    mask.screen(variable.code, labels, missing)
    codes, unknown = labels.recoded(variable.levels or ())
    known = variable.levels or ()
    if unknown and codes.max() < 0 and isinstance(unknown[0], str) != isinstance(known[0], str):
        warn(
            f"Every {variable.code} is taken as a new group: the new rows have {listing(unknown, 3)}"
            f", and the fit had {listing(known, 3)}. If they are the same, convert the column."
        )
    return np.maximum(codes, -1)


class GivenArrays:
    """The ``groups`` and any ``exog_re`` of a model made from arrays, screened as they are read."""

    def __init__(self, given: Mapping[str, Any], source: Source, mask: Mask) -> None:
        self._labels = as_labels(source.per_row(given["groups"], "groups"))
        self._matrix, self._names = np.zeros((0, source.n)), list[Any]()
        if (exog := given.get("exog_re")) is not None:
            matrix, names, index, _ = read_matrix(exog)
            if matrix.shape[1] not in source.lengths:
                raise DataError("exog_re needs a row for each of exog's. Use the same rows.")
            order = np.arange(matrix.shape[1])
            order = source.aligned(order if index is None else pd.Series(order, index), "exog_re")
            self._matrix = matrix.take(order, axis=1)
            self._names = names or [f"z{j + 1}" for j in range(len(matrix))]
            mask.screen("exog_re", self._matrix)
        mask.screen("groups", self._labels)

    def on(self, kept: Array | None, constant: Any) -> tuple[RandomPart, dict[str, Array]]:
        """The part and the extras, given the rows kept and how to find a `constant` column."""
        labels = self._labels.present(kept)
        slopes: tuple[str, ...] = ()
        coding = code_terms(((),), ())
        if self._names:
            slopes, coding = (
                ("exog_re",),
                Coding.of_matrix(self._names, constant(self._matrix, kept)),
            )
        part = RandomPart(
            (CodedRandomTerm(("groups",), slopes, coding),),
            (Variable("groups", (), levels=labels.levels),),
            tuple(Variable(code, ()) for code in slopes),
        )
        return part, {extra("groups", True): labels.codes, extra("exog_re", False): self._matrix}
