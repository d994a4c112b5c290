"""Limits set above real use, so that a slip is refused before anything large is allocated."""

import numpy as np

from inferreg.errors import DataError

MAX_TERMS = 25_000
MAX_COLUMNS = 50_000
MAX_LEVELS = 5_000
MAX_NESTING = 50
MAX_FACTORS_IN_TERM = 10
"""Categorical factors in one interaction: patsy looks at every subset of them."""

MAX_EFFECTS_IN_GROUP = 20
MAX_CROSSED_EFFECTS = 10_000
"""Random effects that are linked to each other, apart from those of the largest factor."""


def require_memory(numbers: float, job: str, remedy: str) -> None:
    """Refuse a job unless the system would grant room for this many float64 numbers.

    The request is never written to, so it costs neither time nor memory.
    """
    if numbers < 1e7:
        return
    try:
        np.empty(int(numbers))
    except (MemoryError, ValueError):
        raise DataError(
            f"{job} needs about {numbers * 8e-9:,.1f} GB of memory, which is not available. {remedy}"
        ) from None


def exhausted(error: MemoryError) -> DataError:
    """The refusal for a job that ran out of memory at a step whose size was not checked before."""
    return DataError(
        f"This job needs more memory than is available. {error}{'. ' * bool(str(error))}"
        "Use fewer rows, columns or levels."
    )
