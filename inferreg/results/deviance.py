"""What every fit that minimises a deviance has, with or without a penalty."""

import math
from typing import TYPE_CHECKING, Any

from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance
from inferreg.covariance.choose import choose_covariance
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.records import Array, record
from inferreg.results.inferential import InferentialResults

if TYPE_CHECKING:
    from inferreg.models.categorical.solver import MultinomialFit
    from inferreg.models.glm.solver import GLMFit


def likelihood_covariance(
    fit: Fit, design: Design, cov_type: str | None, cov_kwds: Any, cluster: Any, use_t: bool | None
) -> Covariance:
    """`choose_covariance`, with normal tails by default unless the rows are clustered."""
    if use_t is None:
        use_t = cluster is not None or "groups" in (cov_kwds or {})
    return choose_covariance(fit, design, cov_type, cov_kwds, cluster, use_t)


@record("deviance-results")
class DevianceResults(InferentialResults):
    """A model with a deviance. Its null model keeps any offset, and the intercept if there is one."""

    fit: "GLMFit | MultinomialFit"

    @property
    def converged(self) -> bool:
        """True: a fit that does not converge raises `FitError`."""
        return True

    @property
    def mle_retvals(self) -> dict[str, Any]:
        """`converged`, and the number of `iterations` on all the rows."""
        return {"converged": self.converged, "iterations": self.fit.iterations}

    @property
    def k_constant(self) -> int:
        """1 if the columns span a constant, even without an intercept, and otherwise 0."""
        return int(self.fit.constant is not None)

    @property
    def mu(self) -> Any:
        """The fitted means. As in statsmodels, they carry no labels."""
        means = self.predict()
        return means.to_numpy() if hasattr(means, "to_numpy") else means

    @property
    def resid(self) -> Any:
        """The response less its fitted mean, for each row used."""
        return self._per_row(self.fit.residuals)

    @property
    def resid_response(self) -> Any:
        """The same as `resid`."""
        return self.resid

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood lost against a perfect fit, at a dispersion of 1."""
        return self.fit.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of the null model."""
        raise NotImplementedError

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        raise NotImplementedError

    @property
    def _parameters(self) -> float:
        return self.nobs - self.df_resid

    @property
    def aic(self) -> float:
        """2p − 2 log L. As in statsmodels, and unlike R, a dispersion is not counted in p."""
        return 2 * self._parameters - 2 * self.llf

    @property
    def bic(self) -> float:
        """p log n − 2 log L."""
        return math.log(self.nobs) * self._parameters - 2 * self.llf

    def _loss(self, block: Block) -> Array:
        return self.fit.loss(block)
