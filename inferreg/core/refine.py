"""Iterative refinement of least squares, with residuals in about 75-bit arithmetic.

Numbers are split into a coarse part, with so few bits that BLAS adds up its products without
rounding, and a small remainder whose rounding errors hardly matter (Ozaki's scheme). Values that
need the extra bits travel as pairs (high, low), whose sum they are.
"""

from dataclasses import replace
from fractions import Fraction
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from inferreg.core.condense import condensed, squares_within
from inferreg.core.factorise import invert_upper
from inferreg.data.block import Block, cross_products
from inferreg.data.products import sparse_entries
from inferreg.data.rows import Rows
from inferreg.records import Array

Pair: TypeAlias = tuple[Array, Array]

_MOST_STEPS = 8
_STRETCH = 4_096
_LARGEST_HARMLESS_CONDITION = 3e5


def refine(rows: Rows, root: Array, norms: Array, solution: Array) -> tuple[Pair, float]:
    """The coefficients of the rows' target to full precision, and the residual sum of squares.

    `norms` are the lengths of the columns.
    """
    theta, previous = (solution, np.zeros_like(solution)), np.inf
    # Each step shrinks the error by about the rounding unit times the condition number.
    contraction = 3e-15 * _condition(root, norms)
    for _ in range(_MOST_STEPS):
        (high, low), rss = rows.reduce(partial(_gradient, theta), _merge)
        effects = (high + low) @ root
        step, size = root @ effects, float(effects @ effects)
        if size >= previous:
            break
        theta, previous = _add(theta, (step, np.zeros_like(step))), size
        doubt = contraction * size**0.5 * np.linalg.norm(root, axis=1)
        if size <= 1e-4 * rss and (doubt <= 1e-16 * np.abs(theta[0])).all():
            break
    return theta, max(rss - size, 0.0)


def sharpen(rows: Rows, root: Array, norms: Array) -> Array:
    """The root with the rounding errors of its factorisation, and so of the variances, taken out.

    They grow with the condition number, and depend on how the rows were cut into blocks. Condensed
    rows serve if the means of their cells are the only trouble, since those cost them no digits.
    """
    if _condition(root, norms) < _LARGEST_HARMLESS_CONDITION:
        return root
    within = np.sqrt(rows.reduce(squares_within)) if rows.coding.sparse_pieces else norms
    condense = _condition(root, within) < _LARGEST_HARMLESS_CONDITION
    lower = np.linalg.cholesky(rows.reduce(partial(_basis_products, root, condense)))
    return root @ invert_upper(lower.T)


def _basis_products(root: Array, condense: bool, block: Block) -> Array:
    """The weighted cross-products of Z·root, which would be the identity but for rounding."""
    block = condensed(block) if condense else block
    products = np.zeros((root.shape[1], root.shape[1]))
    for start in range(0, block.n, _STRETCH):
        stretch = block.take(slice(start, start + _STRETCH))
        coarse, fine, unit, bits = _split(stretch)
        scaled = np.pad(root.T, [(0, 0), (0, 1)]) * unit
        top = _rounded(scaled, _unit(np.abs(scaled).max(axis=1, keepdims=True), bits))
        basis = top @ coarse + ((scaled - top) @ coarse + scaled @ fine)
        products += cross_products(basis, stretch.weights)
    return products


def exact_dot(vector: Array, pair: Pair) -> Fraction:
    """A dot product without rounding."""
    terms = zip(vector.tolist(), pair[0].tolist(), pair[1].tolist(), strict=True)
    return sum((Fraction(v) * (Fraction(h) + Fraction(lo)) for v, h, lo in terms if v), Fraction())


def _condition(root: Array, norms: Array) -> float:
    """By how much errors in columns of these lengths are amplified: the root of the total VIF."""
    return float(np.linalg.norm(root * norms[:, None]))


def _add(first: Pair, second: Pair) -> Pair:
    """The sum of two pairs, by Knuth's error-free addition."""
    high = first[0] + second[0]
    part = high - first[0]
    return high, (first[0] - (high - part)) + (second[0] - part) + first[1] + second[1]


def _merge(first: tuple[Pair, float], second: tuple[Pair, float]) -> tuple[Pair, float]:
    return _add(first[0], second[0]), first[1] + second[1]


