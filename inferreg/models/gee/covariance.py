"""The covariances of estimating equations: those of least squares on the whitened rows."""

from dataclasses import replace

import numpy as np

from inferreg.core.fit import Fit
from inferreg.core.scores import Scores
from inferreg.covariance.base import Covariance
from inferreg.covariance.cluster import clustered
from inferreg.covariance.groups import clusters_of
from inferreg.covariance.specification import Estimator, Offer, Specification
from inferreg.covariance.standard import ESTIMATORS
from inferreg.data.block import Block
from inferreg.data.design import Design, MemoryDesign
from inferreg.data.products import dense_coding, from_stacked
from inferreg.data.rows import MemoryRows
from inferreg.data.source import Source
from inferreg.errors import warn
from inferreg.models.gee.solver import GEEFit, working_terms
from inferreg.records import Array, frozen

_FEW_GROUPS = 30


@frozen
class _Whitened(Fit):
    """A fit whose rows hold the whitened columns, with the whitened residuals as their response."""

    def scores(self, block: Block) -> Scores:
        return Scores(block, block.y * block.row_weights, block.weights)


def _whitened(fit: Fit, design: Design) -> tuple[Fit, Design, dict[str, Array]]:
    """That fit, its design, and its groups."""
    rows = design.rows  # A loaded result is refused here.
    assert isinstance(fit, GEEFit) and isinstance(design, MemoryDesign) and fit.grouped
    block, correlation = fit.grouped.block(design), fit.grouped.correlation
    scales, residuals = working_terms(fit.response.family, block, fit.predictor(block))
    columns = np.vstack([block.matrix().T * scales, residuals * (not fit.exact)])
    correlation.whiten(columns, fit.correlation)
    block = from_stacked(columns, dense_coding(rows.coding), block.with_(precision=None, extras={}))
    design = replace(
        design, memory=MemoryRows(block), source=Source.of_length(block.n, None), kept=None
    )
    return _Whitened.like(fit), design, {fit.grouped.name: correlation.codes}


def _corrected(fit: Fit, design: Design, spec: Specification) -> Covariance:
    fit, design, groups = _whitened(fit, design)
    spec = replace(spec, options={"groups": groups}, named=False)
    return ESTIMATORS[str(spec.kind)].function(fit, design, spec)


def _robust(fit: Fit, design: Design, spec: Specification) -> Covariance:
    fit, design, groups = _whitened(fit, design)
    rows, sizes = clusters_of(design, groups)
    found = clustered(fit, rows, sizes, use_t=bool(spec.use_t), use_correction=False)
    if min(sizes.values()) < _FEW_GROUPS:
        note = "With so few groups, cov_type='robust' gives intervals too narrow. Leave it out."
        warn(note)
        found = found.noting(note)
    return replace(found, name="robust")


def _naive(fit: Fit, design: Design, spec: Specification) -> Covariance:
    note = "Standard errors assume that the variance and the working correlation are right."
    return Covariance("naive", fit.dispersion**0.5, spec.df(fit.df_resid), notes=(note,))


class _Offer(Offer):
    def settle(self, asked: Specification) -> Specification:
        """The two classical covariances have normal tails, as in geepack."""
        settled = super().settle(asked)
        classical = settled.kind in ("robust", "naive")
        return replace(settled, use_t=bool(asked.use_t)) if classical else settled


OFFER = _Offer(
    {
        **dict.fromkeys(("cluster", "CR2"), Estimator(_corrected)),
        "robust": Estimator(_robust),
        "naive": Estimator(_naive),
    },
    use_t=True,
)
