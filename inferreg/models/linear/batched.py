"""Least squares for many small groups at once.

Groups of like size are stacked, and each step works on the whole stack. A group that is
ill-conditioned, deficient or otherwise unusual is left out, for the ordinary fit to decide.
"""

from functools import partial
from typing import Any

import numpy as np

from inferreg.covariance.groups import cluster_batches
from inferreg.covariance.sandwich import LEVERAGE_POWERS
from inferreg.data.block import Block
from inferreg.data.design import Design, MemoryDesign
from inferreg.data.split import Split
from inferreg.data.totals import MOST_COLUMNS, may_hold_totals, summands
from inferreg.parallel import parallel_map
from inferreg.progress import progress
from inferreg.records import Array
from inferreg.results.grouped import Batch

_MOST_COLUMNS, _MOST_NUMBERS = 64, 250_000
"""Past these, a group's own fit is as quick."""

_COPIES = 3
"""How many arrays of a stack's size must fit in the cache."""

_ONE_ROUND, _TWO_ROUNDS = 1e3, 1e8
"""The variance inflation up to which so many rounds of orthogonalising keep twelve digits."""

_NOISE = 1e-12
"""What is left of a column must be this share of its length, far more than any rounding error."""


def fit_together(
    design: Design,
    split: Split,
    method: str = "pinv",
    cov_type: str | None = None,
    use_t: bool | None = None,
    **others: Any,
) -> Batch | None:
    """The estimates of the ordinary groups, under the classical covariance or HC0 to HC3."""
    kinds = {name.lower(): name for name in ("nonrobust", *LEVERAGE_POWERS)}
    kind = kinds.get(str(cov_type or "nonrobust").lower())
    unusual = any(k not in ("cluster", "cov_kwds") or v is not None for k, v in others.items())
    if kind is None or unusual or method not in ("pinv", "qr"):
        return None
    if split.codes is None or not isinstance(design, MemoryDesign) or not _same_columns(design):
        return None
    block = design.rows.collect("fit_by")
    block = block.with_(shift=np.zeros_like(block.shift), y_shift=0.0)
    codes = split.codes if design.kept is None else split.codes[design.kept]
    width, sizes = len(block.shift) + 1, np.bincount(codes, minlength=len(split.keys) + 1)
    wanted = (sizes >= width) & (sizes * width <= _MOST_NUMBERS)
    wanted[-1] = False
    wanted &= ~_with_totals(design, block, split.codes, len(sizes))
    if not len(rows := np.flatnonzero(wanted[codes])):
        return None
    places = np.append(rows, -1)
    stacks = (places[each] for each in cluster_batches(codes[rows], _COPIES * width))
    solved = parallel_map(partial(_solve, block, kind), progress(stacks, "Fitting groups"))
    first, params, errors, nobs = map(np.concatenate, zip(*solved, strict=True))
    df = nobs - len(block.shift) if use_t is None or use_t else np.full(len(nobs), np.inf)
    return Batch(codes[first], params, errors, df, nobs)


def _same_columns(design: MemoryDesign) -> bool:
    """Whether each group's design is its rows of the whole, as long as it has every level."""
    schema = design.schema
    if schema.absorbed or schema.sampled or len(schema.shift) > _MOST_COLUMNS:
        return False
    return schema.is_matrix or all(each.row_by_row for each in schema.every_variable)


def _with_totals(design: MemoryDesign, block: Block, codes: Array, size: int) -> Array:
    """The groups whose first or last row might hold their totals."""
    kept = np.arange(len(codes)) if design.kept is None else design.kept
    if design.schema.is_matrix:
        columns, codes = [*block.values[0][:MOST_COLUMNS], block.y], codes[kept]
        kept = np.arange(len(kept))
    else:
        columns = [*summands(design.schema.every_variable, design.source).values()]
    ends = np.zeros((2, size), dtype=np.intp)
    ends[0, codes[kept[::-1]]], ends[1, codes[kept]] = kept[::-1], kept
    return may_hold_totals(columns, codes, ends)


