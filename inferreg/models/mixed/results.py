"""The results of mixed models."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from inferreg.arguments import Data, Labelled, PerRow
from inferreg.core.fit import Fit
from inferreg.core.projection import Projection
from inferreg.covariance.specification import Offer
from inferreg.data.model_data import ModelData
from inferreg.data.random import RandomPart
from inferreg.diagnostics.fitted import with_errors
from inferreg.errors import FitError, InferregError, NotApplicable, check_choice, silenced
from inferreg.families.glm import Family, Gaussian
from inferreg.inference import reference
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.frames import ReportFrame
from inferreg.inference.prediction import Noise, Prediction
from inferreg.models.mixed.comparison import (
    Candidate,
    check_same_family,
    model_table,
    random_terms,
    term_table,
)
from inferreg.models.mixed.components import components, profile_limits
from inferreg.models.mixed.covariance import OFFER, with_own_df
from inferreg.models.mixed.effects import RandomEffects, TypicalGroup, UncertainEffects
from inferreg.models.mixed.fit import DEPENDENT, MixedFit
from inferreg.records import Array, record, stored
from inferreg.report import Table, fixed, integer, significant
from inferreg.results.base import Results
from inferreg.results.inferential import InferentialResults
from inferreg.results.lazy import lazy_intervals_on_dask, lazy_on_dask
from inferreg.results.noise import observation_noise
from inferreg.results.statistics import AIC, BIC, LLF, N_GROUPS, SCALE, Statistic, decimals
from inferreg.storage.validation import invertible

if TYPE_CHECKING:
    from inferreg.diagnostics.diagnose import Diagnosis
    from inferreg.inference.margins.linearised import Subject
    from inferreg.results.inferential import InferentialResults as _Results
else:
    _Results = object


_GROUPS = N_GROUPS.but(name="groups", short="Groups", usual=True, read=attrgetter("n_groups"))


class EffectsByGroup(Mapping[Any, Any]):
    """One factor's effects, as a Series for each level. Its own name gives them all as a frame."""

    def __init__(self, name: str, frame: pd.DataFrame) -> None:
        self._name, self._frame = name, frame

    def __getitem__(self, level: Any) -> Any:
        if level in self._frame.index:
            return self._frame.iloc[self._frame.index.get_loc(level)].copy()
        return {self._name: self._frame}[level]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._frame.index)

    def __len__(self) -> int:
        return len(self._frame)

    def __repr__(self) -> str:
        return repr(self._frame)


