"""Seeded draws from model × source × dtype × terms × weights × offset × covariance × follow-up.

Each test has a sample in which every pair of levels meets, and by default runs the first part of it,
which holds most of the pairs. ``INFERREG_CROSS=5 pytest tests/contract`` runs five whole samples,
each on other data.
"""

import itertools
import os
from dataclasses import dataclass, replace

import pytest

from tests.contract.case import COVARIANCES, all_cases
from tests.contract.members import FOLLOW_UPS, MEMBERS, QUESTIONS, REFUSED
from tests.contract.pairwise import pairwise
from tests.contract.tables import DTYPES, SIZES, SOURCES, TERMS, new_rows, rows

SAMPLES = int(os.environ.get("INFERREG_CROSS", 0))
CASES = {case.name: case for case in all_cases() if case.crossed}

EXTRAS = {"no-extra": [], "interaction": ["g:k"], "basis": ["poly(dose, 2)"], "cut": ["I(z > 2)"]}
WEIGHTS = {
    "unweighted": {},
    "weights": {"weights": "w"},
    "freq_weights": {"freq_weights": "f"},
    "both-weights": {"weights": "w", "freq_weights": "f"},
    "trials": {},
}
OFFSETS = {"no-offset": {}, "offset": {"offset": "dose"}, "exposure": {"exposure": "z"}}
"""The exposure is a predictor too."""

AXES = {
    "model": list(CASES),
    "source": list(SOURCES),
    "dtype": list(DTYPES),
    "rows": list(SIZES),
    "terms": list(EXTRAS),
    "weights": list(WEIGHTS),
    "offset": list(OFFSETS),
    "covariance": list(COVARIANCES),
    "call": list(FOLLOW_UPS),
}

NEEDS = {
    **{
        level: {level}
        for level in ("weights", "freq_weights", "trials", "offset", "dask", "many-rows")
    },
    "both-weights": {"weights", "freq_weights"},
    "exposure": {"offset"},
}
"""What a case must take for each level to apply."""

APART = [
    {"dask", "HAC"},
    {"dask", "CR2"},
    *({"many-rows", call} for call in ("bootstrap", "cross_validate", "diagnose", "profile")),
]
"""Levels that are never drawn together: the first two are refused, and the others are slow."""

ONLY_OUR_WARNINGS = pytest.mark.filterwarnings("error", "ignore::inferreg.InferregWarning")


@dataclass(frozen=True)
class Draw:
    """A level on each of the `AXES`, and the seed of the data."""

    model: str
    source: str = "pandas"
    dtype: str = "plain"
    rows: str = "complete"
    terms: str = "no-extra"
    weights: str = "unweighted"
    offset: str = "no-offset"
    covariance: str = "default"
    call: str = "resid"
    seed: int = 0

    def but(self, **levels):
        return replace(self, **levels)

    @property
    def in_pandas(self):
        """The same draw on a pandas frame, whose numbers may be changed without being rounded."""
        return self.but(source="pandas", dtype="plain" if self.dtype == "narrow" else self.dtype)

    @property
    def case(self):
        case = CASES[self.model]
        return replace(case, response="events + f") if self.weights == "trials" else case

    @property
    def data(self):
        return rows(self.rows, self.seed)

    def held(self, data):
        """The plain `data` in this draw's dtypes and container."""
        return SOURCES[self.source](DTYPES[self.dtype](data))

    def fit(self, data=None, case=None, **changes):
        """Fit as drawn, or to other plain `data`."""
        return self.run(self.held(self.data if data is None else data), case, **changes)

    def run(self, data, case=None, extra=(), fit=None, **options):
        """Fit to `data` just as they are held. `extra` are further terms, and `fit` further options."""
        extra = " + ".join([*EXTRAS[self.terms], *extra, *TERMS.get(self.dtype, ())])
        options = WEIGHTS[self.weights] | OFFSETS[self.offset] | options
        return (case or self.case).run(
            data, extra, COVARIANCES[self.covariance] | (fit or {}), **options
        )

    def ask(self, result, member):
        return MEMBERS[member](result, self.held(new_rows()))

    @property
    def members(self):
        """The follow-up call, and all that the model declares that needs no rows."""
        return [*(name for name in QUESTIONS if name in self.case.members), self.call]

    def refuses(self, member, *conditions):
        usual = () if member in self.case.always else REFUSED.get(member, ())
        declared = {*usual, *self.case.refuses.get(member, ())}
        both = [f"{condition} {self.covariance}" for condition in conditions]
        return not declared.isdisjoint([*vars(self).values(), *conditions, *both])


def supported(choice):
    """Whether the levels chosen so far can meet."""
    levels = set(choice.values())
    if any(pair <= levels for pair in APART):
        return False
    if "model" not in choice:
        return True
    case = CASES[choice["model"]]
    return (
        all(NEEDS.get(level, set()) <= case.takes for level in levels)
        and choice.get("covariance", "default") in {"default", *case.covariances}
        and choice.get("call", "resid") in case.members
    )


def draws(where=lambda case: True, first=25, **axes):
    """Run a test on the models `where` it applies. `axes` replace the levels of those in `AXES`."""

    def mark(test):
        models = [name for name, case in CASES.items() if where(case)]
        levels, costly = AXES | {"model": models} | axes, {"dask", "many-rows"}
        every = (
            Draw(**choice, seed=seed)
            for seed in range(SAMPLES or 1)
            for choice in pairwise(levels, supported, f"{test.__name__} {seed}", costly)
        )
        sample = list(every if SAMPLES else itertools.islice(every, first))
        labels = [",".join(map(str, vars(draw).values())) for draw in sample]
        return pytest.mark.parametrize("draw", sample, ids=labels)(ONLY_OUR_WARNINGS(test))

    return mark
