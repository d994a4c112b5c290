"""Covariances of quantile fits: H⁻¹MH⁻¹, where H is the design weighted by the density."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from inferreg.core.curvature import Curvature, Weights
from inferreg.core.fit import Fit
from inferreg.core.parameters import Coordinates, ParameterBlock
from inferreg.core.scores import Scores
from inferreg.covariance.base import Covariance, square_root
from inferreg.covariance.effective import (
    MOST_ROW_NOISE,
    EffectiveCovariance,
    few_clusters,
    row_noise,
)
from inferreg.covariance.specification import Specification
from inferreg.covariance.standard import WITH_T
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.rows import Rows
from inferreg.models.quantile.density import squared_weights
from inferreg.models.quantile.pooled import pooled_densities
from inferreg.models.quantile.solver import QuantileFit, quantile_fits
from inferreg.models.quantile.spread import with_spread
from inferreg.models.quantile.ties import with_jumps
from inferreg.records import frozen

_NOTES = {
    "pooled": "Standard errors allow for unequal spread (pooled density).",
    "nid": "Standard errors allow for unequal spread (nid).",
    "kernel": "Standard errors allow for unequal spread (kernel).",
    "iid": "Standard errors assume that every row's error has the same distribution (iid).",
}


def sandwiches(
    fits: Sequence[QuantileFit], design: Design, densities: Sequence[Weights], spec: Specification
) -> list[Covariance]:
    """Each fit's covariance, given a function for each that gives the rows' weights in H."""
    products = Curvature(fits[0].root).of_rows(design.rows, densities)
    return list(map(Covariance.sandwiched, _meats(fits, design, spec), products))


def pooled_sandwiches(
    fits: Sequence[QuantileFit], median: QuantileFit, design: Design, spec: Specification
) -> list[Covariance]:
    """The same with a pooled density, and degrees of freedom that allow for its error."""
    first, curvature = fits[0], Curvature(median.root)
    rows, variance = with_spread(median, design.rows, curvature)
    if spec.kind == "pooled" and spec.clustered:
        joint, noise = few_clusters(stacked(fits), first, design, spec.options["groups"])
        meats, noises = _split(replace(joint, name="pooled"), fits), [noise] * len(fits)
    else:
        # A normal column, whose noise is 3/n, adds nothing that counts to that of the density.
        noise = 2 * variance * np.maximum(row_noise(first, rows) - 3 / first.nobs, 0)
        meats = _meats(fits, design, spec)
        least = 1 / meats[0].df if spec.kind == "survey" else 0.0
        if least:  # The design's degrees of freedom are only a bound on each coefficient's.
            notes = tuple(note.replace("use t(", "use at most t(") for note in meats[0].notes)
            meats = [replace(meat, notes=notes) for meat in meats]
        # In a tail, the estimate from a few rows is skewed as well.
        tails = [1 - np.log(4 * fit.q * (1 - fit.q)) / 2 for fit in fits]
        noises = [np.maximum(np.minimum(tail * noise, MOST_ROW_NOISE), least) for tail in tails]
    densities = pooled_densities(fits, rows, curvature, variance)
    found = [
        replace(meat.sandwiched(density.curvature), df=spec.df(density.df))
        for meat, density in zip(meats, densities, strict=True)
    ]
    found = with_jumps(found, fits, densities, rows, design.rows.sample(4_000).y)
    return list(map(EffectiveCovariance.of, found, fits, noises))


def _meats(fits: Sequence[QuantileFit], design: Design, spec: Specification) -> list[Covariance]:
    first, kind = fits[0], str(spec.kind)
    if kind not in _NOTES:
        return _split(WITH_T.covariance(stacked(fits), design, spec), fits)
    root = np.eye(first.rank)
    if design.schema.weighted:
        root = square_root(Curvature(first.root).of_rows(design.rows, [squared_weights])[0])[0]
    df, notes = spec.df(first.df_resid), (_NOTES[kind],)
    return [Covariance(kind, root * (f.q - f.q**2) ** 0.5, df, notes=notes) for f in fits]


def _split(joint: Covariance, fits: Sequence[QuantileFit]) -> list[Covariance]:
    return [replace(joint, factor=part) for part in np.split(joint.factor, len(fits))]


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
    if parts[0].name in _NOTES and not parts[0].clusters:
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
    # Each pooled density has its own error.
    df = (
        sum(part.df for part in parts) if isinstance(parts[0], EffectiveCovariance) else parts[0].df
    )
    return replace(
        parts[0],
        df=df,
        factor=np.vstack(factors),
        unknown=np.hstack(unknown) if unknown else None,
        notes=notes,
    )
