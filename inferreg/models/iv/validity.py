"""Tests of whether the instruments agree with each other, and of whether they are needed."""

import numpy as np

from inferreg.core.factorise import upper_factor
from inferreg.core.fit import EXACT
from inferreg.covariance.specification import Specification
from inferreg.data.design import Design
from inferreg.errors import FitError
from inferreg.models.iv.joint import Joint
from inferreg.models.iv.solver import IVFit, moment_covariance


def overidentification(
    joint: Joint, fit: IVFit, design: Design, asked: Specification
) -> tuple[float, float]:
    """Sargan's χ², or under a robust covariance Hansen's J; and its degrees of freedom."""
    df = joint.excluded.stop - fit.rank
    if not df:
        raise FitError(
            "With as many instruments as endogenous columns, there is no restriction to test. "
            "It takes one instrument more."
        )
    if fit.exact:
        raise FitError(EXACT)
    moments = joint.table[joint.excluded] @ joint.residual(fit.centred)
    if asked.kind == "nonrobust":
        statistic = fit.nobs * (moments @ moments) / fit.rss
    else:
        lower = np.linalg.cholesky(
            moment_covariance(joint, design, asked)[joint.excluded, joint.excluded]
        )
        slopes = joint.table[joint.excluded, joint.unaliased(fit.aliased)]
        whitened = np.linalg.solve(lower, np.column_stack([slopes, moments]))
        statistic = upper_factor(whitened)[-1, -1] ** 2
    if asked.kind == "nonrobust" or str(asked.kind).startswith("HC"):
        # Absorbed effects shrink the residuals of short groups, however many rows there are.
        statistic *= 1 - max(fit.projection.rank - 1, 0) / fit.nobs
    return float(statistic), df


def endogeneity(
    joint: Joint, fit: IVFit, design: Design, asked: Specification
) -> tuple[float, float, float]:
    """Wu and Hausman's F, for the first stages' fits added to least squares; and its df."""
    fitted = joint.table[:, joint.unaliased(fit.aliased)]
    fitted[joint.excluded.stop :] = 0
    solved = joint.regress(added=fitted)
    basis = np.hstack([joint.table[:, : joint.size], fitted]) @ solved.root
    added = basis.shape[1] - fit.rank
    if not added or not joint.df_resid(basis.shape[1]) > 0:
        raise FitError(
            "The instruments fit the endogenous columns exactly: there is nothing to test."
        )
    residual = joint.unexplained(joint.residual(fit.centred), basis)
    tested = np.eye(basis.shape[1])[-added:]
    effects = (joint.table[:, -1] @ basis)[-added:]
    test = joint.auxiliary(design, asked, basis, residual).wald_in_basis(tested, effects, "", True)
    return test.statistic, added, float(test.df_denom or np.inf)
