"""One fit for each group of rows."""

import copy
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from inferreg.arguments import Clusters
from inferreg.covariance.groups import group_specs, snapshot
from inferreg.data.design import Design, check_groups
from inferreg.data.schema import Schema
from inferreg.data.seal import steady
from inferreg.data.split import Split
from inferreg.errors import DataError, InferregError, count, listing, silenced, warn
from inferreg.models.unfitted import Unfitted
from inferreg.progress import progress
from inferreg.results.base import Results
from inferreg.results.grouped import Batch, GroupedResults


class Divisible(Unfitted):
    """What a model needs in order to be fitted by group."""

    _drops_missing = True

    def fit_by(self, by: Clusters, **fit_options: Any) -> GroupedResults:
        """Fit the model to each group of rows by itself.

        A group's result is that of a model made from its rows alone, so levels and transforms are
        learnt from those. A panel's lags and a survey's design still see the whole table, as they
        do under `subset`.

        Parameters
        ----------
        by
            Each row's group: a column's name, a Series or an array. With a list of these, a group
            is a combination.
        **fit_options
            As for `fit`.

        Returns
        -------
        The results by group. Those that cannot be fitted are in its `failed`, with the reason.

        Examples
        --------
        >>> import inferreg as ir
        >>> data = {"y": [1, 3, 4, 9, 5, 3], "x": [1, 2, 3, 1, 2, 3], "firm": list("aaabbb")}
        >>> ir.ols("y ~ x", data).fit_by("firm").params["x"].round(3).to_dict()
        {'a': 1.5, 'b': -3.0}
        """
        return _fit_by(self, by, fit_options)

    def _adopt(self, design: Design) -> None:
        self.design = design

    def _apart(self, design: Design) -> Self:
        """The same model on a group's design, with nothing left of what it found in its own."""
        model = copy.copy(self)
        model._adopt(design)
        return model

    def _fit_together(self, split: Split, options: Mapping[str, Any]) -> Batch | None:
        """The estimates for those groups that can be fitted all at once, if any can."""
        return None


def _fit_by(model: Divisible, by: Any, options: Mapping[str, Any]) -> GroupedResults:
    """Fit together the groups that the model can, and then each of the others."""
    split, options = _split(model, by, options), _shared(options)
    batch, fit = model._fit_together(split, options), partial(_fit_group, model, split, options)
    left = np.arange(len(split.keys))
    left = left if batch is None else np.delete(left, batch.groups)
    fitted: dict[int, Results] = {}
    failed: dict[int, InferregError] = {}
    said: dict[int, list[str]] = {}
    with steady():
        for number in progress(left.tolist(), "Fitting groups"):
            with silenced() as messages:
                try:
                    fitted[number] = fit(number)
                except InferregError as error:
                    failed[number] = error.with_traceback(None)
            if messages and number in fitted:
                said[number] = messages
    if len(failed) == len(split.keys):
        message = f"No group can be fitted. For {listing(split.keys[:1])}: {failed[0]}"
        raise type(failed[0])(message)

    notes = [*_warnings(split, said), *_other_references(model.schema, split, fitted)]
    for note in notes:
        warn(note)
    if split.n_ungrouped:
        notes.append(f"{count(split.n_ungrouped, 'row')} dropped for having no group.")
    reasons = {number: str(error) for number, error in failed.items()}
    return GroupedResults(model, split.keys, fit, batch, fitted, reasons, said, tuple(notes))


def _split(model: Divisible, by: Any, options: Mapping[str, Any]) -> Split:
    if by is None:
        raise DataError("fit_by needs each row's group, as in fit_by('firm').")
    schema, given = model.schema, {**options, **(options.get("cov_kwds") or {})}
    survey = schema.sampled or any(given.get(name) is not None for name in ("strata", "fpc"))
    lagged = any(each.panel for each in schema.every_variable)
    split = model.design.split(specs := group_specs(by), survey or lagged)
    if not model._drops_missing or split.keys.empty:
        check_groups(", ".join(specs), split.n_ungrouped)
    return split


def _shared(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options with one copy of any clusters for all groups, where each would take its own."""
    shared = dict(options)
    for name in shared.keys() & {"cluster", "groups", "strata", "fpc", "time"}:
        if pd.api.types.is_list_like(shared[name]):
            shared[name] = snapshot(shared[name])
    if shared.get("cov_kwds"):
        shared["cov_kwds"] = _shared(shared["cov_kwds"])
    return shared


def _fit_group(model: Divisible, split: Split, options: Mapping[str, Any], number: int) -> Results:
    apart: Any = model._apart(split.design(number))
    return apart.fit(**options)


def _warnings(split: Split, said: Mapping[int, list[str]]) -> Iterator[str]:
    if said:
        first = next(iter(said))
        yield (
            f"{count(len(said), 'group')} gave a warning; `warnings` has them all. For "
            f"{listing([split.keys[first]])}: {said[first][0]}"
        )


def _other_references(whole: Schema, split: Split, fitted: Mapping[int, Results]) -> Iterator[str]:
    """Say where a coefficient has the same name as in other groups, but another meaning."""
    usual = _references(whole)
    others: dict[str, list[int]] = {}
    for number, result in fitted.items() if usual else ():
        for code, reference in _references(result.schema).items():
            if reference != usual.get(code):
                others.setdefault(code, []).append(number)
    for code, numbers in others.items():
        yield (
            f"In {count(len(numbers), 'group')}, such as {listing(split.keys[numbers[:3]])}, {code} "
            "lacks a level that the others compare with, so coefficients there mean something "
            "else. Choose a reference level that every group has."
        )


def _references(schema: Schema) -> dict[str, set[Any]]:
    """The levels of each factor on which the meaning of its columns depends."""
    found = {each.code: {each.levels[0]} for each in schema.responses if each.levels}
    for piece in () if schema.is_matrix else schema.coding.pieces:
        for position, contrast in zip(piece.variables, piece.contrasts, strict=True):
            if contrast is not None:
                variable, dummies = schema.variables[position], contrast.positions
                levels = enumerate(variable.levels or ())
                base = {level for i, level in levels if dummies is None or dummies[i] < 0}
                found.setdefault(variable.code, set()).update(base)
    return found
