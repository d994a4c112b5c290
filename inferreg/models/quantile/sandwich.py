"""Covariances of quantile fits: H⁻¹MH⁻¹, where H is the design weighted by the density."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.curvature import Curvature, Weights
from inferreg.core.fit import Coordinates, Fit
from inferreg.covariance.base import Covariance, square_root
from inferreg.covariance.bread import sandwich
from inferreg.covariance.choose import choose_covariance
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.models.quantile.density import squared_weights
from inferreg.models.quantile.solver import QuantileFit
from inferreg.records import Array

_NOTES = {
    "nid": "Standard errors allow for unequal spread (nid).",
    "kernel": "Standard errors allow for unequal spread (kernel).",
    "iid": "Standard errors assume that every row's error has the same distribution (iid).",
}


def sandwiches(
    kind: str,
    fits: Sequence[QuantileFit],
    design: Design,
    densities: Sequence[Weights],
    options: Mapping[str, Any],
    use_t: bool,
) -> list[Covariance]:
    """Each fit's covariance, given a function for each that gives the rows' weights in H."""
    first, weighted = fits[0], design.schema.weighted and kind != "cluster"
    products = Curvature(first.root).of_rows(
        design.rows, [*densities, *[squared_weights] * weighted]
    )
    if kind == "cluster":
        joint = choose_covariance(stacked(fits), design, kind, options, None, use_t)
        meats = [replace(joint, factor=part) for part in np.split(joint.factor, len(fits))]
    else:
        root = square_root(products[-1])[0] if weighted else np.eye(first.rank)
        df, notes = first.df_resid if use_t else np.inf, (_NOTES[kind],)
        meats = [Covariance(kind, root * (f.q - f.q**2) ** 0.5, df, notes=notes) for f in fits]
    return list(map(sandwich, products, meats))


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
            repeat(first.coordinates.shift),
            repeat(first.coordinates.constant),
            first.coordinates.rounding,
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
