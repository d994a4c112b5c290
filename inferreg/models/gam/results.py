"""The results of an additive model."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from inferreg.covariance.base import Covariance
from inferreg.covariance.effective import EffectiveCovariance, few_clusters
from inferreg.covariance.groups import clusters_of
from inferreg.covariance.specification import Estimator, Offer, Specification
from inferreg.covariance.standard import ESTIMATORS, SANDWICHES
from inferreg.data.design import Design
from inferreg.data.matrix import new_matrix
from inferreg.data.schema import Encoded, Schema, label
from inferreg.data.source import Source
from inferreg.errors import InferregError, NoRows, NotApplicable, listing, warn
from inferreg.families import Family
from inferreg.families.glm import Gaussian
from inferreg.models.gam.clustered import clustered_tests
from inferreg.models.gam.smooths import (
    SmoothTerm,
    partial_residuals,
    smooth_grams,
    smooth_terms,
    smooth_test,
)
from inferreg.models.gam.solver import GAMFit
from inferreg.models.glm.results import GLMResults
from inferreg.records import Array, record, stored
from inferreg.report import Table, fixed, pvalue, significant
from inferreg.results.classifier import Classifier
from inferreg.results.inferential import InferentialResults
from inferreg.results.likelihood import Likelihood
from inferreg.results.noise import observation_noise
from inferreg.results.statistics import (
    AIC,
    BIC,
    DEVIANCE,
    DEVIANCE_EXPLAINED,
    LLF,
    NULL_DEVIANCE,
    RSQUARED,
    RSQUARED_ADJ,
    SCALE,
    Statistic,
    TableColumn,
    decimals,
)

if TYPE_CHECKING:
    from inferreg.inference.hypotheses.terms import TermTests

_NEGLIGIBLE_NOISE = 1 / 50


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


def _with_bias(estimator: Estimator, fit: Any, design: Design, spec: Specification) -> Covariance:
    """A sandwich with the Bayesian covariance's allowance for bias.

    That covariance is φ(ZᵀWZ + S)⁻¹, whose meat is ZᵀWZφ + φS. A sandwich replaces the first part.
    """
    covariance = estimator.function(fit, design, spec)
    bias = (fit.root.T * np.sqrt(fit.dispersion * fit.penalty))[:, fit.penalty > 0]
    return (
        replace(covariance, factor=np.hstack([covariance.factor, bias]))
        if bias.size
        else covariance
    )


def _clustered(fit: Any, design: Design, spec: Specification) -> Covariance:
    """By default, allow for what the smooths take from the scores of a few clusters."""
    if not spec.named and spec.use_t and spec.options.keys() == {"groups"} and not fit.exact:
        meat, noise = few_clusters(fit, fit, design, spec.options["groups"])
        if noise.max() > _NEGLIGIBLE_NOISE:
            found = replace(meat, df=fit.df_resid).sandwiched(fit.curvature(design.rows))
            return EffectiveCovariance.of(found, fit, noise)
    return SANDWICHES["cluster"].function(fit, design, spec)


def _no_cr2(*_: Any) -> Covariance:
    raise InferregError("CR2 assumes an unpenalised fit. For a gam, use cov_type='cluster'.")


_SANDWICHES = SANDWICHES | {"cluster": SANDWICHES["cluster"]._replace(function=_clustered)}
_ESTIMATORS = (
    ESTIMATORS
    | {
        name: each._replace(function=partial(_with_bias, each))
        for name, each in _SANDWICHES.items()
    }
    | {"CR2": Estimator(_no_cr2, ("groups",))}
)


@record("gam")
class GAMResults(Likelihood, Classifier, InferentialResults):
    """An additive model. Errors and bands are Bayesian, and allow for the bias of smoothing.

    `params` holds the coefficients of the smooths' columns too, which mean little one by one.
    The counts of parameters in `df_model`, `df_resid`, `aic` and `bic` are effective ones.
    """

    fit: GAMFit

    @staticmethod
    def _offer(fit: GAMFit) -> Offer:
        return Offer(_ESTIMATORS, use_t=not fit.family.discrete)

    @property
    def family(self) -> Family:
        """The family, with its link."""
        return self.fit.family

    resid_working, pearson_chi2 = GLMResults.resid_working, GLMResults.pearson_chi2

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
            raise NotApplicable("Only a Gaussian model has an R². Use deviance_explained.")
        return self.deviance_explained

    @property
    def rsquared_adj(self) -> float:
        """R² with each sum of squares divided by its effective degrees of freedom."""
        return 1 - (1 - self.rsquared) * (self.nobs - self.k_constant) / self.df_resid

    @stored
    def _grams(self) -> list[Array]:
        return smooth_grams(self.fit, self.design.rows, self._terms)

    @stored
    def _clustered_tests(self) -> Array:
        """The default tests under clusters; otherwise none."""
        groups = self.covariance.options.get("groups")
        if groups is None or self.covariance.named or not self._terms or self.fit.exact:
            return np.zeros((0, 3))
        return clustered_tests(self.fit, self._terms, *clusters_of(self.design, groups))

    @cached_property
    def _tests(self) -> Array:
        if len(self._clustered_tests):
            return self._clustered_tests
        pairs = zip(self._terms, self._grams, strict=True)
        return np.reshape(
            [smooth_test(self.coefficients, self.fit, *each) for each in pairs], (-1, 3)
        )

    def smooth_tests(self) -> pd.DataFrame:
        """For each smooth, a test that it is zero everywhere, by Wood's (2013) method.

        The columns are `edf`, `ref_df`, `statistic` (F if `use_t`, and otherwise χ²) and `pvalue`.
        With clusters and no `cov_type`, the p-value combines tests of several ranks, and `ref_df`
        and `statistic` are those of the strongest.
        """
        ranks, statistics, pvalues = self._tests.T
        statistics = statistics / ranks if self.use_t else statistics
        return pd.DataFrame(
            {"edf": self.edf, "ref_df": ranks, "statistic": statistics, "pvalue": pvalues}
        )

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> "TermTests":
        """Test each term, as for any model; a term that is one curve has its `smooth_tests` row.

        Parameters
        ----------
        skip_single, extra_constraints, combine_terms, scalar
            As for `InferentialResults.wald_test_terms`.

        Returns
        -------
        The tests, with a row for each in `table`.
        """
        tests = super().wald_test_terms(skip_single, extra_constraints, combine_terms)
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
        self,
        name: str | None = None,
        x: ArrayLike | None = None,
        alpha: float = 0.05,
        points: int = 200,
        *,
        with_mean: bool | None = None,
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
        with_mean
            Whether `se` includes the error of the overall level, as Marra and Wood's band does.
            Without it, the band of a nearly straight curve is too narrow where it crosses zero.
            By default it does, unless the result was saved by version 0.1.0.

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
        with_mean = self.fit.with_mean if with_mean is None else with_mean
        if with_mean and self.fit.constant is not None:
            curve = replace(curve, sd=np.sqrt(curve.sd**2 + self._level_variance(term)))
        numbers = np.column_stack([curve.effect, curve.sd, curve.conf_int(alpha)])
        return pd.DataFrame(
            numbers, pd.Index(x, name=term.argument), ["effect", "se", "lower", "upper"]
        )

    def _consistent(self) -> bool:
        return np.shape(self.fit.penalty) == self.fit.theta.shape

    def _level_variance(self, term: SmoothTerm) -> float:
        """That of the overall level, inflated as a sandwich inflates that of the smooth's slope."""
        fit, line = self.fit, self.coefficients.loadings[term.columns[-1:]]
        assert fit.constant is not None
        own = np.sum(self.covariance.factor_of(line) ** 2) / max(np.sum(line**2), 1e-300)
        return float(np.fmax(own, fit.dispersion) / np.sum(fit.in_basis(fit.constant) ** 2))

    def partial_residuals(self, name: str | None = None) -> pd.DataFrame:
        """For each row that a smooth applies to, its `x` and the curve plus its working `residual`.

        Parameters
        ----------
        name
            The smooth, as ``"s(x)"`` or ``"x"``. It may be left out if there is one.

        Returns
        -------
        A frame of those two columns.
        """
        term, index = self._term(name), self.design.frame("partial_residuals").index
        residuals = self.design.rows.per_row(partial(partial_residuals, self.fit, term))
        frame = pd.DataFrame({"x": term.arguments(self.design), "residual": residuals}, index)
        return frame.dropna()

    def _noise(self, exog: Any, weights: Any, index: Any) -> Any:
        if self.family == Gaussian():
            return observation_noise(self, exog, weights, index)
        return super()._noise(exog, weights, index)

    def _statistics(self) -> Iterator[Statistic]:
        yield from super()._statistics()
        yield Statistic.fact("Family (Link)", self.fit.response.description, left=True)
        yield from (DEVIANCE_EXPLAINED, RSQUARED.shown(False), RSQUARED_ADJ.but(show=decimals(4)))
        yield from (DEVIANCE, NULL_DEVIANCE.shown(False), SCALE)
        yield from (each.but(usual=not self.fit.response.additive) for each in (LLF, AIC))
        yield BIC

    @property
    def _parametric(self) -> Array:
        """Which columns are not a smooth's, whose coefficients mean little one by one."""
        return ~np.isin(range(len(self.names)), [j for term in self._terms for j in term.columns])

    def _table_columns(self, alpha: float) -> Iterator[TableColumn]:
        for column in super()._table_columns(alpha):
            yield replace(column, estimates=column.estimates[self._parametric], edf=dict(self.edf))

    def _tables(self, names: Sequence[Any], alpha: float, exponentiate: bool) -> list[Table]:
        (every,) = super()._tables(names, alpha, exponentiate)
        tables = [replace(every, rows=list(compress(every.rows, self._parametric)))]
        with suppress(NoRows):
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
        notes = [*self._event_notes(), *super()._notes(), *[note] * bool(full)]
        if len(self._clustered_tests):
            notes.append(
                "Each smooth's p-value combines tests of several ranks, without a penalty."
            )
            if np.isnan(self._clustered_tests).any():
                notes.append("A smooth that a single cluster decides has no test.")
        return notes
