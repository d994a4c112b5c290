"""The levels of a categorical variable, gathered from partitions that may each know only some."""

from typing import NamedTuple

import pandas as pd

from inferreg.data.dask.reader import Positions
from inferreg.formula.values import Labels, as_labels
from inferreg.records import Array


class Levels(NamedTuple):
    """The levels `seen` on rows kept, and the longest list that any partition `declared`.

    `spellings` are those that some partition merged into another.
    """

    seen: pd.Index
    declared: pd.Index
    spellings: tuple[str, ...] = ()

    @classmethod
    def of(cls, labels: Labels, kept: Array | None) -> "Levels":
        declared = pd.Index(labels.levels, tupleize_cols=False)
        used = labels.present(kept)
        return cls(
            declared if used is labels else pd.Index(used.levels, tupleize_cols=False),
            declared,
            labels.respelt,
        )

    def merged(self, other: "Levels") -> "Levels":
        seen = (
            self.seen if self.seen.identical(other.seen) else self.seen.append(other.seen).unique()
        )
        spellings = tuple(dict.fromkeys(self.spellings + other.spellings))
        return Levels(seen, max(self.declared, other.declared, key=len), spellings)

    def respelt(self) -> tuple[str, ...]:
        """The spellings that are merged into others, within partitions or across them."""
        return tuple(dict.fromkeys(self.spellings + as_labels(pd.Series(self.seen)).respelt))

    def positions(self) -> Positions:
        """The levels in the declared order if that covers them all, and otherwise sorted."""
        levels = as_labels(pd.Series(self.seen)).present(None).levels
        rank = {level: i for i, level in enumerate(self.declared.tolist())}
        order = sorted(levels, key=rank.__getitem__) if rank.keys() >= set(levels) else levels
        return {level: i for i, level in enumerate(order)}
