"""Tests of a mixed model's terms, and likelihood-ratio tests between models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from inferreg.data.design import Design
from inferreg.errors import FitError
from inferreg.families.glm import Family, NegativeBinomial, Poisson
from inferreg.formula.coding import Coding
from inferreg.inference import reference
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.frames import ReportFrame
from inferreg.inference.hypotheses.likelihood_ratio import ratio_table
from inferreg.inference.hypotheses.terms import term_hypotheses
from inferreg.models.linear.anova import MEANINGS
from inferreg.models.mixed.factors import RandomFactor
from inferreg.records import Array

_COMPARED_ROWS = 5_000
_BOUNDARY = "Where a variance is added, the p-value allows for its being at its edge, zero."


def term_table(
    coefficients: Coefficients, design_root: Array, coding: Coding, typ: int
) -> ReportFrame:
    """A Wald F test of each term, with its own denominator degrees of freedom."""
    rows: dict[str, list[Any]] = {}
    ordinary = replace(coefficients.fit, root=design_root)
    change = ordinary.in_basis(coefficients.fit.root)
    for name, tested, _ in term_hypotheses(ordinary, coding, typ):
        rows[name] = [len(tested), np.nan, np.nan, np.nan]
        if len(tested):
            tested = np.linalg.qr((tested @ change).T)[0].T
            test = coefficients.wald_in_basis(tested, tested @ coefficients.effects, name, True)
            rows[name][1:] = test.df_denom, test.statistic, test.pvalue
    frame = pd.DataFrame([*rows.values()], [*rows], ["df", "df_denom", "F", "PR(>F)"], float)
    notes = [MEANINGS[typ], *coefficients.covariance.notes]
    return ReportFrame.of(frame, f"Analysis of Variance (Type {'I' * typ})", notes)


class Candidate(NamedTuple):
    """What a likelihood-ratio test needs of a model.

    Attributes
    ----------
    rank, size
        The number of its fixed effects, and of all its parameters.
    terms
        For each random term, its effects, each as its grouping and its name.
    dispersed
        Whether it estimates a variance of the family's own: σ², or a negative binomial's α.
    """

    formula: str | None
    llf: float
    rank: int
    size: float
    terms: list[frozenset[Any]]
    dispersed: bool

    @classmethod
    def of(
        cls, formula: str | None, llf: float, rank: int, size: float, terms: list[frozenset[Any]]
    ) -> Self:
        covariances = sum(len(term) * (len(term) + 1) // 2 for term in terms)
        return cls(formula, llf, rank, size, terms, size > rank + covariances)

    def holds(self, other: "Candidate") -> bool:
        """Whether the other is a special case, given that the fixed effects of one span the other's."""
        within = all(any(term <= own for own in self.terms) for term in other.terms)
        return within and other.rank <= self.rank and other.dispersed <= self.dispersed

    @property
    def n_variances(self) -> int:
        return sum(map(len, self.terms)) + self.dispersed


def random_terms(factors: Sequence[RandomFactor], design: Design) -> list[frozenset[Any]]:
    """The `terms` of a `Candidate`."""
    sample, terms = design.rows.sample(_COMPARED_ROWS), []
    for factor in factors:
        # A factor is known by how it divides the rows: two may share a name, as "groups".
        division = factor.size, pd.factorize(factor.codes(sample))[0].tobytes()
        terms += [frozenset((division, name) for name in t.coding.names) for t in factor.terms]
    return terms


def check_same_family(families: Sequence[Family]) -> None:
    """Refuse models whose families differ. Poisson's is a negative binomial's at an α of zero."""
    free = [isinstance(each, NegativeBinomial) and each.alpha is None for each in families]
    if len({Poisson(f.link) if edge else f for f, edge in zip(families, free, strict=True)}) > 1:
        raise FitError(
            "The models are not nested: their families or links differ. Compare their aic."
        )


def model_table(models: Sequence[Candidate], notes: Sequence[str]) -> ReportFrame:
    """Each model against the one before it.

    With one more variance, the statistic is χ² with df or df − 1 degrees of freedom, with equal
    chances (Stram and Lee, 1994). With several more, that mixture is conservative.
    """
    tests, edge = np.full((len(models), 3), np.nan), False
    for i in range(1, len(models)):
        small, large = sorted(models[i - 1 : i + 1], key=lambda each: each.size)
        if not large.holds(small):
            raise FitError(
                "The models are not nested: each has a fixed or random effect that the other lacks. "
                "Fit both with reml=False and compare their aic."
            )
        df, statistic = large.size - small.size, max(2 * (large.llf - small.llf), 0.0)
        pvalue = reference.chi2_tail(statistic, df) if df else np.nan
        if large.n_variances > small.n_variances:
            pvalue, edge = reference.edge_tail(statistic, df) if statistic > 1e-8 else 1.0, True
        tests[i] = models[i].size - models[i - 1].size, statistic if df else np.nan, pvalue
    llfs, sizes = np.array([(each.llf, each.size) for each in models]).T
    columns = {"df_model": sizes, "llf": llfs, "aic": 2 * (sizes - llfs)}
    named = [f"Model {i}: {each.formula}" for i, each in enumerate(models) if each.formula]
    return ratio_table(columns, tests, [*named, *notes, *[_BOUNDARY] * edge])
