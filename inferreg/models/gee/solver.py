"""Generalised estimating equations, by Fisher scoring on whitened rows."""

from dataclasses import field

import numpy as np

from inferreg.core.fit import EXACT, Fit
from inferreg.core.newton import NotConverged, inverse_root
from inferreg.core.scores import Scores
from inferreg.data.block import Block, cross_products
from inferreg.data.design import Design
from inferreg.errors import FitError, NotApplicable
from inferreg.families import Family
from inferreg.models.gee.groups import Grouped
from inferreg.models.glm.mean import Mean
from inferreg.models.glm.solver import GLMFit
from inferreg.parallel import one_blas_thread
from inferreg.records import UNSAVED, Array, frozen

DEPENDENT = (
    "This takes the rows to be independent, and so does not suit gee. Use the fit's own standard "
    "errors; or fit glm with cluster=, and use that."
)

_CONVERGED, _NEGLIGIBLE = 1e-9, 1e-5
"""In standard errors: a step that ends the search, and one that does so if rounding stalls it."""


@frozen
class GEEFit(Fit):
    """The solution of the estimating equations. Its `root` is that of the working information.

    Attributes
    ----------
    structure, correlation, held
        The kind of working correlation, its parameter α, and whether that is held at a limit.
    period
        For "ar1", the time over which the correlation is α.
    """

    response: Mean = field(kw_only=True)
    structure: str
    correlation: float
    held: bool
    period: str
    n_groups: int
    grouped: Grouped | None = field(default=None, metadata=UNSAVED, kw_only=True)

    def scores(self, block: Block) -> Scores:
        raise NotApplicable(DEPENDENT)

    def residuals(self, block: Block, kind: str = "response") -> Array:
        return self.response.residuals(block, self.predictor(block), kind)

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.exact:
            notes.append(EXACT)
        if self.period:
            notes.append(f"The correlation is that of rows whose times differ by {self.period}.")
        if self.held:
            notes.append(
                "The working correlation is held at a limit of its range. The estimates and "
                "sandwich standard errors do not need it to be right."
            )
        return notes


def working_terms(family: Family, block: Block, eta: Array) -> tuple[Array, Array]:
    """What multiplies a row of the design, and its residual, to give both a variance of φ."""
    terms = family.terms(block.y, eta)
    scales, precision = np.sqrt(np.maximum(terms.information, 1e-300)), np.sqrt(block.row_precision)
    return scales * precision, terms.score / scales * precision


def fit_gee(
    design: Design, grouped: Grouped, start: GLMFit, structure: str, maxiter: int
) -> GEEFit:
    """From the fit under independence, estimate α and take a scoring step in turn.

    Steps are in the basis of that fit's root, where the information is well conditioned.
    """
    if start.on_edge:
        raise FitError(
            f"Under the {start.family.link.name} link some means are at a limit of their range, "
            "where the equations have no solution. Use a link with no edge, such as the default."
        )
    theta, root, dispersion, alpha = start.theta, start.root, start.pearson / start.nobs, 0.0
    if structure != "independence" and not start.exact:
        with one_blas_thread(), np.errstate(all="ignore"):
            move, turn, dispersion, alpha = _solve(grouped.block(design), grouped, start, maxiter)
        theta, root = theta + root @ move, root @ turn
    return GEEFit.like(
        start,
        params=np.where(start.aliased, np.nan, start.coordinates.to_user(theta)),
        theta=theta,
        root=root,
        dispersion=dispersion,
        structure=structure,
        correlation=alpha,
        held=alpha in grouped.correlation.limits,
        period=grouped.period,
        n_groups=len(grouped.correlation.sizes),
        grouped=grouped,
    )


def _solve(
    block: Block, grouped: Grouped, start: GLMFit, maxiter: int
) -> tuple[Array, Array, float, float]:
    """The move from the start and the root of the inverse information, in its basis; φ and α."""
    family, correlation = start.family, grouped.correlation
    basis, eta = np.ascontiguousarray(block.dot(start.root).T), start.predictor(block)
    columns = np.empty((start.rank + 1, block.n))
    move, last, pace = np.zeros(start.rank), np.zeros(start.rank), 1.0
    # Steps are measured on the scale of the start: a runaway's own would make any step look small.
    spread = (start.pearson / start.nobs) ** 0.5
    rounding = 2e-16 * np.linalg.norm(working_terms(family, block, eta)[0] * eta) / spread
    for _ in range(maxiter):
        scales, residuals = working_terms(family, block, eta)
        dispersion = float(correlation.counts @ residuals**2 / start.nobs)
        if not 0 < dispersion < np.inf:
            break
        alpha = correlation.estimate(residuals / dispersion**0.5)
        np.multiply(basis, scales, out=columns[:-1])
        columns[-1] = residuals
        gram = cross_products(correlation.whiten(columns, alpha), block.counts)
        if (turn := inverse_root(gram[:-1, :-1])) is None:
            break
        score = gram[-1, :-1] @ turn
        step, size = turn @ score, np.linalg.norm(score) / spread
        stalled = size < _NEGLIGIBLE and step @ step >= last @ last > 0
        if size < _CONVERGED + rounding or stalled:
            return move + step, turn, dispersion, alpha
        if last.any():
            # A secant along the last step damps an oscillation, and hastens a crawl.
            left = 1 - step @ last / (last @ last)
            pace = float(np.clip(pace / left, 0.05, 2)) if left > 0 else 1.0
        change = step @ basis
        while pace > 1e-12 and not family.admits(eta + pace * change):
            pace /= 2
        move, eta, last = move + pace * step, eta + pace * change, step
    raise NotConverged(
        "The estimating equations did not converge, as can happen when the working correlation "
        "is far from the truth. Use cov_struct='independence', or a larger maxiter."
    )
