"""Covariances of quantile fits: H⁻¹MH⁻¹, where H is the design weighted by the density."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.curvature import Curvature, Weights
from inferreg.core.fit import Fit
from inferreg.core.parameters import Coordinates, ParameterBlock
from inferreg.core.scores import Scores
from inferreg.covariance.base import Covariance, square_root
from inferreg.covariance.specification import Specification
from inferreg.covariance.standard import WITH_T
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.rows import Rows
from inferreg.models.quantile.density import squared_weights
from inferreg.models.quantile.solver import QuantileFit, quantile_fits
from inferreg.records import frozen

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
    first, weighted = fits[0], design.schema.weighted and kind in _NOTES
    products = Curvature(first.root).of_rows(
        design.rows, [*densities, *[squared_weights] * weighted]
    )
    if kind not in _NOTES:
        joint = WITH_T.covariance(stacked(fits), design, Specification(kind, options, use_t))
        meats = [replace(joint, factor=part) for part in np.split(joint.factor, len(fits))]
    else:
        root = square_root(products[-1])[0] if weighted else np.eye(first.rank)
        df, notes = first.df_resid if use_t else np.inf, (_NOTES[kind],)
        meats = [Covariance(kind, root * (f.q - f.q**2) ** 0.5, df, notes=notes) for f in fits]
    return list(map(Covariance.sandwiched, meats, products))


@frozen
class _Stacked(Fit):
    fits: Sequence[QuantileFit]

    def scores(self, block: Block) -> Scores:
        slopes = [fit.scores(block).residuals for fit in self.fits]
        return Scores.of_predictors(self.blocks, block, slopes)

    def refit(self, rows: Rows) -> Fit:
        return stacked(quantile_fits(rows, [fit.q for fit in self.fits]))


def stacked(fits: Sequence[QuantileFit]) -> Fit:
    """Several quantiles as one fit, with the coefficients of each after those of the last."""
    first, repeat = fits[0], partial(np.kron, np.eye(len(fits)))
    if len(fits) == 1:
        return first
    size = len(first.theta)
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
        constant=first.constant,
        blocks=tuple(ParameterBlock(fit.q, k * size, (k + 1) * size) for k, fit in enumerate(fits)),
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
