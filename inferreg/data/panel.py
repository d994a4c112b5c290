"""A model's `panel=`: its checks, and the terms that would silently ignore it."""

import ast
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.mask import Mask
from inferreg.data.source import Source
from inferreg.errors import FormulaError, InferregError
from inferreg.formula.clock import Clock
from inferreg.formula.expression import LAGS, callee
from inferreg.formula.panel import SHIFTS, Panel, repeated, unit_codes
from inferreg.formula.values import as_labels, kind_of
from inferreg.formula.variable import Variable

_SPELLINGS = {
    "shift": "lag({})",
    "roll": "lag({})",
    "diff": "diff({})",
    "pct_change": "I(diff({0}) / lag({0}))",
}
_ACROSS_ROWS = LAGS | {
    "cumsum",
    "cumprod",
    "cummax",
    "cummin",
    "ewm",
    "expanding",
    "ffill",
    "bfill",
    "roll",
    "ediff1d",
    "gradient",
}


def is_series(source: Source) -> bool:
    """Whether the index shows that the rows are one series: it has a different date for each."""
    return kind_of(source.index) == "time" and source.index.is_unique


def screen_panel(columns: tuple[Any, ...], source: Source, mask: Mask) -> None:
    """Drop the rows without a unit or a time, and refuse any that repeat another's."""
    cells, known = np.zeros(mask.n, dtype=np.intp), np.ones(mask.n, dtype=bool)
    for name in columns:
        labels = as_labels(source.column(name))
        mask.screen(str(name), labels)
        cells, known = cells * len(labels.levels) + labels.codes, known & (labels.codes >= 0)
    if (again := pd.Index(cells[known]).duplicated()).any():
        raise repeated(source, columns, np.flatnonzero(known)[again])


class PanelRows:
    """A table with the `columns` of its unit and time, or of its time alone, or with neither."""

    def __init__(self, given: Any, source: Source) -> None:
        listed = isinstance(given, list | tuple)
        self.columns = () if given is None else tuple(given) if listed else (given,)
        names = all(isinstance(name, str | int) for name in self.columns)
        indexed = names and any(
            name not in source.names and name in source.index.names for name in self.columns
        )
        if given is not None and not (
            names and not indexed and 0 < len(set(self.columns)) == len(self.columns) <= 2
        ):
            raise InferregError(
                "panel must name the columns of the unit and the time, as in panel=('firm', 'year'), "
                "or of the time alone. If they are in the index, call reset_index() first."
            )
        self._whole = source.within[0] if source.within else source

    @cached_property
    def _panel(self) -> Panel:
        whole, time = self._whole, self.columns[-1]
        return Panel(
            self.columns, whole.once(("clock", time), lambda: Clock.of(whole.column(time)))
        )

    def bound(self, variable: Variable, units: list[str]) -> Variable:
        """The variable with the panel, if it has a lag. One that would run across units is refused.

        `units` are the factors with absorbed or random effects.
        """
        calls = variable.expression.calls
        for call in calls:
            if isinstance(call.func, ast.Attribute) and callee(call) in _ACROSS_ROWS:
                others = [code for code in units if code != variable.code]
                receiver = ast.unparse(call.func.value)
                if receiver in ("np", "numpy") and call.args:
                    receiver = ast.unparse(call.args[0])
                self._check_method(variable.code, receiver, call.func.attr, others)
        own = SHIFTS.keys() - {name for name, each in variable.captured.items() if callable(each)}
        if not any(isinstance(call.func, ast.Name) and call.func.id in own for call in calls):
            return variable
        if not self.columns:
            raise FormulaError(
                f"{variable.code} needs to know which row comes before which. Pass "
                "panel=('firm', 'year'), or panel='year' for one series."
            )
        columns = tuple(dict.fromkeys([*variable.columns, *self.columns]))
        return replace(variable, columns=columns, panel=self._panel)

    def _check_method(self, code: str, receiver: str, method: str, units: list[str]) -> None:
        """pandas follows the order of the rows, within any groups that it is given."""
        owner, grouped = receiver.partition(".groupby(")[:2]
        if self.columns:
            if (grouped or len(self.columns) == 1) and self._in_step(gaps=method not in LAGS):
                return
            cause, given = "the order of the rows, and not the panel's units and periods", ""
        elif units and not grouped and not is_series(self._whole):
            cause = f"the order of the rows, and so runs from one {units[0]} into the next"
            given = f", and pass panel=({units[0]!r}, 'year'), or panel='year' for one series"
        else:
            return
        spelling = _SPELLINGS.get(method, "it with lag({}, k), or as a column").format(owner)
        raise FormulaError(f"{code} follows {cause}. Write {spelling}{given}.")

    def _in_step(self, gaps: bool) -> bool:
        """Whether each unit's rows are in the order of time, and unless `gaps`, one period apart."""
        periods = self._panel.clock.periods(self._whole.column(self.columns[-1]))
        steps = pd.Series(periods).groupby(unit_codes(self._whole, self.columns)).diff().dropna()
        return bool((steps > 0 if gaps else steps == 1).all())