class Mixed(_Results):
    """What follows from a `MixedFit`."""

    fit: MixedFit

    _typical = ""
    """What means and marginal effects are for, in a sentence."""

    @staticmethod
    def _offer(fit: Any) -> Offer:
        return OFFER

    def _consistent(self) -> bool:
        fit, part = self.fit, self.schema.random
        if part is None or not isinstance(fit.projection, RandomEffects):
            return False
        sizes = {each.code: len(each.levels or ()) for each in part.groups}
        slopes = fit.slopes, vars(self.covariance).get("slopes", fit.slopes)
        shaped = all(each.shape[1:] == (fit.rank,) * 2 for each in slopes)
        return (
            shaped
            and fit.design_root.shape == fit.root.shape
            and np.isfinite(fit.design_root).all().item()
            and invertible(fit.design_root[~fit.aliased])
            and all(
                each.grouping.sizes == tuple(map(sizes.get, each.terms[0].group))
                and replace(part, terms=each.terms)._consistent()
                for each in fit.effects.factors
            )
        )

    @cached_property
    def _with_t(self) -> Coefficients:
        covariance = self.covariance if self.use_t else with_own_df(self.fit)
        return replace(self.coefficients, covariance=covariance)

    @property
    def fe_params(self) -> Labelled:
        """The fixed effects: the same as `params`."""
        return self.params

    @property
    def bse_fe(self) -> Labelled:
        """Their standard errors: the same as `bse`."""
        return self.bse

    @property
    def converged(self) -> bool:
        """True: a fit that does not reach a maximum raises `FitError`."""
        return True

    @property
    def singular(self) -> bool:
        """Whether a variance is zero or a correlation ±1, or some effects determine another."""
        return sum(self.fit.effects.ranks) < sum(each.width for each in self.fit.effects.factors)

    @property
    def n_groups(self) -> int | tuple[int, ...]:
        """The number of groups; with several factors, one for each in the order of `cov_re`."""
        sizes = tuple(each.size for each in self.fit.effects.factors)
        return sizes[0] if len(sizes) == 1 else sizes

    @property
    def llf(self) -> float:
        """The log-likelihood: the restricted one, for a fit by REML."""
        return self.fit.llf

    @property
    def aic(self) -> float:
        """2k − 2 `llf`, where k counts the variance components too, as in lme4."""
        return 2 * self.fit.n_parameters - 2 * self.llf

    @property
    def bic(self) -> float:
        """k log n − 2 `llf`."""
        return math.log(self.nobs) * self.fit.n_parameters - 2 * self.llf

    @property
    def cov_re(self) -> pd.DataFrame:
        """The covariance of a group's effects. With several factors, the labels name those too."""
        factors = self.fit.effects.factors
        pairs = [(each.name, name) for each in factors for name in each.names]
        index = pd.MultiIndex.from_tuples(pairs) if len(factors) > 1 else factors[0].names
        return pd.DataFrame(self.fit.variances()[0], index, index)

    @property
    def icc(self) -> float:
        """The random effects' share of the variance that the fixed effects leave, in a mean row."""
        effects = self.fit.effects
        between = float(np.sum(effects.root * (effects.squares @ effects.root)))
        return between / (between + self.fit.residual_variance)

    @stored
    def _limits(self) -> Array:
        return profile_limits(self.fit, 0.05)

    def _components(self, limits: Array) -> tuple[pd.DataFrame, Array]:
        """Each component's estimate and limits, and which are variances."""
        listed, known = components(self.fit), self.fit.variances()
        index = pd.MultiIndex.from_tuples([each[:2] for each in listed], names=["group", "term"])
        numbers = np.column_stack([[each.value(*known) for each in listed], limits])
        frame = pd.DataFrame(numbers, index, ["estimate", "conf_low", "conf_high"])
        return frame, np.array([each.is_variance for each in listed])

    @property
    def variance_components(self) -> pd.DataFrame:
        """By group and term: the `variance`, its 95% profile interval, and its root `sd`."""
        frame, variances = self._components(self._limits)
        frame = frame[variances].rename(columns={"estimate": "variance"})
        return frame.assign(sd=frame["variance"] ** 0.5)

    def conf_int_re(self, alpha: float = 0.05) -> pd.DataFrame:
        """Profile intervals for the random effects' standard deviations and correlations.

        Parameters
        ----------
        alpha
            One less their level.

        Returns
        -------
        By group and term: the `estimate`, `conf_low` and `conf_high`.
        """
        limits = self._limits if alpha == 0.05 else profile_limits(self.fit, alpha)
        frame, variances = self._components(limits)
        frame.loc[variances & (frame.index.get_level_values(0) != "alpha")] **= 0.5
        return frame

    def _by_factor(self, tables: Sequence[Array]) -> dict[str, pd.DataFrame]:
        assert self.schema.random is not None
        frames = {}
        for each, table in zip(self.fit.effects.factors, tables, strict=True):
            index = pd.Index(each.labels(self.schema.random), name=each.name, tupleize_cols=False)
            frames[each.name] = pd.DataFrame(table.T, index, each.names, copy=True)
        return frames

    @property
    def _effects(self) -> dict[str, pd.DataFrame]:
        pairs = zip(self.fit.effects.factors, self.fit.effects.effects, strict=True)
        return self._by_factor([factor.to_user @ own for factor, own in pairs])

    @property
    def random_effects(self) -> Mapping[Any, Any]:
        """The groups' predicted effects: by the name of a factor, a frame with a row for each group.

        With one factor the keys are its levels, as in statsmodels, and each gives a Series.
        """
        frames = self._effects
        return frames if len(frames) > 1 else EffectsByGroup(*frames.popitem())

    def group_effects(self, alpha: float = 0.05) -> pd.DataFrame:
        """The groups' predicted effects, with standard errors given the estimated parameters.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        A row for each `group`, `level` and `term`: the `estimate`, `std_error`, `conf_low` and
        `conf_high`.
        """
        critical, parts = reference.critical(alpha, np.inf), []
        for (name, own), errors in zip(self._effects.items(), self.fit.effects.errors, strict=True):
            for (term, effects), error in zip(own.items(), errors, strict=True):
                columns = {"level": own.index, "term": term, "estimate": effects.to_numpy()}
                parts.append(pd.DataFrame({"group": name, **columns, "std_error": error}))
        frame = pd.concat(parts, ignore_index=True)
        margin = critical * frame["std_error"]
        return frame.assign(conf_low=frame.estimate - margin, conf_high=frame.estimate + margin)

    def _viewed(self, projection: Projection, random: RandomPart | None) -> Self:
        """The result with another predictor, for which new rows need only this random part."""
        design = replace(self.design, schema=replace(self.schema, random=random))
        return replace(self, model=ModelData(design), fit=replace(self.fit, projection=projection))

    def _at(self, params: Any, scale: float | None = None) -> Self:
        return super()._at(params, scale)._viewed(TypicalGroup(self.fit.effects), None)

    @lazy_on_dask
    def predict(
        self,
        exog: "Data | Array | None" = None,
        transform: bool = True,
        *,
        random: bool = True,
        which: str = "mean",
        offset: PerRow = None,
        exposure: PerRow = None,
    ) -> Labelled:
        """Predict the response, with the effects of known groups and zero for new ones.

        Parameters
        ----------
        exog, transform, which, offset, exposure
            As for `Results.predict`. Rows of a design have no groups, and so no effects.
        random
            False to leave out every random effect. The rows then need no groups.

        Returns
        -------
        A value for each row, which is NaN where a predictor or a group is missing.
        """
        own = self if random else self._viewed(TypicalGroup(self.fit.effects), None)
        options: dict[str, Any] = {"which": which, "offset": offset, "exposure": exposure}
        return InferentialResults.predict(own, exog, transform, **options)

    @lazy_intervals_on_dask
    def get_prediction(
        self,
        exog: "Data | Array | None" = None,
        transform: bool = True,
        weights: PerRow = None,
        *,
        random: bool = True,
        which: str = "mean",
        offset: PerRow = None,
        exposure: PerRow = None,
        average: bool = False,
    ) -> Prediction:
        """Predictions with standard errors, which allow for the uncertainty in the groups' effects.

        Parameters
        ----------
        exog, transform, weights, which, offset, exposure
            As for `InferentialResults.get_prediction`.
        random
            False for a typical group, whose effects are zero. An interval for a new observation
            is then for one in a new group.
        average
            Whether to give the mean of the predictions, which is always for a typical group.

        Returns
        -------
        The predictions, with `se_mean`, `conf_int` and `summary_frame`.
        """
        effects, part = self.fit.effects, self.schema.random
        assert part is not None
        if random and not average and transform and (self.schema.formula or exog is None):
            own = self._viewed(UncertainEffects(effects), part)
        else:
            own = self._viewed(TypicalGroup(effects), RandomPart((), (), part.slopes))
        options: dict[str, Any] = {"which": which, "offset": offset, "exposure": exposure}
        found = InferentialResults.get_prediction(
            own, exog, transform, weights, **options, average=average
        )
        typical = own.fit.projection
        if found.noise is None or not isinstance(typical, TypicalGroup):
            return found
        new = own._encode(exog, transform, offset, exposure)
        if new and part.slopes and not (transform and self.schema.formula):
            return replace(found, noise=None)
        with silenced():
            between = self.scale * np.asarray(own._on_rows(new, own.fit, typical.left_out))
        # The groups' variance is known no better than the mean is.
        return replace(found, noise=partial(_added, found.noise, between), df_noise=0.0)

    def _subject(self, fit: Fit) -> "Subject":
        from inferreg.inference.margins.linearised import Subject

        covariance = self.covariance.noting(self._typical)
        typical = replace(fit, projection=TypicalGroup(self.fit.effects))
        return Subject.of(replace(self.coefficients, covariance=covariance), self.design, typical)

    def _anova(self, typ: int, test: str = "F", **others: Any) -> ReportFrame:
        check_choice("test", test, ("F",))
        _refuse(others)
        return term_table(self._with_t, self.fit.design_root, self.schema.coding, typ)

    def _comparison(self, results: Sequence[Any]) -> Callable[..., Any] | None:
        alike = all(each._conditional_family for each in results)
        return partial(self._likelihood_ratios, results) if alike else None

    def _comparable(self, results: Sequence[Any]) -> tuple[Sequence[Any], list[str]]:
        """The results, refitted if their likelihoods are of different kinds; and what to note."""
        raise NotImplementedError

    def _likelihood_ratios(
        self, results: Sequence[Any], test: str = "Chisq", **others: Any
    ) -> ReportFrame:
        check_choice("test", test, ("Chisq", "LRT", "LR"))
        _refuse(others)
        check_same_family([each._conditional_family for each in results])
        with silenced():
            results, notes = self._comparable(results)
        if len({each.fit.rank for each in results}) > 1:
            notes.append("With few groups, f_test is more accurate for fixed effects.")
        return model_table([self._candidate(each) for each in results], notes)

    def _candidate(self, result: Any) -> Candidate:
        fit, formula = result.fit, result.schema.formula
        if type(result) is type(self):
            terms = random_terms(fit.effects.factors, result.design)
            return Candidate.of(formula, result.llf, fit.rank, fit.n_parameters, terms)
        # Least squares does not count its variance among its parameters.
        size = fit.n_parameters + fit.quadratic
        return Candidate.of(formula, result.llf, fit.rank, size, [])

    def compare_lr_test(self, restricted: InferentialResults) -> tuple[float, float, float]:
        """The likelihood-ratio test of a model nested in this one, as by `anova_lm`.

        Parameters
        ----------
        restricted
            A mixed model with fewer terms, or the same kind of model with no random effects.

        Returns
        -------
        χ², its p-value and its degrees of freedom.
        """
        from inferreg.results.anova import anova_lm

        row = anova_lm(with_errors(restricted, "compare_lr_test"), self).iloc[1]
        if row["df"] <= 0:
            raise FitError("Call compare_lr_test on the larger model, and pass the smaller one.")
        return float(row["chi2"]), float(row["Pr(>Chi)"]), float(row["df"])

    def diagnose(self) -> "Diagnosis":
        """Refused: its checks take the rows to be independent."""
        raise NotApplicable(DEPENDENT)

    def _statistics(self) -> Iterator[Statistic]:
        yield from (each.shown(each.name != "df_resid") for each in Results._statistics(self))
        yield Statistic.fact("Method", self._method, left=True)
        for each in self.fit.effects.factors:
            yield Statistic.fact(f"Groups ({each.name})", integer(each.size))
        yield from (LLF.but(usual=True), AIC, BIC, _GROUPS)
        yield Statistic("icc", "ICC", decimals(4), short="ICC", usual=True)

    @property
    def _method(self) -> str:
        return "REML" if self.fit.reml else "ML"

    def _tables(self, names: Sequence[Any], alpha: float, exponentiate: bool) -> list[Table]:
        tables = super()._tables(names, alpha, exponentiate)
        known, rows = self.fit.variances(), []
        for each in components(self.fit):
            value = each.value(*known)
            cells = [
                significant(value),
                "" if each.group == "alpha" else significant(abs(value) ** 0.5),
                "",
            ]
            cells = cells if each.is_variance else ["", "", fixed(value, 3)]
            rows.append([f"{each.group}: {each.name}".removesuffix(": "), *cells])
        width = 3 + any(row[3] for row in rows)
        header = ["", "variance", "std dev", "correlation"][:width]
        return [*tables, Table([row[:width] for row in rows], header)]


