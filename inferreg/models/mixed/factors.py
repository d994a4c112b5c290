"""The grouping factors of a model, each with the columns whose effects vary by its levels."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.grouped import Grouping
from inferreg.data.random import CodedRandomTerm, RandomPart, extra
from inferreg.data.rows import SHIFT_ROWS
from inferreg.errors import DataError, count
from inferreg.limits import MAX_EFFECTS_IN_GROUP
from inferreg.records import Array, record


def spans_of(widths: Sequence[int]) -> list[slice]:
    """Consecutive ranges of these widths."""
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]


@record("random-factor")
class RandomFactor:
    """All the terms of one grouping. Its columns are less a `shift`, as the design's are."""

    grouping: Grouping
    terms: tuple[CodedRandomTerm, ...]
    shift: Array

    def _consistent(self) -> bool:
        keys = tuple(extra(code, True) for code in self.terms[0].group)
        return self.shift.shape == (len(self.names),) and self.grouping.keys == keys

    @property
    def name(self) -> str:
        return ":".join(self.terms[0].group)

    @property
    def size(self) -> int:
        """The number of groups."""
        return self.grouping.size

    @property
    def width(self) -> int:
        """The number of effects that each group has."""
        return len(self.shift)

    @cached_property
    def names(self) -> list[Any]:
        """Those of the effects."""
        return [name for term in self.terms for name in term.coding.names]

    @cached_property
    def spans(self) -> list[slice]:
        """Where each term's effects are among them."""
        return spans_of([len(term.coding.names) for term in self.terms])

    @cached_property
    def to_user(self) -> Array:
        """The matrix that turns effects of the shifted columns into those of the user's."""
        matrix = np.eye(self.width)
        for term, span in zip(self.terms, self.spans, strict=True):
            if term.coding.constant is not None:
                matrix[span, span] -= np.outer(term.coding.constant, self.shift[span])
        return matrix

    def columns(self, block: Block) -> Array:
        """The shifted columns, as the rows of an array."""
        columns = np.concatenate([term.columns(block) for term in self.terms])
        columns -= self.shift[:, None]
        return columns

    def codes(self, block: Block) -> Array:
        """Each row's group, or −1 for a new one."""
        own = {key: block.extras[key] for key in self.grouping.keys}
        if len(own) == 1:
            return self.grouping.codes(block)
        known = block.with_(extras={key: np.maximum(each, 0) for key, each in own.items()})
        return np.where(np.min([*own.values()], axis=0) < 0, -1, self.grouping.codes(known))

    def labels(self, part: RandomPart) -> list[Any]:
        """The groups' labels: the levels, or for ``a:b`` tuples of them."""
        known = {each.code: each.levels or () for each in part.groups}
        levels = [known[code] for code in self.terms[0].group]
        if self.grouping.cells is None:
            return list(levels[0])
        places = np.unravel_index(self.grouping.cells, self.grouping.sizes)
        pairs = zip(levels, places, strict=True)
        return list(zip(*([own[i] for i in at.tolist()] for own, at in pairs), strict=True))


def random_factors(design: Design) -> tuple[RandomFactor, ...]:
    """A design's factors, from that with the most effects to that with the fewest."""
    part, sample = design.schema.random, design.rows.sample(SHIFT_ROWS)
    assert part is not None
    sizes = {each.code: len(each.levels or ()) for each in part.groups}
    by_group: dict[frozenset[str], list[CodedRandomTerm]] = {}
    for term in part.terms:
        by_group.setdefault(frozenset(term.group), []).append(term)
    factors = []
    for terms in by_group.values():
        name, width = ":".join(terms[0].group), sum(len(term.coding.names) for term in terms)
        if width > MAX_EFFECTS_IN_GROUP:
            raise DataError(
                f"Each level of {name} would have {count(width, 'effect')}, and the limit is "
                f"{MAX_EFFECTS_IN_GROUP}. For a factor f, write (1 | g/f) in place of (f | g)."
            )
        grouping = Grouping.of(design.rows, {extra(c, True): sizes[c] for c in terms[0].group})
        if grouping.size < 2:
            raise DataError(
                f"{name} has only one level in the rows used, so it has no variance to estimate. "
                "Remove its random term."
            )
        shift = np.concatenate([_shift(term, sample) for term in terms])
        factors.append(RandomFactor(grouping, tuple(terms), shift))
    return tuple(sorted(factors, key=lambda each: -each.size * each.width))


def _shift(term: CodedRandomTerm, sample: Block) -> Array:
    """Rough means of a term's columns, if it has a constant to take those up."""
    if (constant := term.coding.constant) is None:
        return np.zeros(len(term.coding.names))
    return np.where(constant == 0, term.columns(sample).mean(axis=1), 0.0)


def terms_of(factors: Sequence[RandomFactor]) -> Iterator[tuple[RandomFactor, slice]]:
    """Each term's factor, and where its effects are among those of all the factors."""
    for factor, whole in zip(factors, spans_of([f.width for f in factors]), strict=True):
        for span in factor.spans:
            yield factor, slice(whole.start + span.start, whole.start + span.stop)


def factor_roots(factors: Sequence[RandomFactor], root: Array) -> list[Array]:
    """Each factor's block of Λ."""
    return [root[at, at] for at in spans_of([each.width for each in factors])]


def block_diagonal(blocks: Sequence[Array]) -> Array:
    """Square matrices as one."""
    spans = spans_of([len(each) for each in blocks])
    matrix = np.zeros((spans[-1].stop,) * 2)
    for span, block in zip(spans, blocks, strict=True):
        matrix[span, span] = block
    return matrix
