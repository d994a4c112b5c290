"""Nested linear models compared by a Wald test, for covariances other than the classical one."""

import numpy as np

from inferreg.core.factorise import complement
from inferreg.core.fit import Fit
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.errors import FitError
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.hypotheses.nested import plainly_within
from inferreg.records import Array


def restrictions_between(
    large: Coefficients, design: Design, small: Fit, small_design: Design
) -> tuple[Array, Array]:
    """Orthonormal loadings of what the small model holds fixed, and how far the large is from that."""
    fit = large.fit
    if fit.projection.rank != small.projection.rank:
        raise FitError(
            f"The models absorb different effects, and those have no {large.covariance.name} "
            "covariance to test them by. Enter the effects that differ as dummies, with C()."
        )
    if not fit.null.size and not small.null.size and plainly_within(small_design, design):
        extra = np.isin(large.names, small_design.schema.coding.names, invert=True)
        tested = np.linalg.qr(large.loadings[extra].T)[0].T
        return tested, tested @ large.effects
    outer, inner = (each.rows.collect("Comparing these models") for each in (design, small_design))
    columns = np.vstack([inner.dot(small.root).T, _offset(inner) - _offset(outer)])
    basis = outer.dot(fit.root)
    if fit.projection.rank:
        columns = fit.projection.applied(outer, columns)
        basis = fit.projection(outer).dot(fit.root)
    within = np.linalg.lstsq(basis, columns.T)[0].T
    tested = complement(within[:-1]).T
    return tested, tested @ (large.effects - within[-1])


def _offset(block: Block) -> Array:
    return np.zeros(block.n) if block.offset is None else block.offset
