"""Covariances of quantile fits: H⁻¹MH⁻¹, where H is the design weighted by the density."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from inferreg.covariance import density
from inferreg.covariance.base import Covariance, square_root
from inferreg.covariance.bread import sandwich
from inferreg.covariance.choose import choose_covariance
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.errors import InferregError, check_choice, listing, warn
from inferreg.records import Array
from inferreg.solvers.curvature import Curvature, Weights
from inferreg.solvers.fit import Coordinates, Fit
from inferreg.solvers.quantile import QuantileFit

_OPTIONS = {"nid": (), "kernel": (), "iid": (), "cluster": ("groups",)}
_NOTES = {
    "nid": "Standard errors allow for unequal spread (nid).",
    "kernel": "Standard errors allow for unequal spread (kernel).",
    "iid": "Standard errors assume that every row's error has the same distribution (iid).",
}
_FEWEST_BEYOND = 5


@dataclass(frozen=True, eq=False)
class QuantileErrors:
    """The kind of covariance that was asked for, and its options."""

    kind: str
    options: Mapping[str, Any]
    bandwidth: str
    kernel: str
    use_t: bool

    def __post_init__(self) -> None:
        check_choice("cov_type", self.kind, _OPTIONS)
        check_choice("bandwidth", self.bandwidth, density.BANDWIDTHS)
        check_choice("kernel", self.kernel, density.KERNELS)
        if unknown := [name for name in self.options if name not in _OPTIONS[self.kind]]:
            known = listing(_OPTIONS[self.kind]) or "no options"
            raise TypeError(f"cov_type={self.kind!r} takes {known}, not {listing(unknown)}.")
        if self.kind == "cluster" and "groups" not in self.options:
            raise InferregError("cov_type='cluster' needs the clusters: pass cluster='firm'.")

    def neighbours(self, quantiles: Sequence[float], nobs: int) -> list[float]:
        """The other quantiles that must be fitted: none, or two for each."""
        if self.kind not in ("nid", "cluster"):
            return []
        return [each for q in quantiles for each in density.neighbours(self.bandwidth, q, nobs)]

    def covariances(
        self, design: Design, fits: Sequence[QuantileFit], neighbours: Sequence[QuantileFit]
    ) -> list[Covariance]:
        """Each fit's covariance, given the fits of the `neighbours`."""
        first, rows = fits[0], design.rows
        weights: list[Weights] = [
            partial(density.by_differences, lower, upper)
            for lower, upper in zip(neighbours[::2], neighbours[1::2], strict=True)
        ]
        if self.kind == "kernel":
            weights = [density.by_kernel(fit, rows, self.bandwidth, self.kernel) for fit in fits]
        weighted = design.schema.weighted
        weights += [density.squared_weights] * weighted
        curvatures = list(Curvature(first.root).of_rows(rows, weights)) if weights else []
        squares = curvatures.pop() if weighted else np.eye(first.rank)
        if self.kind == "iid":
            curvatures = [density.common_density(f, rows, self.bandwidth) * squares for f in fits]
        if self.kind == "cluster":
            joint = choose_covariance(
                stacked(fits), design, "cluster", self.options, None, self.use_t
            )
            meats = [replace(joint, factor=part) for part in np.split(joint.factor, len(fits))]
        else:
            root = square_root(squares)[0] if weighted else squares
            df = first.df_resid if self.use_t else np.inf
            meats = [
                Covariance(
                    self.kind, root * (f.q * (1 - f.q)) ** 0.5, df, None, (_NOTES[self.kind],)
                )
                for f in fits
            ]
        return list(map(_checked, fits, map(sandwich, curvatures, meats)))


def _checked(fit: QuantileFit, covariance: Covariance) -> Covariance:
    """The covariance, with a warning and a note if some or all of it cannot be estimated."""
    beyond, needed = fit.nobs * min(fit.q, 1 - fit.q), max(_FEWEST_BEYOND, fit.rank)
    if beyond < needed - 1e-9:
        covariance = replace(covariance, unknown=np.eye(fit.rank))
        note = (
            f"Too few rows lie beyond q = {fit.q:g} to estimate standard errors: about {beyond:.2g} "
            f"of {fit.nobs:,}, where {needed} are needed. Use more rows or a less extreme quantile."
        )
    elif covariance.unknown is None:
        return covariance
    elif covariance.unknown.shape[1] == fit.rank:
        note = (
            f"There are no standard errors at q = {fit.q:g}: so many rows lie on the fitted plane "
            "that the response has no density there. For a discrete response, use a GLM."
        )
    else:
        note = (
            f"Some coefficients have no standard error at q = {fit.q:g}: too few rows inform them, "
            "or those rows are tied. Merge rare levels, or use a less extreme quantile."
        )
    warn(note)
    return replace(covariance, notes=(*covariance.notes, note))


@dataclass(frozen=True, eq=False, repr=False)
class _Stacked(Fit):
    fits: Sequence[QuantileFit]

    def scores(self, block: Block) -> tuple[Array, Array]:
        basis = block.dot(self.fits[0].root)
        scores = [basis * fit.working(block)[0][:, None] for fit in self.fits]
        return np.hstack(scores), np.zeros(block.n)


def stacked(fits: Sequence[QuantileFit]) -> Fit:
    """Several quantiles as one fit, with the coefficients of each after those of the last."""
    first, repeat = fits[0], partial(np.kron, np.eye(len(fits)))
    if len(fits) == 1:
        return first
    return _Stacked(
        coordinates=Coordinates(
            repeat(first.coordinates.shift), repeat(first.coordinates.constant)
        ),
        params=np.concatenate([fit.params for fit in fits]),
        theta=np.concatenate([fit.theta for fit in fits]),
        root=repeat(first.root),
        null=repeat(first.null),
        dispersion=1.0,
        nobs=first.nobs,
        df_resid=first.df_resid,
        fits=fits,
    )


def joint_covariance(quantiles: Sequence[float], parts: Sequence[Covariance]) -> Covariance:
    """The covariance of the `stacked` fit, from those that were found together for its parts.

    For independent rows, the scores at q and r have the covariance min(q, r) − qr.
    """
    factors = [np.asarray(part.factor) for part in parts]
    if parts[0].name in _NOTES:
        bridge = np.minimum.outer(quantiles, quantiles) - np.outer(quantiles, quantiles)
        mixes = np.linalg.cholesky(bridge) / np.sqrt(bridge.diagonal())[:, None]
        factors = [np.kron(mix, factor) for mix, factor in zip(mixes, factors, strict=True)]
    places = np.eye(len(parts))
    unknown = [
        np.kron(places[:, [j]], part.unknown)
        for j, part in enumerate(parts)
        if part.unknown is not None
    ]
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    return replace(
        parts[0],
        factor=np.vstack(factors),
        unknown=np.hstack(unknown) if unknown else None,
        notes=notes,
    )
