"""The results of one model in each of many groups."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inferreg.data.model_data import ModelData
from inferreg.errors import FitError, count, listing, silenced
from inferreg.inference.estimates import TIDY_COLUMNS, Estimates
from inferreg.progress import progress
from inferreg.records import Array
from inferreg.report import Displayable, Report, Table, integer
from inferreg.results.base import Results
from inferreg.results.statistics import TableColumn

_MOST_SHOWN = 30


class Batch(NamedTuple):
    """Groups that were fitted together: their numbers, and a row or a value for each."""

    groups: Array
    params: Array
    bse: Array
    df: Array
    nobs: Array

    @property
    def estimates(self) -> Estimates:
        """All the coefficients, group after group."""
        df = np.repeat(self.df, self.params.shape[1])
        return Estimates((), self.params.ravel(), self.bse.ravel(), df)

    @property
    def tvalues(self) -> Array:
        return self.estimates.tvalue.reshape(self.params.shape)

    @property
    def pvalues(self) -> Array:
        return self.estimates.pvalues.reshape(self.params.shape)


class GroupedResults(Mapping[Any, Results], Displayable):
    """What `fit_by` gives: a mapping from each group that was fitted to its whole result.

    Its frames have a row for every group and a column for every coefficient. They hold NaN for a
    group that failed, and for a level that a group lacks.

    Attributes
    ----------
    model
        The model on all the rows.
    groups
        The labels of all the groups, in order.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(
        self,
        model: ModelData,
        groups: pd.Index,
        fit: Callable[[int], Results],
        batch: Batch | None,
        fitted: dict[int, Results],
        failed: dict[int, str],
        warnings: dict[int, list[str]],
        notes: tuple[str, ...],
    ) -> None:
        self.model, self.groups = model, groups
        self._fit, self._batch, self._alone, self._whole = fit, batch, fitted, dict(fitted)
        self._failed, self._warnings, self._notes = failed, warnings, notes

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {key: number for number, key in enumerate(self.groups.tolist())}

    def __getitem__(self, key: Hashable) -> Results:
        if key not in self._numbers:
            raise KeyError(f"There is no group {key!r}. The groups are {listing(self.groups)}.")
        if (number := self._numbers[key]) in self._failed:
            raise FitError(f"The group {key!r} could not be fitted. {self._failed[number]}")
        if number not in self._whole:
            with silenced():  # The model has said it all.
                self._whole[number] = self._fit(number)
        return self._whole[number]

    def __iter__(self) -> Iterator[Any]:
        return (key for key, number in self._numbers.items() if number not in self._failed)

    def __len__(self) -> int:
        return len(self.groups) - len(self._failed)

    def __contains__(self, key: Any) -> bool:
        return key in self._numbers and self._numbers[key] not in self._failed

    def _by_key(self, by_number: Mapping[int, Any]) -> dict[Any, Any]:
        return dict(zip(self.groups[list(by_number)].tolist(), by_number.values(), strict=True))

    @property
    def failed(self) -> dict[Any, str]:
        """Why each group that could not be fitted could not."""
        return self._by_key(self._failed)

    @property
    def warnings(self) -> dict[Any, list[str]]:
        """What the fit of each group warned of, if it did."""
        return self._by_key({number: list(each) for number, each in self._warnings.items()})

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients. For several classes or quantiles, the columns have two levels."""
        return self._frame("params")

    @property
    def bse(self) -> pd.DataFrame:
        """The standard errors."""
        return self._frame("bse")

    @property
    def tvalues(self) -> pd.DataFrame:
        """Each coefficient over its standard error."""
        return self._frame("tvalues")

    @property
    def pvalues(self) -> pd.DataFrame:
        """Two-sided p-values for each coefficient being zero."""
        return self._frame("pvalues")

    @property
    def nobs(self) -> pd.Series:
        """The number of rows in each fit, counting frequency weights; 0 for a group that failed."""
        nobs = np.zeros(len(self.groups), dtype=int)
        nobs[list(self._alone)] = [each.nobs for each in self._alone.values()]
        if self._batch:
            nobs[self._batch.groups] = self._batch.nobs
        return pd.Series(nobs, self.groups, name="nobs")

    def _frame(self, member: str) -> pd.DataFrame:
        design = self.model.schema.coding.names
        parts: list[tuple[Any, Any, Array]] = [
            ([number], *_flattened(each, getattr(each, member)))
            for number, each in progress(self._alone.items(), "Reading groups")
        ]
        if self._batch:
            parts.append((self._batch.groups, design, getattr(self._batch, member)))
        # The fullest group sets the order, and the design's own order overrides it.
        fullest = sorted((names for _, names, _ in parts), key=len, reverse=True)
        found = dict.fromkeys(name for names in fullest for name in names)
        ordered = iter([name for name in design if name in found])
        known = set(design)
        place = {next(ordered) if name in known else name: j for j, name in enumerate(found)}
        values = np.full((len(self.groups), len(place)), np.nan)
        for groups, names, each in parts:
            values[np.ix_(groups, [place[name] for name in names])] = each
        return pd.DataFrame(values, self.groups, pd.Index(list(place)), copy=False)

    def tidy(self, alpha: float = 0.05, *, exponentiate: bool = False) -> pd.DataFrame:
        """A frame with a row for each coefficient of each group that was fitted.

        Parameters
        ----------
        alpha
            One less the level of the intervals.
        exponentiate
            Give odds ratios or rate ratios, exp(coef).

        Returns
        -------
        The group, and then the columns of a result's `tidy`.
        """
        frames = []
        if (batch := self._batch) and len(batch.groups):
            if exponentiate:  # Least squares has no ratios, and its result says why.
                self._fit(batch.groups[0]).tidy(exponentiate=True)
            names = self.model.schema.coding.names
            numbers = np.repeat(batch.groups, len(names))
            frames.append(pd.DataFrame(batch.estimates.numbers(alpha), numbers, TIDY_COLUMNS))
            frames[0].insert(0, "term", list(names) * len(batch.groups))
        for number, each in progress(self._alone.items(), "Reading groups"):
            frame = each.tidy(alpha, exponentiate=exponentiate)
            frames.append(frame.set_axis([number] * len(frame)))
        table = pd.concat(frames).sort_index(kind="stable")
        keys = self.groups[table.index]
        keys = keys.set_names(["." * (name in table) + str(name) for name in keys.names])
        return table.set_axis(keys).reset_index()

    def glance(self) -> pd.DataFrame:
        """A frame with the statistics of each whole fit, such as R², indexed by the groups.

        With several quantiles, a group has a row for each.
        """
        rows = [self[key].glance() for key in progress(self, "Reading groups")]
        fitted = np.delete(np.arange(len(self.groups)), list(self._failed))
        table = pd.concat(rows).set_axis(fitted.repeat([len(each) for each in rows]))
        table = pd.DataFrame(index=range(len(self.groups))).join(table)
        return table.set_axis(self.groups[table.index])

    def summary(self) -> Report:
        """The report: the coefficients of the first groups, and what went wrong in any."""
        shown = self.params.head(_MOST_SHOWN).rename(columns=str)
        shown.columns = [" ".join(np.ravel(name)) for name in shown.columns]
        shown.insert(0, "n", self.nobs.head(_MOST_SHOWN), allow_duplicates=True)
        by = ", ".join(map(str, self.groups.names))
        shown.index = pd.Index(map(_spelt, shown.index), name=by)
        notes = [*self._failures(), *self._notes, *self.model.schema.notes]
        if len(self.groups) > _MOST_SHOWN:
            notes.insert(0, f"These are the first {_MOST_SHOWN} of {len(self.groups):,} groups.")
        name = self[next(iter(self))].model_name
        title = f"{name} Coefficients of {self.model.endog_names} by {by}"
        return Report(title, [Table.from_frame(shown, {"n": integer})], notes)

    def _failures(self) -> Iterator[str]:
        for key, reason in list(self.failed.items())[:1]:
            yield (
                f"{count(len(self._failed), 'group')} could not be fitted; `failed` has the "
                f"reasons. For {listing([key])}: {reason}"
            )

    def _table_columns(self, alpha: float) -> Iterator[TableColumn]:
        for key, result in self.items():
            for column in result._table_columns(alpha):
                yield replace(column, part=", ".join(filter(None, [_spelt(key), column.part])))


def _flattened(result: Results, values: Any) -> tuple[Any, Array]:
    """The names and values of a member. Those of several outcomes are named by pairs."""
    if np.ndim(values) == 1:
        return result.names, np.asarray(values)
    frame = pd.DataFrame(values)
    terms = frame.index if result.schema.labelled else result.schema.coding.names
    return [(part, term) for part in frame for term in terms], frame.to_numpy().ravel("F")


def _spelt(key: Any) -> str:
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
