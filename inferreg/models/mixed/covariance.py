"""The covariances of a mixed model's fixed effects."""

from dataclasses import field
from typing import Any

import numpy as np

from inferreg.covariance.base import Covariance
from inferreg.covariance.specification import Estimator, Offer, Specification
from inferreg.data.design import Design
from inferreg.errors import InferregError
from inferreg.models.mixed.fit import MixedFit
from inferreg.records import Array, record


@record("mixed-covariance")
class Satterthwaite(Covariance):
    """A covariance that is itself estimated, so that each combination has its own df.

    Attributes
    ----------
    slopes
        In the basis of the fit's root, its relative change for one standard error of each of some
        independent parameters. `df` is that of the dispersion, which scales all of it.
    """

    slopes: Array = field(kw_only=True)

    def _consistent(self) -> bool:
        shape = self.slopes.shape
        return len(shape) == 3 and shape[1] == shape[2] and np.isfinite(self.slopes).all().item()

    def dof(self, loadings: Array) -> Array:
        """2v²/Var(v) for the variance v of each combination."""
        lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
        units, spread = loadings / np.where(lengths > 0, lengths, 1), np.zeros(len(loadings))
        for slope in self.slopes:
            spread += np.vecdot(units @ slope, units) ** 2
        return 2 / (spread + 2 / self.df)

    def joint_test(self, loadings: Array) -> tuple[float, float]:
        """Fai and Cornelius's df, from independent contrasts that separate the strata of error.

        They are the same however the hypothesis is written.
        """
        slopes = loadings @ self.slopes @ loadings.T
        dfs = self.dof(np.linalg.eigh((slopes @ slopes).sum(axis=0))[1].T @ loadings)
        if dfs.min() <= 2:
            return 1.0, float(dfs.min())
        return 1.0, float(2 + 1 / np.mean(1 / (dfs - 2)))


def with_own_df(fit: MixedFit) -> Satterthwaite:
    """The model's own covariance, with degrees of freedom."""
    factor, notes = fit.dispersion**0.5, (fit.reference,)
    return Satterthwaite("nonrobust", factor, fit.df_dispersion, notes=notes, slopes=fit.slopes)


def _model_based(fit: Any, design: Design, spec: Specification) -> Covariance:
    return with_own_df(fit) if spec.use_t else Covariance("nonrobust", fit.dispersion**0.5, np.inf)


class _ModelBased(Offer):
    def settle(self, asked: Specification) -> Specification:
        if asked.options or str(asked.kind or "nonrobust").lower() != "nonrobust":
            raise InferregError(
                "A mixed model has one covariance, in which its random effects allow for the "
                "clusters. Add a term such as (x | g); or, for sandwich standard errors, use ols "
                "or glm with cluster=."
            )
        return super().settle(asked)


OFFER = _ModelBased({"nonrobust": Estimator(_model_based)}, use_t=True)
