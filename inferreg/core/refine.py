"""Iterative refinement of least squares, with residuals in about 75-bit arithmetic.

Numbers are split into a coarse part, with so few bits that BLAS adds up its products without
rounding, and a small remainder whose rounding errors hardly matter (Ozaki's scheme). Values that
need the extra bits travel as pairs (high, low), whose sum they are.
"""

from fractions import Fraction
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from inferreg.data.block import Block, cross_products
from inferreg.data.rows import Rows
from inferreg.records import Array

Pair: TypeAlias = tuple[Array, Array]

_MOST_STEPS = 8
_STRETCH = 4_096
_LARGEST_HARMLESS_CONDITION = 1e6


def refine(rows: Rows, root: Array, solution: Array) -> tuple[Pair, float]:
    """The coefficients of the rows' target to full precision, and the residual sum of squares."""
    theta, previous = (solution, np.zeros_like(solution)), np.inf
    # Each step shrinks the error by about the rounding unit times the condition number.
    contraction = 1e-15 * _condition(root)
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


def sharpen(rows: Rows, root: Array) -> Array:
    """The root with the rounding errors of its factorisation, and so of the variances, taken out.

    They grow with the condition number, and depend on how the rows were cut into blocks.
    """
    if _condition(root) < _LARGEST_HARMLESS_CONDITION:
        return root
    lower = np.linalg.cholesky(rows.reduce(partial(_basis_products, root)))
    return root @ np.linalg.inv(lower.T)


def _basis_products(root: Array, block: Block) -> Array:
    """The weighted cross-products of Z·root, which would be the identity but for rounding."""
    products = np.zeros((root.shape[1], root.shape[1]))
    for start in range(0, block.n, _STRETCH):
        stretch = block.take(slice(start, start + _STRETCH))
        coarse, fine, unit, bits = _split(stretch)
        scaled = root.T * unit[:-1]
        top = _rounded(scaled, _unit(np.abs(scaled).max(axis=1, keepdims=True), bits))
        basis = top @ coarse[:-1] + ((scaled - top) @ coarse[:-1] + scaled @ fine[:-1])
        products += cross_products(basis, stretch.weights)
    return products


def exact_dot(vector: Array, pair: Pair) -> Fraction:
    """A dot product without rounding."""
    terms = zip(vector.tolist(), pair[0].tolist(), pair[1].tolist(), strict=True)
    return sum((Fraction(v) * (Fraction(h) + Fraction(lo)) for v, h, lo in terms if v), Fraction())


def _condition(root: Array) -> float:
    lengths = np.linalg.norm(root, axis=1)
    scaled = root[lengths > 0] / lengths[lengths > 0, None]
    return float(np.linalg.cond(scaled)) if scaled.size else 1.0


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


def _split(block: Block) -> tuple[Array, Array, Array, int]:
    """Z and the target as rows (coarse + fine)·unit, and how many bits the coarse parts take."""
    y = block.y if block.offset is None else block.y - block.offset
    fine, shift = np.vstack([block.raw().T, y]), np.append(block.shift, block.y_shift)
    bits = (53 - max(fine.shape).bit_length()) // 2
    unit = _unit(np.maximum(fine.max(axis=1) - shift, shift - fine.min(axis=1)), bits)
    # In these units the coarse parts are whole numbers. The shift is taken from each part
    # separately, since subtracting it first would round.
    fine /= unit[:, None]
    coarse, whole_shift = np.rint(fine), np.rint(shift / unit)
    fine -= coarse
    coarse -= whole_shift[:, None]
    fine -= (shift / unit - whole_shift)[:, None]
    return coarse, fine, unit, bits


def _stretch_gradient(theta: Pair, block: Block) -> tuple[Pair, float]:
    coarse, fine, unit, bits = _split(block)
    high, low = np.append(-theta[0], 1) * unit, np.append(-theta[1], 0) * unit
    residual = _product(coarse.T, fine.T, (high, low), bits)
    weighted = residual if block.weights is None else _scaled(residual, block.weights)
    high, low = _product(coarse[:-1], fine[:-1], weighted, bits)
    return (high * unit[:-1], low * unit[:-1]), float(residual[0] @ weighted[0])


def _product(coarse: Array, fine: Array, vector: Pair, bits: int) -> Pair:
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
