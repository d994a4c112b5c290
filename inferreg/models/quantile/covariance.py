"""From the options of a quantile fit to its covariances."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from inferreg.core.curvature import Weights
from inferreg.core.factorise import upper_factor
from inferreg.covariance.base import Covariance
from inferreg.covariance.specification import Estimator, Offer, Specification
from inferreg.covariance.standard import SANDWICHES
from inferreg.data.design import Design
from inferreg.errors import check_choice, check_whole, count, is_silenced, warn
from inferreg.inference.resampling.schemes import Units, refits
from inferreg.models.quantile import density
from inferreg.models.quantile.sandwich import pooled_sandwiches, sandwiches, stacked
from inferreg.models.quantile.solver import QuantileFit, quantile_fits, quantile_text
from inferreg.seeds import generator

_POOLED = ("pooled", "survey")
_FEWEST_BEYOND = 5
_LEAST_DRAWN = 0.75
"""A level of one row or cluster is in 63% of resamples, and has the same value in each."""


@dataclass(frozen=True, eq=False)
class QuantileCovariance(Specification):
    """A settled specification, and how to find it for one quantile or several."""

    @classmethod
    def settled(cls, asked: Specification) -> Self:
        """The specification with its options checked, before any fit."""
        return cls(**vars(OFFER.settle(asked)))

    def __post_init__(self) -> None:
        check_choice("bandwidth", self._rule, density.BANDWIDTHS)
        check_choice("kernel", self._kernel, density.KERNELS)
        check_whole("reps", self._reps, 2)
        if "seed" in self.options:
            generator(self.options["seed"])

    @property
    def _rule(self) -> str:
        return self.options.get("bandwidth", "hsheather")

    @property
    def _kernel(self) -> str:
        return self.options.get("kernel", "gau")

    @property
    def _reps(self) -> int:
        return self.options.get("reps", 999)

    @property
    def can_wait(self) -> bool:
        """Whether it needs no other column and no random state, and its warnings may come late."""
        return not (self.clustered or self.kind in ("survey", "bootstrap") or is_silenced())

    def neighbours(self, quantiles: Sequence[float], nobs: int) -> list[float]:
        """The other quantiles that must be fitted: none, the median, or two for each."""
        if self.kind in _POOLED:
            return [] if 0.5 in quantiles else [0.5]
        if self.kind not in ("nid", "cluster"):
            return []
        return [each for q in quantiles for each in density.neighbours(self._rule, q, nobs)]

    def covariances(self, fits: Sequence[QuantileFit], design: Design) -> list[Covariance]:
        """Each fit's covariance."""
        linear = fits[0].linear
        rows, wanted = design.rows, self.neighbours([fit.q for fit in fits], fits[0].nobs)
        if self.kind == "bootstrap":
            found = self._bootstrapped(fits, design)
        elif self.kind in _POOLED:
            known = [*fits, *fits[0].neighbours]
            median = next((fit for fit in known if fit.q == 0.5), None)
            median = median or quantile_fits(rows, [0.5], linear)[0]
            found = pooled_sandwiches(fits, median, design, self)
        else:
            densities: list[Weights]
            if wanted:
                pairs: Sequence[QuantileFit] = fits[0].neighbours
                if [each.q for each in pairs] != wanted:
                    pairs = quantile_fits(rows, wanted, linear)
                densities = [
                    partial(density.by_differences, lower, upper)
                    for lower, upper in zip(pairs[::2], pairs[1::2], strict=True)
                ]
            elif self.kind == "kernel":
                densities = [density.by_kernel(fit, rows, self._rule, self._kernel) for fit in fits]
            else:
                kernel = self.options.get("kernel")
                densities = [density.common(fit, rows, self._rule, kernel) for fit in fits]
            options = {name: value for name, value in self.options.items() if name != "bandwidth"}
            found = sandwiches(
                fits, design, densities, Specification(self.kind, options, self.use_t)
            )
        asked: dict[str, Any] = {"options": dict(self.options), "use_t": self.use_t, "edition": 2}
        return [
            _checked(fit, replace(covariance, **asked))
            for fit, covariance in zip(fits, found, strict=True)
        ]

    def _bootstrapped(self, fits: Sequence[QuantileFit], design: Design) -> list[Covariance]:
        """From the same resamples for every quantile, so that the factors stack to a joint one."""
        first, units = fits[0], Units(design, self.options.get("groups"))
        draws = refits(units, stacked(fits), self._reps, self.options.get("seed", 0))
        drawn = np.maximum(np.count_nonzero(~np.isnan(draws), axis=0), 2)
        spread = np.nan_to_num(draws - np.nansum(draws, axis=0) / drawn) / np.sqrt(drawn - 1)

        kept = ~first.aliased
        in_basis = np.linalg.solve(
            first.root[kept], first.coordinates.to_solver(np.eye(len(kept)))[kept]
        )
        rare = in_basis[:, kept & (drawn[: len(kept)] < _LEAST_DRAWN * self._reps)]
        unknown = np.linalg.qr(rare)[0] if rare.size else None
        clusters = units.clusters
        df = self.df(units.size - 1 if clusters else first.df_resid)
        what = f"the {units.size:,} clusters of {units.name}" if clusters else "the rows"
        notes = (f"Standard errors are from {count(self._reps, 'resample')} of {what}.",)
        factor = upper_factor(
            np.hstack([part @ in_basis.T for part in np.hsplit(spread, len(fits))])
        )
        return [
            Covariance("bootstrap", part, df, unknown, notes, clusters)
            for part in np.split(factor.T, len(fits))
        ]


