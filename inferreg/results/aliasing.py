"""Say which columns are collinear, and with what."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from inferreg.core.fit import Fit
from inferreg.errors import listing

_MOST_EXPLAINED = 4


def aliasing_notes(fit: Fit, names: Sequence[Any]) -> list[str]:
    """A sentence for each of the first aliased columns, and one for the rest."""
    columns = np.flatnonzero(fit.aliased).tolist()
    notes = []
    for j, direction in zip(columns[:_MOST_EXPLAINED], fit.null.T, strict=False):
        weights = fit.coordinates.to_user(direction)
        # A part of the constant that is left only by rounding is no part of the dependency.
        moved = np.abs(fit.coordinates.constant.T) @ (
            np.abs(fit.coordinates.shift) @ np.abs(direction)
        )
        moved *= max(1e-9, 4 * fit.coordinates.rounding)
        others = [names[k] for k in np.flatnonzero(np.abs(weights) > moved).tolist() if k != j]
        cause = f"collinear with {listing(others)}" if others else fit.idle
        if absorbed := fit.projection.description:
            cause = f"collinear with {listing(others) + ' and ' if others else ''}{absorbed}"
        notes.append(f"{str(names[j])!r} is aliased: it is {cause}, so its coefficient is NaN.")
    if len(columns) > _MOST_EXPLAINED:
        notes.append(f"Also aliased: {listing([names[j] for j in columns[_MOST_EXPLAINED:]])}.")
    return notes
