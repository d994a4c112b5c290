"""The models of a cross-validation, on the rows that they share, and the folds of those rows."""

from collections.abc import Callable, Mapping
from functools import reduce
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inferreg.data.block import Block, as_proportions
from inferreg.data.folds import fold_of
from inferreg.errors import (
    DataError,
    InferregError,
    count,
    listing,
)
from inferreg.models.base import Model
from inferreg.records import Array
from inferreg.results.base import Results


class Entry(NamedTuple):
    """A model, the options of its `fit`, and the positions of the shared rows among its own."""

    model: Any
    options: Mapping[str, Any]
    positions: Array

    def column(self, read: Callable[[Block], Array | None]) -> Array:
        """Something of each shared row; ones where `read` gives None."""
        values = read(as_proportions(self.model.design.rows.collect("cross_validate")))
        return np.ones(len(self.positions)) if values is None else values[self.positions]

    def codes(self, groups: Any) -> Array:
        """Each shared row's group, numbered from 0."""
        rows, _ = self.model.design.grouped({"groups": groups})
        every = rows.per_row(lambda block: block.extras["groups"])
        return np.unique(every[self.positions], return_inverse=True)[1]

    def fit(self, kept: Array, codes: Array | None) -> Results:
        """The fit to some of the shared rows. Any folds of its own keep the groups whole too."""
        model, options = self.model.on_rows(self.positions[kept]), self.options
        if codes is not None:
            options = model._keeping_whole(codes[kept][np.argsort(self.positions[kept])], options)
        return model.fit(**options)


def on_shared_rows(models: Any) -> tuple[dict[Any, Entry], pd.Index, list[str]]:
    """The models on the rows that all of them keep, those rows' labels, and a note of any lost."""
    pairs = {}
    for name, given in (models if isinstance(models, Mapping) else {"model": models}).items():
        pairs[name] = given if isinstance(given, tuple) and len(given) == 2 else (given, {})
        if not (isinstance(pairs[name][0], Model) and isinstance(pairs[name][1], Mapping)):
            raise InferregError(
                f"cross_validate takes a dict of unfitted models, but got a {type(given).__name__}. "
                "Write {'line': ols('y ~ x', df)}, or (model, {'q': 0.9}) for options of fit."
            )
    if not pairs:
        raise InferregError("There are no models to compare. Pass {'line': ols('y ~ x', df)}.")
    labels = [model.design.frame("cross_validate").index for model, _ in pairs.values()]
    keys = _row_keys([model.design for model, _ in pairs.values()], labels)
    shared = reduce(lambda rows, other: rows[rows.isin(other)], keys[1:], keys[0])
    entries = {
        name: Entry(model, options, key.get_indexer(shared))
        for (name, (model, options)), key in zip(pairs.items(), keys, strict=True)
    }
    if len(shared) < 2:
        raise DataError("The models have no rows in common. Make them from the same table.")
    for response in {entry.model.endog_names for entry in entries.values()}:
        alike = {k: entry for k, entry in entries.items() if entry.model.endog_names == response}
        if agreed(alike, "y") is None:
            raise DataError(
                f"{listing(alike)} have different values of {response} on the same rows. Make the "
                "models from the same table."
            )
    lost = max(map(len, keys)) - len(shared)
    notes = [f"{count(lost, 'row')} that only some models can use left out for all."] * (lost > 0)
    return entries, labels[0][keys[0].get_indexer(shared)], notes


def _row_keys(designs: list[Any], labels: list[pd.Index]) -> list[pd.Index]:
    """What identifies each design's rows: their positions in one table, or else their labels."""
    if all(design.source.index.equals(designs[0].source.index) for design in designs):
        return [pd.RangeIndex(d.source.n) if d.kept is None else pd.Index(d.kept) for d in designs]
    if not all(d.schema.labelled and own.is_unique for d, own in zip(designs, labels, strict=True)):
        raise DataError(
            "The models' rows cannot be matched. Make them from the same table, or from frames "
            "whose index has no duplicates."
        )
    return labels


def agreed(entries: dict[Any, Entry], attribute: str) -> Array | None:
    """An attribute of the shared rows' blocks, or None if the models differ in it."""
    first, *others = (e.column(attrgetter(attribute)) for e in entries.values())
    return first if all(np.array_equal(first, other) for other in others) else None


def assign_folds(entry: Entry, folds: Any, groups: Any, seed: int | None) -> Array:
    single = isinstance(folds, str) and folds == "loo"
    if not single and (isinstance(folds, str) or np.ndim(folds)):
        if groups is not None:
            raise TypeError("folds= gives each row's fold, so groups= cannot be used as well.")
        single, groups = True, folds
    items = np.arange(len(entry.positions)) if groups is None else entry.codes(groups)
    if single and not items.any():
        raise DataError("All rows are in one fold or group. Cross-validation needs at least two.")
    return items if single else fold_of(items, int(items.max()) + 1, folds, seed)