def scarcity_note(fit: QuantileFit) -> str | None:
    """What to say if too few rows lie beyond the quantile for any standard errors."""
    beyond, needed = fit.nobs * min(fit.q, 1 - fit.q), max(_FEWEST_BEYOND, fit.rank)
    if beyond >= needed - 1e-9:
        return None
    return (
        f"Too few rows lie beyond q = {quantile_text([fit.q])} to estimate standard errors: about "
        f"{beyond:.2g} of {fit.nobs:,}, where {needed} are needed. Use more rows or a less extreme "
        "quantile."
    )


def _checked(fit: QuantileFit, covariance: Covariance) -> Covariance:
    """The covariance, with a note if some or all of it cannot be estimated, and a warning if new."""
    if note := scarcity_note(fit):
        return replace(covariance, unknown=np.eye(fit.rank)).noting(note)
    if np.abs(covariance.factor).max(initial=0) <= fit.resolution:
        covariance = replace(covariance, unknown=np.eye(fit.rank))
    if covariance.unknown is None:
        return covariance
    q = quantile_text([fit.q])
    if covariance.unknown.shape[1] == fit.rank:
        note = (
            f"There are no standard errors at q = {q}: so many rows are tied on the fit "
            "that the response has no density there. For a discrete response, use a GLM."
        )
    elif covariance.clusters:
        note = (
            f"Some coefficients have no standard error at q = {q}: a single cluster decides them, "
            "or too few rows do. Merge rare levels, or use finer clusters."
        )
    else:
        note = (
            f"Some coefficients have no standard error at q = {q}: too few rows inform them, or "
            "those rows are tied. Merge rare levels, or use a less extreme quantile."
        )
    warn(note)
    return covariance.noting(note)


def _of_one(fit: Any, design: Design, spec: Specification) -> Covariance:
    return QuantileCovariance(**vars(spec)).covariances([fit], design)[0]


class _Offer(Offer):
    def settle(self, asked: Specification) -> Specification:
        """An option that only one of R's methods has names that method."""
        if asked.kind is None:
            if asked.options.keys() <= {"groups"}:
                kind = "pooled"
            elif asked.clustered:
                kind = "cluster"
            else:
                kind = "kernel" if "kernel" in asked.options else "nid"
            asked = replace(asked, kind=kind)
        return super().settle(asked)


OFFER = _Offer(
    {
        "pooled": Estimator(_of_one, ("groups",)),
        "nid": Estimator(_of_one, ("bandwidth",)),
        "kernel": Estimator(_of_one, ("bandwidth", "kernel")),
        "iid": Estimator(_of_one, ("bandwidth", "kernel")),
        "cluster": Estimator(_of_one, ("bandwidth", *SANDWICHES["cluster"].options), True),
        "survey": Estimator(_of_one, SANDWICHES["survey"].options),
        "bootstrap": Estimator(_of_one, ("groups", "reps", "seed")),
    },
    use_t=True,
)
