"""A sample of the rows on which to take the first Newton steps cheaply."""

from functools import partial

import numpy as np

from inferreg.data.block import Block
from inferreg.data.rows import MemoryRows, Rows
from inferreg.parallel import one_thread
from inferreg.records import Array

PILOT_TOLERANCE = 1.0
"""The decrement at which a sample's fit is as near the whole's as sampling error lets it be."""

_SHARE = 32
_MOST_ROWS = 250_000
_ROWS_PER_COLUMN = 100


def pilot_rows(rows: Rows, sizes: Array, predictors: int = 1) -> Rows | None:
    """A weighted sample that keeps enough of each class; None if the rows are too few to gain.

    `sizes` are the numbers of rows whose response rounds up to 0, 1, …; the last class takes all
    larger values. Rare classes carry most of the information, so they are thinned least.
    """
    size = max(
        min(rows.n // _SHARE, _MOST_ROWS), _ROWS_PER_COLUMN * len(rows.shift) * predictors, 4_000
    )
    if size > rows.n / 5:
        return None
    present = sizes[sizes > 0]
    if present.min() * len(present) > 0.3 * rows.n:
        return MemoryRows(rows.sample(size)).cached()
    gaps = np.maximum(sizes * len(present) / size, 1.0)
    with one_thread():
        return MemoryRows(Block.joined(rows.reduce(partial(_thinned, gaps)))).cached()


def _thinned(gaps: Array, block: Block) -> list[Block]:
    gap = gaps.take(np.ceil(np.clip(block.y, 0, len(gaps) - 1)).astype(np.intp))
    # Multiples of the golden ratio are evenly spread, and echo no cycle in the rows.
    turns = np.arange(block.n) * 0.6180339887
    kept = np.flatnonzero((turns - np.floor(turns)) * gap < 1)
    part, gap = block.take(kept), gap[kept] / gaps.min()
    return [part.with_(precision=gap * part.row_precision)]
