"""Random draws for bootstraps."""

from typing import Any

import numpy as np

from inferreg.errors import check_choice
from inferreg.records import Array
from inferreg.seeds import generator

BATCH_NUMBERS = 500_000
"""About how many numbers are drawn at a time."""

WILD_WEIGHTS = ("rademacher", "webb", "mammen", "normal")

_WEBB = np.sqrt([0.5, 1, 1.5, 0.5, 1, 1.5]) * [-1, -1, -1, 1, 1, 1]
_GOLDEN = (1 + 5**0.5) / 2
_SIGNS = 1.0 - 2 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)


def wild_kind(weights: str | None, clusters: int) -> str:
    """The user's choice, or signs unless there are too few patterns of them to reject at 5%."""
    if weights is None:
        return "rademacher" if clusters > 5 else "webb"
    check_choice("weights", weights, WILD_WEIGHTS)
    return weights


def wild_weights(rng: np.random.Generator, kind: str, reps: int, size: int) -> Array:
    """A row for each draw, of independent weights with mean 0 and variance 1."""
    if kind == "rademacher":
        octets = np.frombuffer(rng.bytes(-(-reps * size // 8)), dtype=np.uint8)
        return _SIGNS.take(octets, axis=0).reshape(-1)[: reps * size].reshape(reps, size)
    if kind == "webb":
        return _WEBB.take(rng.integers(0, 6, (reps, size)))
    if kind == "mammen":
        return np.where(rng.random((reps, size)) < _GOLDEN / 5**0.5, 1 - _GOLDEN, _GOLDEN)
    return rng.standard_normal((reps, size))


def resampled_counts(rng: np.random.Generator, totals: Array, size: int) -> Array:
    """A row for each of `totals`: how often each of `size` units is drawn in so many draws."""
    places = rng.integers(0, size, totals.sum())
    places += np.repeat(np.arange(len(totals)) * size, totals)
    return np.bincount(places, minlength=len(totals) * size).reshape(-1, size).astype(float)


def batches(total: int, width: int, seed: Any) -> list[tuple[slice, np.random.Generator]]:
    """Runs of `total` items of `width` numbers, each with a generator of its own.

    The draws then do not depend on how many threads take them.
    """
    step = max(BATCH_NUMBERS // max(width, 1), 1)
    spans = [slice(start, min(start + step, total)) for start in range(0, total, step)]
    return list(zip(spans, generator(seed).spawn(len(spans)), strict=True))
