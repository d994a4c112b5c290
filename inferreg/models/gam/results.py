"""The results of an additive model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.covariance.base import Covariance
from inferreg.data.design import Design
from inferreg.data.matrix import new_matrix
from inferreg.data.schema import Encoded, Schema, label
from inferreg.data.source import Source
from inferreg.errors import InferregError, listing, warn
from inferreg.families.glm import Gaussian
from inferreg.models.gam.smooths import (
    SmoothTerm,
    partial_residuals,
    smooth_grams,
    smooth_terms,
    smooth_test,
)
from inferreg.models.gam.solver import GAMFit
from inferreg.models.linear.results import observation_noise
from inferreg.records import Array, record, stored
from inferreg.report import Table, fixed, pvalue, significant
from inferreg.results.base import Facts
from inferreg.results.binomial import BinaryClassifier
from inferreg.results.deviance import likelihood_covariance
from inferreg.results.family import FamilyResults


@record("array-schema")
class ArraySchema(Schema):
    """The schema of a formula written for an array, whose columns are called `inputs`."""

    inputs: tuple[Any, ...] = ()

    def encode(self, data: Any, *, transform: bool = True, **options: Any) -> Encoded:
        if not transform or isinstance(data, Source) or options.get("response"):
            return super().encode(data, transform=transform, **options)
        matrix, index = new_matrix(data, self.inputs)
        columns = {name: label(each, index) for name, each in zip(self.inputs, matrix, strict=True)}
        return replace(super().encode(columns, **options), index=index)


def smooth_covariance(
    fit: GAMFit,
    design: Design,
    cov_type: str | None,
    cov_kwds: Any,
    cluster: Any,
    use_t: bool | None,
) -> Covariance:
    """The Bayesian covariance φ(ZᵀWZ + S)⁻¹, or a sandwich with the same allowance for bias.

    That allowance is the φS in the meat ZᵀWZφ + φS. A sandwich replaces only the first part.
    """
    if str(cov_type).lower() == "cr2":
        raise InferregError("CR2 assumes an unpenalised fit. For a gam, use cov_type='cluster'.")
    if use_t is None and not fit.family.discrete:
        use_t = True
    covariance = likelihood_covariance(fit, design, cov_type, cov_kwds, cluster, use_t)
    if covariance.name == "nonrobust":
        return covariance
    bias = (fit.root.T * np.sqrt(fit.dispersion * fit.penalty))[:, fit.penalty > 0]
    return replace(covariance, factor=np.hstack([covariance.factor, bias]))


@record("gam-results")
class GAMResults(FamilyResults):
    """An additive model. Errors and bands are Bayesian, and allow for the bias of smoothing.

    `params` holds the coefficients of the smooths' columns too, which mean little one by one.
    The counts of parameters in `df_model`, `df_resid`, `aic` and `bic` are effective ones.
    `normal` is whether the response is the linear predictor plus normal errors.
    """

    fit: GAMFit
    normal: bool = False

    @cached_property
    def _terms(self) -> list[SmoothTerm]:
        return smooth_terms(self.schema)

    @property
    def smooths(self) -> list[str]:
        """The names of the smooths."""
        return [term.name for term in self._terms]

    @property
    def edf(self) -> pd.Series:
        """Each smooth's effective degrees of freedom: 1 for a line, and at most k − 1."""
        values = [self.fit.edf[term.columns].sum() for term in self._terms]
        return pd.Series(values, self.smooths, float, "edf")

    @property
    def smoothing(self) -> pd.Series:
        """Each smooth's λ: the fit minimises the deviance plus λ∫f″², with x scaled to [0, 1]."""
        values = [self.fit.penalty[term.columns[0]] for term in self._terms]
        return pd.Series(values, self.smooths, float, "smoothing")

    @property
    def deviance_explained(self) -> float:
        """1 − `deviance`/`null_deviance`, which for normal errors is R²."""
        return 1 - self.deviance / self.null_deviance

    @property
    def rsquared(self) -> float:
        """1 − RSS/TSS. Only a Gaussian model has it."""
        if not isinstance(self.family, Gaussian):
            raise AttributeError("Only a Gaussian model has an R². Use deviance_explained.")
        return self.deviance_explained

    @property
    def rsquared_adj(self) -> float:
        """R² with each sum of squares divided by its effective degrees of freedom."""
        return 1 - (1 - self.rsquared) * (self.nobs - self.k_constant) / self.df_resid

    @stored
    def _grams(self) -> list[Array]:
        return smooth_grams(self.fit, self.design.rows, self._terms)

    @cached_property
    def _tests(self) -> Array:
        pairs = zip(self._terms, self._grams, strict=True)
        return np.reshape(
            [smooth_test(self.coefficients, self.fit, *each) for each in pairs], (-1, 3)
        )

    def smooth_tests(self) -> pd.DataFrame:
        """For each smooth, a test that it is zero everywhere, by Wood's (2013) method.

        The columns are `edf`, `ref_df`, `statistic` (F if `use_t`, and otherwise χ²) and `pvalue`.
        """
        ranks, statistics, pvalues = self._tests.T
        statistics = statistics / ranks if self.use_t else statistics
        return pd.DataFrame(
            {"edf": self.edf, "ref_df": ranks, "statistic": statistics, "pvalue": pvalues}
        )

    def wald_test_terms(self, *args: Any, **options: Any) -> Any:
        """Test each term, as for any model; a term that is one curve has its `smooth_tests` row."""
        tests = super().wald_test_terms(*args, **options)
        table, own = tests.table.astype(float), self.smooth_tests()
        names = own.index.intersection(table.index)
        own = own.loc[names, ["statistic", "pvalue", "ref_df"]]
        table.loc[names, ["statistic", "pvalue", "df_constraint"]] = own.to_numpy()
        report = tests.summary()
        note = "A test of several curves at once counts all their columns, and is conservative."
        return tests.of(
            table, report.title, [*report.notes, *[note] * (len(names) < len(self._terms))]
        )

    def _term(self, name: str | None) -> SmoothTerm:
        plain = "".join(str(name).split())
        found = [t for t in self._terms if "".join(t.name.split()) == plain] or [
            t for t in self._terms if name in (None, t.argument) or plain == f"s({t.argument})"
        ]
        if len(found) != 1:
            known = listing(self.smooths, 20) or "it has none"
            raise InferregError(f"Name one of the model's smooths ({known}), not {name!r}.")
        return found[0]

    def smooth(
        self, name: str | None = None, x: Any = None, alpha: float = 0.05, points: int = 200
    ) -> pd.DataFrame:
        """One smooth's curve and band, on the scale of the link, centred on the training rows.

        Parameters
        ----------
        name
            Such as "s(x)" or "x". It can be left out if there is one smooth.
        x, points
            Where to evaluate it; by default at so many points across the training range.
        alpha
            One less the band's level, which holds on average along the curve.

        Returns
        -------
        A frame indexed by x, with the `effect`, its `se`, and the band's `lower` and `upper`.
        """
        term = self._term(name)
        knots, (lower, upper) = term.basis.cubics.knots, term.basis.support()
        x = np.linspace(knots[0], knots[-1], points) if x is None else np.ravel(x).astype(float)
        if ((x < lower) | (x > upper)).any():
            warn(f"{term.name} is extrapolated outside {lower:g} to {upper:g}, its training range.")
        curve = term.curve(self.coefficients, x)
        numbers = np.column_stack([curve.effect, curve.sd, curve.conf_int(alpha)])
        return pd.DataFrame(
            numbers, pd.Index(x, name=term.argument), ["effect", "se", "lower", "upper"]
        )

    def partial_residuals(self, name: str | None = None) -> pd.DataFrame:
        """For each row that a smooth applies to, its `x` and the curve plus its working `residual`."""
        term, index = self._term(name), self.design.frame("partial_residuals").index
        residuals = self.design.rows.per_row(partial(partial_residuals, self.fit, term))
        frame = pd.DataFrame({"x": term.arguments(self.design), "residual": residuals}, index)
        return frame.dropna()

    def _covariance(self, cov_type: str, cov_kwds: dict[str, Any], use_t: Any) -> Covariance:
        return smooth_covariance(self.fit, self.design, cov_type, cov_kwds, None, use_t)

    def _noise(self, exog: Any, weights: Any, index: Any) -> Any:
        if self.normal:
            return observation_noise(self, exog, weights, index)
        return super()._noise(exog, weights, index)

    def _statistics(self) -> dict[str, Any]:
        names = ("deviance", "null_deviance", "deviance_explained", "rsquared", "rsquared_adj")
        present = [name for name in (*names, "llf", "aic", "bic", "scale") if hasattr(self, name)]
        return super()._statistics() | {name: getattr(self, name) for name in present}

    def _facts(self) -> tuple[Facts, Facts]:
        left, _ = super()._facts()
        right: Facts = [("Deviance Explained", fixed(self.deviance_explained, 4))]
        if hasattr(self, "rsquared"):
            right.append(("Adj. R-squared", fixed(self.rsquared_adj, 4)))
        likelihood = {"Log-Likelihood": self.llf, "AIC": self.aic, "BIC": self.bic}
        right += [("Deviance", significant(self.deviance, 5)), ("Scale", significant(self.scale))]
        right += [(name, fixed(value, 2)) for name, value in likelihood.items()]
        return [*left, ("Family (Link)", f"{self.family.name} ({self.family.link.name})")], right

    def _tables(self, names: Sequence[Any], alpha: float) -> list[Table]:
        (every,) = super()._tables(names, alpha)
        hidden = {column for term in self._terms for column in term.columns.tolist()}
        tables = [replace(every, rows=[r for j, r in enumerate(every.rows) if j not in hidden])]
        letter, tests = "F" if self.use_t else "chi2", self.smooth_tests()
        rows = [
            [name, fixed(edf, 2), fixed(rank, 2), significant(statistic), pvalue(p)]
            for name, edf, rank, statistic, p in tests.itertuples(name=None)
        ]
        tables.append(Table(rows, ["smooth", "edf", "ref. df", letter, "p-value"]))
        return [table for table in tables if table.rows]

    def _notes(self) -> list[str]:
        full = [
            term.name
            for term in self._terms
            if self.fit.edf[term.columns].mean() > 0.9 and not term.basis.largest
        ]
        note = (
            f"{listing(full)}: nearly all of the basis is in use, so it may be too small. Try a "
            "larger k, as in s(x, k=20)."
        )
        return super()._notes() + [note] * bool(full)


@record("binomial-gam-results")
class BinomialGAMResults(BinaryClassifier, GAMResults):
    """An additive model of the probability of an event."""
