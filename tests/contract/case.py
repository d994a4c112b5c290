"""What a model tells the contract suite about itself."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tests.support import table


@dataclass(frozen=True)
class Case:
    """A model and a way to fit it. Each module in `cases` lists some in `CASES`.

    `make` is the formula function, called with `options`; `fit` are the options of its `fit`.
    `response` is a column of `support.table`, and `terms` must use x, z, k and g.
    `exempt` gives, by a test's name, the mathematical reason why it does not apply.
    `scales_with_y` is whether predictions are proportional to the response.
    """

    name: str
    make: Callable
    response: str = "y"
    terms: str = "x + z + k + g"
    options: dict = field(default_factory=dict)
    fit: dict = field(default_factory=dict)
    scales_with_y: bool = True
    rtol: float = 1e-8
    exempt: dict = field(default_factory=dict)

    def run(self, data=None, extra="", fit=None, **options):
        """Fit to `data`, with an `extra` term after the others."""
        terms, bar, absorbed = self.terms.partition("|")
        formula = f"{self.response} ~ {terms}{extra and ' + ' + extra} {bar}{absorbed}".strip()
        model = self.make(formula, table() if data is None else data, **self.options | options)
        return model.fit(**self.fit | (fit or {}))


def all_cases():
    modules = pkgutil.iter_modules([str(Path(__file__).parent / "cases")])
    return [
        case
        for module in modules
        for case in importlib.import_module(f"tests.contract.cases.{module.name}").CASES
    ]