def _solve(whole: Block, kind: str, stack: Array) -> tuple[Array, Array, Array, Array]:
    """For each line of rows that is solved: its first row, coefficients, standard errors and n."""
    block, filled = whole.take(stack.ravel()), stack >= 0
    shape, constant = (-1, *stack.shape), block.coding.constant
    # The axes are the group, the column and the row.
    x = block.matrix().T.reshape(shape).transpose(1, 0, 2)
    y = block.target.reshape(stack.shape)[:, None]
    weights = (block.row_weights.reshape(stack.shape) * filled)[:, None]
    copies = filled if block.counts is None else block.counts.reshape(stack.shape) * filled
    nobs, total, roots = copies.sum(axis=1), weights.sum(axis=2, keepdims=True), np.sqrt(weights)

    with np.errstate(all="ignore"):
        shift, y_shift = (each @ weights.mT / total for each in (x, y))
        shift[:, slice(None) if constant is None else constant != 0] = 0
        y_shift *= constant is not None
        for values, centre in ((x, shift), (y, y_shift)):
            values -= centre
            values *= roots
        gram = x @ x.mT
        root, squares = _inverse_root(gram), gram.diagonal(axis1=1, axis2=2)
        inflation = (np.vecdot(root, root) * squares).max(axis=1)
        basis = root.mT @ x
        if ((inflation > _ONE_ROUND) & (inflation <= _TWO_ROUNDS)).any():
            again = _inverse_root(basis @ basis.mT)
            root, basis = root @ again, again.mT @ basis
        effects = y @ basis.mT
        residuals = (y - effects @ basis)[:, 0]
        rss = np.vecdot(residuals, residuals)

        rounding = _NOISE + 100 * block.coding.coarsest
        noise = rounding * np.sqrt(squares + (total * shift**2)[..., 0])
        y_squares = np.vecdot(y, y)[:, 0]
        sound = (inflation <= _TWO_ROUNDS) & ((noise[:, None] @ np.abs(root)).max(axis=(1, 2)) < 1)
        sound &= rss > 1e-8 * y_squares + _NOISE**2 * (total * y_shift**2)[:, 0, 0]
        sound &= (squares.min(axis=1) > 1e-200) & (rss > 1e-200) & (y_squares < 1e200)

        params = (root @ effects.mT)[..., 0]
        if constant is not None:
            params += constant * (y_shift - params[:, None] @ shift)[:, 0]
            root = root - constant[:, None] * (shift.mT @ root)
        df = nobs - x.shape[1]
        if kind == "nonrobust":
            variances = np.vecdot(root, root) * (rss / df)[:, None]
        else:
            copies = np.maximum(copies, 1)
            slack = 1 - np.einsum("gji,gji->gi", basis, basis) / copies
            sound &= slack.min(axis=1) > 1e-5
            spread = residuals / np.sqrt(slack ** LEVERAGE_POWERS[kind] * copies)
            influence = (root @ basis) * spread[:, None]
            variances = np.vecdot(influence, influence)
            variances *= (nobs / df)[:, None] if kind == "HC1" else 1
    return stack[sound, 0], params[sound], np.sqrt(variances[sound]), nobs[sound].astype(int)


def _inverse_root(gram: Array) -> Array:
    """For each matrix A of a stack, the upper triangular B with BᵀAB = I; NaN if there is none.

    NumPy's Cholesky factorisation would refuse the whole stack for one singular matrix.
    """
    root = np.zeros(gram.shape)
    for j in range(gram.shape[1]):
        along = gram[:, j : j + 1, :j] @ root[:, :j, :j]
        length = np.sqrt(gram[:, j, j] - np.vecdot(along, along)[:, 0])
        root[:, :j, j] = -(root[:, :j, :j] @ along.mT)[..., 0] / length[:, None]
        root[:, j, j] = 1 / length
    return root
