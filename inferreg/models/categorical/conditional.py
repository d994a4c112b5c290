"""The likelihood of which rows are the cases, given how many each stratum has.

Let each row be a case with probability p = expit(η + a), independently, where the stratum's level a
makes the expected number of cases about the observed m. The conditional likelihood does not depend
on a, and is the rows' own over P(S = m). That and its derivatives come from a discrete Fourier
inversion of the characteristic function of S, in which nothing overflows or cancels.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from inferreg.core.newton import Point
from inferreg.core.separation import deepest
from inferreg.families.links import Logit
from inferreg.models.multi_index.objective import positive
from inferreg.models.multi_index.separation import worst
from inferreg.parallel import parallel_map
from inferreg.records import Array

_ROWS_AT_ONCE = 8_192
_NEGLIGIBLE_LOG = 42.0


class Strata(NamedTuple):
    """S strata of n rows each: S × n arrays, with a last axis for columns, and a weight for each."""

    columns: Array
    y: Array
    offset: Array
    weights: Array


def by_size(codes: Array) -> Iterator[Array]:
    """The rows' positions as S × n arrays, each of some strata that have the same size."""
    sizes = np.bincount(codes)[codes]
    order = np.argsort(sizes * (codes.max() + 1) + codes, kind="stable")
    for run in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        table = run.reshape(-1, sizes[run[0]])
        yield from np.array_split(table, min(math.ceil(len(run) / _ROWS_AT_ONCE), len(table)))


def _levelled(eta: Array, cases: Array) -> Array:
    """η plus the level that brings each stratum's expected cases within a quarter of its own."""
    odds = np.log(cases / (eta.shape[1] - cases))
    eta = eta - eta.mean(axis=1, keepdims=True)
    low, high, level = odds - eta.max(axis=1), odds - eta.min(axis=1), odds
    out, left = np.empty(eta.shape), np.arange(len(eta))
    for _ in range(200):
        out[left] = moved = eta[left] + level[:, None]
        chances = 1 / (1 + np.exp(-moved))
        excess = chances.sum(axis=1) - cases[left]
        if not (far := np.abs(excess) > 0.25).any():
            break
        low, high = np.where(excess < 0, level, low), np.where(excess > 0, level, high)
        level = level - excess / np.einsum("ij,ij->i", chances, 1 - chances)
        level = np.where((low < level) & (level < high), level, (low + high) / 2)
        left, low, high, level = left[far], low[far], high[far], level[far]
    return out


def _frequencies(size: int, cases: Array, variances: Array) -> tuple[Array, Array]:
    """The angles at which the characteristic function matters, and their weights in the inversion.

    An odd number of points avoids its zeros. Enough of them leave no aliasing, or by Bernstein's
    inequality none above rounding error; and its size is at most exp(−V(1 − cos angle)).
    """
    exact = max(cases.max(), size - cases.min()) + 1
    points = int(min(exact, 10 * variances.max() ** 0.5 + 30)) | 1
    angles = 2 * np.pi * np.arange(points // 2 + 1) / points
    angles = angles[variances.min() * (1 - np.cos(angles)) < _NEGLIGIBLE_LOG]
    return angles, np.where(angles > 0, 2, 1) / points


def _inverted(eta: Array, y: Array) -> tuple[Array, Array, Array]:
    """Each stratum's log-likelihood; and by angle, the weights and the rows' tilted chances.

    A conditional moment is the real part of the weighted sum of that under the tilted chances.
    """
    cases = y.sum(axis=1)
    log_case, log_control, control, case = Logit().tails(_levelled(eta, cases))
    angles, weights = _frequencies(y.shape[1], cases, np.einsum("ij,ij->i", case, control))
    rotated = case[:, None] * np.exp(1j * angles)[:, None]
    factors = rotated + control[:, None]
    terms = factors.prod(axis=2) * weights * np.exp(-1j * np.outer(cases, angles))
    total = terms.real.sum(axis=1)
    log = np.where(y > 0, log_case, log_control).sum(axis=1) - np.log(total)
    return log, terms / total[:, None], np.divide(rotated, factors, out=rotated)


def chances(eta: Array, y: Array) -> Array:
    """Each row's probability of being a case, given its stratum's number of them."""
    with np.errstate(all="ignore"):
        _, weights, tilted = _inverted(eta, y)
    return np.clip((weights[:, None] @ tilted)[:, 0].real, 0, 1)


def _moments(strata: Strata, theta: Array) -> tuple[float, Array, Array]:
    """The deviance, the score and the information."""
    columns, size = strata.columns, len(theta)
    with np.errstate(all="ignore"):
        log, weights, tilted = _inverted(columns @ theta + strata.offset, strata.y)
        weights = weights[:, None]
        own = (weights @ tilted).real
        spread = (own - (weights @ np.square(tilted)).real)[:, 0] * strata.weights[:, None]
        gaps = tilted - own
        sums = gaps.real @ columns + 1j * (gaps.imag @ columns)
        weighted = (sums * (weights.mT * strata.weights[:, None, None])).reshape(-1, size)
        flat, misses = columns.reshape(-1, size), (strata.y - own[:, 0]) * strata.weights[:, None]
        information = np.dot(flat.T * spread.ravel(), flat)
        information += np.dot(weighted.T, sums.reshape(-1, size)).real
        return -2 * np.dot(log, strata.weights), np.dot(misses.ravel(), flat), information


@dataclass(frozen=True, eq=False)
class ConditionalDeviance:
    """The deviance of strata whose columns are the design's times `directions`, less their means.

    `inverse` takes θ to the coefficients of those columns.
    """

    strata: list[Strata]
    directions: Array
    inverse: Array
    mean_weight: float

    bfgs_steps = 0

    def at(self, theta: Array, safe: bool) -> Point:
        own = self.inverse @ theta
        parts = parallel_map(lambda each: _moments(each, own), self.strata)
        value, score, information = map(sum, zip(*parts, strict=True))
        if not math.isfinite(value + np.sum(information)):
            return Point(math.inf, own, own)
        return Point(float(value), np.asarray(score), positive(np.asarray(information)))

    def slope(self, theta: Array) -> tuple[float, Array]:
        return self.at(theta, False)[:2]

    def unit(self, point: Point) -> float:
        return self.mean_weight

    def normalised(self) -> "ConditionalDeviance":
        """The same at a mean weight of 1."""
        strata = [each._replace(weights=each.weights / self.mean_weight) for each in self.strata]
        return replace(self, strata=strata, mean_weight=1.0)

    def violations(self, change: Array) -> tuple[Array, Array]:
        """The margins by which a stratum's lowest case falls most below its highest control."""
        found = []
        for each in self.strata:
            moves, every = each.columns @ (self.inverse @ change), np.arange(len(each.y))
            case = np.where(each.y > 0, moves, np.inf).argmin(axis=1)
            control = np.where(each.y > 0, -np.inf, moves).argmax(axis=1)
            depths, at = worst(moves[every, case] - moves[every, control], len(change))
            gaps = each.columns[at, case[at]] - each.columns[at, control[at]]
            found.append((depths, gaps @ self.inverse))
        return deepest(4 * len(change) + 20, *found)
