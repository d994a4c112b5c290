"""One factorisation that serves every model made of a design's first few columns."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from inferreg.core.least_squares import LinearFit, least_squares
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.formula.coding import CodedTerm, Coding
from inferreg.records import Array


def with_last(rows: Rows, columns: Array) -> Rows:
    """The rows, with these columns the last to claim their place in a factorisation."""
    first = rows.coding.priority[~np.isin(rows.coding.priority, columns)]
    terms = tuple(CodedTerm("", (), j, j + 1) for j in [*first.tolist(), *columns.tolist()])
    return rows.mapped(partial(_recoded, replace(rows.coding, terms=terms)))


def _recoded(coding: Coding, block: Block) -> Block:
    return block.with_(coding=coding)


class Nested(NamedTuple):
    """Least-squares fits on ever more columns.

    Attributes
    ----------
    fit
        The largest. The first columns of its `root` are the roots of the others.
    effects
        The response's coordinates in the orthonormal basis of that root.
    ranks
        How many of those columns each fit has.
    """

    fit: LinearFit
    effects: Array
    ranks: Array

    @property
    def rss(self) -> Array:
        """Each fit's residual sum of squares."""
        return self.fit.rss + np.append(np.cumsum(self.effects[::-1] ** 2)[::-1], 0)[self.ranks]


def nested_least_squares(rows: Rows, columns: Array, sizes: Array) -> Nested:
    """The fits with all other columns and, for each of `sizes`, that many of `columns`."""
    rows = with_last(rows, columns)
    fit, order = least_squares(rows), rows.coding.priority
    kept = order[~fit.aliased[order]]
    ranks = np.cumsum(~fit.aliased[order])[len(order) - len(columns) + sizes - 1]
    return Nested(fit, np.linalg.solve(fit.root[kept], fit.centred[kept]), ranks)