def _unit(largest: Array, bits: int) -> Array:
    """The power of two in which values up to `largest` take `bits` bits."""
    return np.ldexp(1.0, np.frexp(largest)[1] - bits)


def _rounded(values: Array, unit: Array) -> Array:
    return np.rint(values / unit) * unit


def _gradient(theta: Pair, block: Block) -> tuple[Pair, float]:
    """ZᵀWr and rᵀWr, for the residuals r at θ."""
    parts = (
        _stretch_gradient(theta, block.take(slice(start, start + _STRETCH)))
        for start in range(0, block.n, _STRETCH)
    )
    return reduce(_merge, parts)


def _split(block: Block) -> tuple[Any, Any, Array, int]:
    """Z and the target as rows (coarse + fine)·unit, and how many bits the coarse parts take.

    The parts are sparse matrices if the design has sparse pieces.
    """
    y = block.y if block.offset is None else block.y - block.offset
    if sparse := block.coding.sparse_pieces:
        at = np.append(block.coding.dense_columns, len(block.shift))
        fine = replace(block, y=y, offset=None, shift=0 * block.shift, y_shift=0.0)._dense
    else:
        at, fine = np.arange(len(block.shift) + 1), np.vstack([block.raw().T, y])
    shift = np.append(block.shift, block.y_shift)[at, None]
    bits = (53 - max(block.n, len(block.shift) + 1).bit_length()) // 2
    largest = np.maximum(fine.max(axis=1)[:, None] - shift, shift - fine.min(axis=1)[:, None])
    unit = _unit(largest, bits)
    # In these units the coarse parts are whole numbers. The shift is taken from each part
    # separately, since subtracting it first would round.
    fine /= unit
    coarse, whole_shift = np.rint(fine), np.rint(shift / unit)
    fine -= coarse
    coarse -= whole_shift
    fine -= shift / unit - whole_shift
    if not sparse:
        return coarse, fine, unit[:, 0], bits

    from scipy.sparse import csc_array

    places, entries = sparse_entries(block)
    units = np.zeros(len(block.shift) + 1)
    np.maximum.at(units, places.ravel(), np.abs(entries).ravel())
    units = _unit(units, bits)
    units[at] = unit[:, 0]
    entries /= units[places]
    whole = np.rint(entries)
    places = np.vstack([np.broadcast_to(at[:, None], fine.shape), places])
    layout = places.T.ravel(), np.arange(block.n + 1) * len(places)
    coarse, fine = (
        csc_array((np.vstack(parts).T.ravel(), *layout), (len(units), block.n))
        for parts in ((coarse, whole), (fine, entries - whole))
    )
    return coarse, fine, units, bits


def _stretch_gradient(theta: Pair, block: Block) -> tuple[Pair, float]:
    coarse, fine, unit, bits = _split(block)
    high, low = np.append(-theta[0], 1) * unit, np.append(-theta[1], 0) * unit
    residual = _product(coarse.T, fine.T, (high, low), bits)
    weighted = residual if block.weights is None else _scaled(residual, block.weights)
    high, low = _product(coarse, fine, weighted, bits)
    return ((high * unit)[:-1], (low * unit)[:-1]), float(residual[0] @ weighted[0])


def _product(coarse: Any, fine: Any, vector: Pair, bits: int) -> Pair:
    """(coarse + fine) · vector, with the high part of the result correctly rounded."""
    top = _rounded(vector[0], _unit(np.abs(vector[0]).max(), bits))
    exact = coarse @ top
    rest = coarse @ ((vector[0] - top) + vector[1]) + fine @ vector[0]
    zero = np.zeros(())
    return _add((exact, zero), (rest, zero))


def _scaled(pair: Pair, weights: Array) -> Pair:
    """A pair times weights, by Dekker's error-free product."""

    def halves(values: Array) -> Pair:
        spread = 134_217_729.0 * values
        top = spread - (spread - values)
        return top, values - top

    (a, b), (c, d), high = halves(pair[0]), halves(weights), pair[0] * weights
    return high, ((a * c - high) + a * d + b * c) + b * d + pair[1] * weights
