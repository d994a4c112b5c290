"""Joint normal and t distributions as SciPy objects, in whatever units the coefficients have."""

from typing import Any

import numpy as np
from scipy import stats

from inferreg.core.factorise import upper_factor
from inferreg.errors import FitError
from inferreg.records import Array


def joint_distribution(centre: Array, cov_factor: Array, df: float) -> Any:
    """The frozen distribution with this centre and the scale matrix `cov_factor`·`cov_factor`ᵀ.

    Given that matrix, SciPy takes eigenvalues below 2e-10 of the largest for zero, which is
    wrong for coefficients in different units. So it is given a triangular factor instead.
    """
    triangle = upper_factor(cov_factor.T)
    if len(triangle) < len(centre) or not triangle.diagonal().all():
        raise FitError("These coefficients' covariance is singular. Ask for fewer of them.")
    lower = triangle.T * np.sign(triangle.diagonal())
    if df == np.inf:
        return stats.multivariate_normal(centre, stats.Covariance.from_cholesky(lower))
    return _JointT(centre, lower, df)


class _JointT(type(stats.multivariate_t())):  # type: ignore[misc]
    """SciPy's frozen multivariate t, evaluated through a standardised copy of itself."""

    def __init__(self, centre: Array, lower: Array, df: float) -> None:
        super().__init__(centre, lower @ lower.T, df, allow_singular=True)
        self._lower, self._log_volume = lower, np.log(lower.diagonal()).sum()
        self._standard = stats.multivariate_t(np.zeros(len(centre)), df=df)

    def logpdf(self, x: Any) -> Any:
        deviation = np.asarray(x, dtype=float) - self.loc
        standard = np.linalg.solve(self._lower, deviation.reshape(-1, self.dim).T)
        return self._standard.logpdf(standard.T.reshape(deviation.shape)) - self._log_volume

    def cdf(self, x: Any, *, lower_limit: Any = None, **options: Any) -> Any:
        scale = np.sqrt(self.shape.diagonal())
        upper, lower = (
            v if v is None else (np.asarray(v) - self.loc) / scale for v in (x, lower_limit)
        )
        scaled = stats.multivariate_t(None, self.shape / np.outer(scale, scale), self.df, True)
        return scaled.cdf(upper, lower_limit=lower, **options)

    def rvs(self, size: Any = 1, random_state: Any = None) -> Any:
        draws = np.reshape(self._standard.rvs(size, random_state), (*np.atleast_1d(size), self.dim))
        return np.squeeze(self.loc + draws @ self._lower.T)

    def entropy(self) -> float:
        return self._standard.entropy() + self._log_volume
