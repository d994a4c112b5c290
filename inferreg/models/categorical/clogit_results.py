"""The results of a conditional logit."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from inferreg.arguments import Data, Labelled, PerRow
from inferreg.covariance.base import Covariance
from inferreg.covariance.cluster import clustered
from inferreg.covariance.groups import clusters_of
from inferreg.covariance.specification import Estimator, Offer, Specification
from inferreg.covariance.standard import ESTIMATORS
from inferreg.data.design import Design, MemoryDesign
from inferreg.data.model_data import ModelData
from inferreg.data.source import Source
from inferreg.errors import DataError, NotApplicable
from inferreg.formula.values import as_labels
from inferreg.models.categorical.conditional_fit import CHANCE, STRATUM, ConditionalFit
from inferreg.records import Array, record
from inferreg.report import integer
from inferreg.results.inferential import InferentialResults
from inferreg.results.likelihood import MaximumLikelihood
from inferreg.results.statistics import DEVIANCE, NULL_DEVIANCE, Statistic


def _by_stratum(fit: Any, design: Design, spec: Specification) -> Covariance:
    """Strata are the independent units, so they take the place of rows in HC0 and HC1."""
    size, kind = fit.n_strata, str(spec.kind)
    found = clustered(
        fit, design.rows, {STRATUM: size}, use_t=bool(spec.use_t), use_correction=False
    )
    factor = found.factor * (size / (size - 1) if kind == "HC1" else 1) ** 0.5
    return replace(found, name=kind, factor=factor)


def _check_whole_strata(design: Design, groups: Any) -> None:
    rows, sizes = clusters_of(design, groups)
    extras = rows.collect("clogit").extras
    for name in sizes:
        one = np.zeros(extras[STRATUM].max() + 1, dtype=np.intp)
        one[extras[STRATUM]] = extras[name]
        if (one[extras[STRATUM]] != extras[name]).any():
            raise DataError(f"{name!r} splits some strata. Each cluster must hold whole strata.")


def _by_cluster(kind: str, fit: Any, design: Design, spec: Specification) -> Covariance:
    if not spec.clustered:
        groups = {"strata": design.rows.collect("clogit").extras[STRATUM]}
        spec = replace(spec, options={**spec.options, "groups": groups})
    _check_whole_strata(design, spec.options["groups"])
    return ESTIMATORS[kind].function(fit, design, spec)


_OFFER = Offer(
    {
        "nonrobust": ESTIMATORS["nonrobust"],
        **dict.fromkeys(("HC0", "HC1"), Estimator(_by_stratum)),
        **{
            kind: ESTIMATORS[kind]._replace(function=partial(_by_cluster, kind))
            for kind in ("cluster", "survey")
        },
    },
    use_t=False,
)


@record("conditional-logit")
class ConditionalLogitResults(MaximumLikelihood, InferentialResults):
    """A conditional logit.

    The strata's own levels are not estimated. So `predict` gives xβ plus any offset, of which only
    differences within a stratum have a meaning, and there are no means or marginal effects.
    `probabilities` gives each row's chance of being a case.
    """

    fit: ConditionalFit

    @classmethod
    def of(
        cls, model: ModelData, name: str, fit: Any, asked: Specification, **options: Any
    ) -> Self:
        """The result of a fit, whose rows carry their fitted chances."""
        model, design = copy.copy(model), model.design
        assert isinstance(design, MemoryDesign)
        model.design = design.with_extras({CHANCE: fit.chances(design.rows)})
        return super().of(model, name, fit, asked, **options)

    @staticmethod
    def _offer(fit: Any) -> Offer:
        return _OFFER

    @property
    def n_strata(self) -> int:
        """The number of strata used."""
        return self.fit.n_strata

    @property
    def n_strata_dropped(self) -> int:
        """The number of strata that had only cases or only controls."""
        return self.fit.n_strata_dropped

    @property
    def fittedvalues(self) -> Labelled:
        """Each row's probability of being a case, given its stratum's number of them."""
        return self._per_row(lambda block: block.extras[CHANCE])

    @property
    def mu(self) -> Labelled:
        """`fittedvalues`, without labels."""
        return np.asarray(self.fittedvalues)

    def probabilities(self, data: Data, strata: PerRow, *, offset: PerRow = None) -> Labelled:
        """For new rows, each one's probability of being the one that is chosen in its stratum.

        Parameters
        ----------
        data, offset
            As for `predict`.
        strata
            Each row's stratum, or the name of that column. The strata may be new.

        Returns
        -------
        A value for each row; NaN throughout a stratum in which a predictor is missing.
        """
        eta = self.predict(data, offset=offset)
        table = Source.of_length(len(eta), None) if self.schema.formula is None else Source(data)
        codes = as_labels(table.per_row(strata, "strata")).codes
        values = pd.Series(np.where(codes < 0, np.nan, eta))
        odds = np.exp(values - values.groupby(codes).transform("max")).to_numpy()
        return 0 * eta + odds / np.bincount(codes + 1, odds)[codes + 1]

    def augment(self, data: "Data | None" = None) -> pd.DataFrame:
        """Add `fitted`, which is the linear predictor, and on the rows used `probability` and `resid`.

        Parameters
        ----------
        data
            Rows to predict. By default, the model's columns on the rows used.

        Returns
        -------
        A frame with those rows and the new columns.
        """
        frame = super().augment(data)
        return frame if data is not None else frame.assign(probability=self.mu)

    def _resampled(self, cluster: Any) -> Any:
        """A bootstrap draws whole strata, or clusters of them."""
        if (cluster := super()._resampled(cluster)) is None or cluster is False:
            return {"strata": self._strata}
        _check_whole_strata(self.design, cluster)
        return cluster

    @property
    def _strata(self) -> Array:
        return self.design.rows.collect("clogit").extras[STRATUM]

    def _without_levels(self) -> NoReturn:
        raise NotApplicable(
            "A conditional logit does not estimate the strata's levels, so it has no means or "
            "marginal effects. Use tidy(exponentiate=True) for its odds ratios."
        )

    get_margeff = means = property(_without_levels, doc="Absent: the strata's levels are unknown.")

    def _compare(
        self, others: Sequence[Self], test: str | None = None, scale: float | None = None
    ) -> Any:
        strata = [pd.factorize(each._strata)[0] for each in (self, *others)]
        if not all(np.array_equal(strata[0], each) for each in strata):
            raise DataError("The models have different strata. Fit both with the same ones.")
        return super()._compare(others, test, scale)

    def _statistics(self) -> Iterator[Statistic]:
        yield from super()._statistics()
        yield Statistic("n_strata", "No. Strata", integer, True, "Strata")
        yield Statistic("n_strata_dropped", show=integer)
        for each in self._likelihood_statistics():
            yield each.shown(each not in (DEVIANCE, NULL_DEVIANCE))

    def _notes(self) -> list[str]:
        levels = self.schema.responses[0].levels
        event = [f"The cases are {self.schema.endog_name} = {levels[1]}."] if levels else []
        return [*event, *super()._notes()]
