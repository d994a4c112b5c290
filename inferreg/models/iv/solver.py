"""2SLS, LIML and two-step GMM, in the coordinates of the joint regression."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inferreg.core.factorise import Factorisation
from inferreg.core.least_squares import LinearFit
from inferreg.core.parameters import Coordinates
from inferreg.covariance.specification import Specification
from inferreg.data.design import Design
from inferreg.data.rows import Rows
from inferreg.errors import FitError, count, listing
from inferreg.models.iv.joint import Joint
from inferreg.models.iv.projection import Instruments
from inferreg.records import Array, frozen


@frozen
class IVFit(LinearFit):
    """An estimate by instruments. Its `root` makes the projected columns orthonormal.

    Attributes
    ----------
    kappa, information
        LIML's κ, and Xᵀ(I − κM)X in the basis of the root, where M takes out the instruments.
        For 2SLS and GMM they are 1 and None.
    """

    kappa: float = 1.0
    information: Array | None = None

    reweighted = False

    def curvature(self, rows: Rows) -> Array | None:
        return self.information


def two_stage(joint: Joint, rows: Rows, basis: Array | None = None) -> Factorisation:
    """Least squares on the design's projection on a `basis`, by default of all the instruments."""
    plain, names = joint.regress(), np.array(rows.coding.names, dtype=object)
    needed = joint.unaliased(plain.aliased)
    if not len(needed):
        raise FitError(
            f"The exogenous columns or absorbed effects explain {listing(names[joint.endogenous])} "
            "fully, so no instrument can move it. Remove those that do."
        )
    if joint.n_instruments < len(needed):
        idle = np.sum(joint.fit.aliased[joint.size :])
        cause = f", since {idle} more add nothing to the other columns and effects" if idle else ""
        raise FitError(
            f"Too few instruments: {count(len(needed), 'endogenous column')} "
            f"({listing(names[needed])}) and {count(joint.n_instruments, 'excluded instrument')}"
            f"{cause}. Give at least one for each, that is not itself a predictor."
        )
    if joint.df_resid(joint.excluded.stop) <= 0:
        raise FitError(
            f"With {count(joint.fit.nobs, 'row')}, the instruments fit any column exactly. Use "
            "more rows or fewer instruments."
        )
    solved = joint.regress(joint.instruments if basis is None else basis)
    if (lost := solved.aliased & ~plain.aliased).any():
        raise FitError(
            f"The instruments do not identify {listing(names[lost])}: they predict nothing of it "
            "beyond the other columns. Add an instrument that does."
        )
    return solved._replace(null=plain.null)


def estimate(
    rows: Rows, factorise: Callable[[Rows], Joint], liml: bool = False, optimal: Array | None = None
) -> IVFit:
    """The fit of these rows; see `from_joint`."""
    return from_joint(factorise(rows), rows, factorise, liml, optimal)


def from_joint(
    joint: Joint,
    rows: Rows,
    factorise: Callable[[Rows], Joint],
    liml: bool = False,
    optimal: Array | None = None,
) -> IVFit:
    """2SLS or LIML; or GMM, which is 2SLS with only the `optimal` combinations for instruments."""
    basis, changed, size = joint.instruments, joint.endogenous, joint.size
    if optimal is not None:
        basis, changed = np.linalg.qr(joint.table[:, :-1] @ optimal)[0], np.arange(size)
    solved = two_stage(joint, rows, basis)
    centred, kappa, information = solved.solution, 1.0, None
    if liml and basis.shape[1] > solved.root.shape[1]:
        centred, kappa, information = _liml(joint, solved)

    wide, left = joint.fit, joint.table @ joint.residual(centred)
    rss = float(left @ left) if wide.rss or left @ left > 1e-26 * wide.raw_tss else 0.0
    coordinates, df_resid = Coordinates.of(rows), joint.df_resid(solved.root.shape[1])
    theta = centred + (wide.theta - wide.centred)[:size]
    inner: Any = wide.projection
    if inner.rank:
        inner = inner.restricted(rows.coding, centred, solved.null)
    stages = joint.as_columns(basis @ (basis.T @ joint.table[:, changed]))
    spanned = wide.constant is not None and np.allclose(wide.constant[size:], 0)
    return IVFit.like(
        wide,
        coordinates=coordinates,
        params=np.where(solved.aliased, np.nan, coordinates.to_user(theta)),
        theta=theta,
        centred=centred,
        root=solved.root,
        null=solved.null,
        rss=rss,
        df_resid=df_resid,
        dispersion=rss / df_resid,
        constant=wide.constant[:size] if spanned and wide.constant is not None else None,
        projection=Instruments(inner, joint, changed, stages),
        solver=partial(estimate, factorise=factorise, liml=liml, optimal=optimal),
        kappa=kappa,
        information=information,
    )


def _liml(joint: Joint, start: Factorisation) -> tuple[Array, float, Array]:
    """θ, κ and the information. κ is the least ratio of a combination's sums of squares about the
    exogenous columns and about all instruments, over those of y and the endogenous columns."""
    columns = [*joint.unaliased(start.aliased), -1]
    spanning = np.linalg.qr(joint.table[joint.n_exogenous :, columns])[0]
    least = np.linalg.svd(spanning[: joint.n_instruments], compute_uv=False)[-1] ** 2
    excess, rest = least / (1 - least), joint.table[joint.excluded.stop :]
    missed = rest[:, : joint.size] @ start.root
    information = np.eye(missed.shape[1]) - excess * missed.T @ missed
    step = np.linalg.solve(information, missed.T @ (rest @ joint.residual(start.solution)))
    return start.solution - excess * start.root @ step, float(1 + excess), information


def moment_covariance(joint: Joint, design: Design, asked: Specification) -> Array:
    """The covariance of the instruments' products with the residuals of 2SLS, in coordinates.

    It is of the kind that was `asked` for, without a small-sample correction.
    """
    kind = str(asked.kind)
    if asked.clustered and kind in ("cluster", "CR2"):
        asked = Specification(
            "cluster", {"groups": asked.options["groups"], "use_correction": False}
        )
    elif kind.startswith("HC"):
        asked = replace(asked, kind="HC0")
    residual = joint.residual(two_stage(joint, design.rows).solution)
    found = joint.auxiliary(design, asked, joint.instruments, residual)
    factor = found.covariance.factor_of(np.eye(joint.excluded.stop))
    meat = factor @ factor.T
    values = np.linalg.eigvalsh(np.nan_to_num(meat[joint.excluded, joint.excluded]))
    if not values[0] > 1e-12 * values[-1]:
        raise FitError(
            f"The {joint.n_instruments} instruments' moments have a singular covariance: there are "
            "too few clusters, or the fit is exact. Use fewer instruments."
        )
    return meat


def optimal_instruments(joint: Joint, design: Design, asked: Specification) -> Array | None:
    """Combinations of the instruments that span Z·S⁻¹·ZᵀX; None if there is no choice to make.

    Only the excluded instruments' part of S is inverted, so dummies may outnumber the clusters.
    """
    kept = joint.unaliased(two_stage(joint, design.rows).aliased)
    if len(kept) == joint.n_instruments:
        return None
    meat = moment_covariance(joint, design, asked)
    excluded = joint.excluded
    first = joint.n_exogenous
    combined = np.zeros((len(joint.table), first + len(kept)))
    combined[:first, :first] = np.eye(first)
    targets = np.hstack([-meat[excluded, :first], joint.table[excluded, kept]])
    combined[excluded] = np.linalg.solve(meat[excluded, excluded], targets)
    return joint.as_columns(combined / np.linalg.norm(combined, axis=0))
