"""The results of robust regression."""

from functools import partial
from typing import Any

from inferreg.core.least_squares import least_squares
from inferreg.covariance.base import Covariance
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import FitError, count
from inferreg.models.robust.covariance import robust_covariance
from inferreg.models.robust.solver import RobustFit, robust_fit
from inferreg.records import Array, record
from inferreg.report import integer, significant
from inferreg.results.base import Facts
from inferreg.results.inferential import InferentialResults


@record("robust-results")
class RLMResults(InferentialResults):
    """A linear model fitted by M- or MM-estimation."""

    fit: RobustFit

    @property
    def k_constant(self) -> int:
        """1 if the columns span a constant, even without an intercept, and otherwise 0."""
        return int(self.fit.constant is not None)

    @property
    def scale(self) -> float:
        """The robust estimate of the errors' standard deviation: σ, and not σ²."""
        return self.fit.scale

    @property
    def converged(self) -> bool:
        """Whether the fit met its tolerance."""
        return self.fit.converged

    @property
    def sresid(self) -> Any:
        """The residuals in units of their scale."""
        return self._per_row(self.fit.standardised)

    @property
    def weights(self) -> Any:
        """Each row's robustness weight ψ(u)/u: 1 for a row that fits, and near 0 for an outlier."""
        return self._per_row(partial(_weights, self.fit))

    def _covariance(self, cov_type: str, cov_kwds: dict[str, Any], use_t: Any) -> Covariance:
        return robust_covariance(self.fit, self.design, cov_type, cov_kwds, use_t)

    def _refit(self, rows: Rows) -> RobustFit:
        fit = robust_fit(rows.collect("rlm"), least_squares(rows), self.fit.method)
        if not fit.converged:
            raise FitError(doubts(fit)[0])
        return fit

    @property
    def _loss_name(self) -> str:
        return f"{self.fit.method.norm} loss"

    def _loss(self, block: Block) -> Array:
        """2s²ρ(r/s), which is the squared error where that is small."""
        standard = self.fit.standardised(block.with_(weights=None, counts=None))
        return 2 * self.scale**2 * self.fit.method.norm.rho(standard)

    def _statistics(self) -> dict[str, Any]:
        return super()._statistics() | {"scale": self.scale, "converged": self.converged}

    def _facts(self) -> tuple[Facts, Facts]:
        method = self.fit.method
        return super()._facts()[0], [
            ("Method", method.name),
            ("Norm", repr(method.norm)),
            ("Scale Est.", method.scale_est),
            ("Scale", significant(self.scale)),
            ("No. Iterations", integer(self.fit.iterations)),
        ]

    def _notes(self) -> list[str]:
        return [*super()._notes(), *doubts(self.fit)]


def doubts(fit: RobustFit) -> list[str]:
    """A sentence for each reason not to trust the fit."""
    notes = []
    if not fit.converged:
        notes.append(
            "The fit did not converge, so its numbers are not final. Raise maxiter, or tol."
        )
    if fit.disputed:
        notes.append(
            f"The fit rejects {count(fit.disputed, 'row')} with wild predictors, although a very "
            "different plane through them has a smaller loss. Check those predictors: if they are "
            "right, the model is not linear over their range."
        )
    return notes


def _weights(fit: RobustFit, block: Block) -> Array:
    return fit.method.norm.weights(fit.standardised(block))
