"""Instruments, as the projection that a fit holds."""

from dataclasses import field, replace
from operator import attrgetter

import numpy as np

from inferreg.core.projection import Projection
from inferreg.data.block import Block
from inferreg.data.products import dense_coding, from_stacked, stacked
from inferreg.errors import NoRows
from inferreg.formula.coding import Piece
from inferreg.models.iv.joint import Joint
from inferreg.records import UNSAVED, Array, record


@record("instruments")
class Instruments(Projection):
    """The design's columns as the instruments predict them. Residuals use the columns themselves.

    Attributes
    ----------
    inner
        The absorbed effects, if any, which answer for all but the scores.
    changed, stages
        The columns that are not their own instruments; and what stands for each, as a combination
        of the `known` regression's columns.
    """

    inner: Projection
    known: Joint | None = field(default=None, metadata=UNSAVED)
    changed: Array | None = field(default=None, metadata=UNSAVED)
    stages: Array | None = field(default=None, metadata=UNSAVED)

    exogenous = False

    @property
    def joint(self) -> Joint:
        if self.known is None:
            raise NoRows(
                "This needs the data, and a loaded result holds none. Fit the model again."
            )
        return self.known

    def __call__(self, block: Block) -> Block:
        return self.regression(block, np.zeros(self.joint.size))[0]

    def regression(self, block: Block, theta: Array) -> tuple[Block, Array]:
        joint, changed = self.joint, self.changed
        assert changed is not None and self.stages is not None
        seen = joint.fit.projection(joint.widened(block))
        found = seen.dot(np.column_stack([self.stages, joint.residual(theta)[:-1]])).T
        fitted, residuals = found[:-1], found[-1] + seen.target
        if seen.coding.sparse_pieces:
            return _exchanged(block, changed, fitted), residuals
        columns = stacked(seen)[: joint.size + 1].copy()
        columns[changed], columns[-1] = fitted, seen.target
        return from_stacked(columns, dense_coding(block.coding), block), residuals


# A resample changes the first stage, and no column can be added without one.
_OWN = {*vars(Instruments), "survives", "reprojection", "applied"}
for _name in vars(Projection).keys() - _OWN:
    if not _name.startswith("_"):
        setattr(Instruments, _name, property(attrgetter(f"inner.{_name}")))


def _exchanged(block: Block, changed: Array, fitted: Array) -> Block:
    """The block with other values in some of its pieces. Dummies in the rest stay unexpanded."""
    values, pieces, shift = list(block.values), [], block.shift.copy()
    for piece in block.coding.pieces:
        if piece.width and piece.start in changed:
            first = np.searchsorted(changed, piece.start)
            values.append(fitted[first : first + piece.width])
            piece = Piece(piece.start, piece.width, (len(values) - 1,), (None,))
        pieces.append(piece)
    shift[changed] = 0
    return block.with_(
        coding=replace(block.coding, pieces=tuple(pieces)), values=values, shift=shift
    )
