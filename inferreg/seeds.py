"""From a user's seed to random numbers."""

from contextlib import suppress
from typing import Any

import numpy as np

from inferreg.errors import InferregError


def generator(seed: Any) -> np.random.Generator:
    """A generator that can spawn others. None gives a fresh one each time."""
    with suppress(TypeError, ValueError):
        rng = np.random.default_rng(seed)
        if isinstance(rng.bit_generator.seed_seq, np.random.SeedSequence):
            return rng
    raise InferregError(
        f"seed must be a whole number from 0 up, such as 1, or a NumPy Generator; got {seed!r}."
    )
