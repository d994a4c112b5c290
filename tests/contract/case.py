"""What a model tells the contract suite about itself."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from tests import support
from tests.contract.members import names

COVARIANCES = {
    "default": {},
    **{kind: {"cov_type": kind} for kind in ("HC0", "HC1", "HC2", "HC3")},
    **{kind: {"cov_type": kind} for kind in ("iid", "kernel", "H2", "H3")},
    "clustered": {"cluster": "unit"},
    "two-way": {"cluster": ["unit", "batch"]},
    "CR2": {"cov_type": "CR2", "cluster": "unit"},
    "HAC": {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}},
}
"""The options of `fit` for each covariance that a case may declare."""

SANDWICHES = names("HC0 HC1 HC2 HC3 clustered two-way CR2 HAC")
USUAL = names("weights freq_weights offset dask many-rows")


def table(n=240, seed=0):
    """The shared table, with overdispersed counts, and amounts whose inverse is far from zero."""
    data = support.table(n, seed)
    return data.assign(
        bursts=data.events * data.f,
        small=0.2 + data.positive / 10,
        rating=(data.y > -0.7) * 1 + (data.y > 0.2) + (data.y > 1),
        catch=data.events * data.f**2 * ~data.flag,
    )


@dataclass(frozen=True)
class Case:
    """A model and a way to fit it. Each module in `cases` lists some in `CASES`.

    `make` is the formula function, called with `options`; `fit` are the options of its `fit`.
    `response` is a column of `support.table`, and `terms` must use x, z, k and g.

    The case declares all that it supports, and whatever it does not declare must be absent or
    refused. `members` are keys of `members.MEMBERS`, and `covariances` of `COVARIANCES`. `takes`
    may have "trials" beside those in `USUAL`. `refuses` gives, by a member's name, the levels of
    `cross.AXES`, or "loaded", under which it raises one of our errors. `always` are the members
    that it gives even where other models must refuse.

    `exempt` gives, by a test's name, the mathematical reason why it does not apply.
    `scales_with_y` is whether predictions are proportional to the response. `predict` are the
    options that give the predictions that marginal effects are of.
    """

    name: str
    make: Callable
    members: frozenset
    covariances: frozenset = frozenset()
    takes: frozenset = USUAL
    refuses: dict = field(default_factory=dict)
    always: frozenset = frozenset()
    response: str = "y"
    terms: str = "x + z + k + g"
    options: dict = field(default_factory=dict)
    fit: dict = field(default_factory=dict)
    scales_with_y: bool = True
    rtol: float = 1e-8
    exempt: dict = field(default_factory=dict)
    crossed: bool = True
    predict: dict = field(default_factory=dict)

    def __post_init__(self):
        if "|" in self.terms:  # Beside absorbed effects HAC needs a panel, which the table is not.
            object.__setattr__(self, "covariances", self.covariances - {"HAC"})

    def but(self, name, **changes):
        """Another model, which differs from this one in `changes`."""
        return replace(self, name=name, **changes)

    def fixed(self, name, **changes):
        """This model with given weights or a given covariance, which the cross would vary."""
        return self.but(name, crossed=False, **changes)

    def model(self, data=None, extra="", **options):
        """The model of `data`, with an `extra` term after the others."""
        terms, bar, absorbed = self.terms.partition("|")
        formula = f"{self.response} ~ {terms}{extra and ' + ' + extra} {bar}{absorbed}".strip()
        return self.make(formula, table() if data is None else data, **self.options | options)

    def run(self, data=None, extra="", fit=None, **options):
        """Fit that model."""
        return self.model(data, extra, **options).fit(**self.fit | (fit or {}))


def all_cases():
    modules = pkgutil.iter_modules([str(Path(__file__).parent / "cases")])
    return [
        case
        for module in modules
        for case in importlib.import_module(f"tests.contract.cases.{module.name}").CASES
    ]
