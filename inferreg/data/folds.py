"""Folds for cross-validation."""

from typing import Any

import numpy as np

from inferreg.errors import InferregError
from inferreg.records import Array
from inferreg.seeds import generator


def fold_of(items: Array, size: int, folds: int, seed: int | None) -> Array:
    """The fold of each item: the position of a row, or the code of a group, among `size`.

    Each run of `folds` items is dealt round the folds from a random start. So the folds' sizes
    differ by at most one, and an item's fold is known without looking at any other.
    """
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= size:
        raise InferregError(
            f"folds must be a whole number from 2 to the {size:,} rows or groups, not {folds}."
        )
    run, place = np.divmod(np.asarray(items).astype(np.uint64), np.uint64(folds))
    sequence: Any = generator(0 if seed is None else seed).bit_generator.seed_seq
    mixed = run + sequence.generate_state(1, np.uint64)
    # The finaliser of SplitMix64 turns consecutive numbers into unrelated ones.
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(multiplier)
    return ((place + (mixed >> np.uint64(32))) % np.uint64(folds)).astype(np.intp)