def _added(noise: Noise, more: Array) -> Array:
    return noise() + more


def _fixed_part(result: Any) -> tuple[Any, ...]:
    sample = result.design.rows.sample(200)
    return tuple(result.names), sample.raw().tobytes()


def _refuse(options: Mapping[str, Any]) -> None:
    for name in options:
        raise InferregError(
            f"{name}= is for least squares, and not for a mixed model. Leave it out."
        )


@record("linear-mixed")
class MixedLMResults(Mixed, InferentialResults):
    """A linear mixed model. `params` are the fixed effects, and `scale` the residual variance."""

    fit: MixedFit

    _typical = "These are for the population: the random effects are at their mean, zero."

    @property
    def _conditional_family(self) -> Family:
        return Gaussian()

    def _comparable(self, results: Sequence[Any]) -> tuple[Sequence[Any], list[str]]:
        restricted = [isinstance(each, MixedLMResults) and each.fit.reml for each in results]
        # A restricted likelihood depends on the fixed columns, and even on their units.
        if all(restricted) and len(set(map(_fixed_part, results))) == 1:
            return results, ["The likelihoods are REML's, since the fixed effects are the same."]
        pairs = zip(results, restricted, strict=True)
        refitted = [each.model.fit(reml=False) if reml else each for each, reml in pairs]
        return refitted, ["The REML fits were refitted by maximum likelihood."] * any(restricted)

    _noise = observation_noise

    def _statistics(self) -> Iterator[Statistic]:
        yield from super()._statistics()
        yield SCALE.shown(False)
