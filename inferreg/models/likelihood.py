"""A model's log-likelihood and its derivatives, at coefficients of the user's choosing."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from inferreg.core.fit import Fit
from inferreg.errors import InferregError, NotApplicable
from inferreg.models.unfitted import Unfitted
from inferreg.records import Array


class Expansion(NamedTuple):
    """A log-likelihood, with its gradient and Hessian along the columns of `directions`."""

    value: float
    score: Array
    hessian: Array
    directions: Array


def along(fit: Fit, directions: Array, moves: Array) -> Array:
    """The combinations of some directions that change the fit as each of these moves of θ does."""
    return replace(fit, root=directions).in_basis(moves - fit.null @ moves[fit.aliased])


def _unit_moves(fit: Fit) -> Array:
    """What θ moves by as each of the user's coefficients grows by 1."""
    return fit.coordinates.to_solver(np.eye(len(fit.theta)))


class WithLikelihood(Unfitted):
    """For a model whose default fit is a `LikelihoodFit`, or that writes its own `_expansion`."""

    def _moved(self, params: ArrayLike, scale: float | None) -> Any:
        """The default fit with other coefficients, and any other dispersion."""
        result = self._default
        _ = result.llf  # It refuses where there is no likelihood.
        if scale not in (None, 1) and result.fit.response.discrete:
            raise InferregError("This model's likelihood has no dispersion. Leave out scale.")
        return result._at(params, scale).fit

    def _expansion(self, params: ArrayLike, scale: float | None, observed: bool) -> Expansion:
        fit = self._moved(params, scale)
        if not (observed or fit.single_index):
            raise NotApplicable("Only a GLM has the expected information. Leave out observed.")
        objective = fit.unrestricted.objective(self._default.design)
        value, score, information, *_ = objective.at(fit.theta, not observed)
        size = objective.directions.shape[1]
        if not value < math.inf:
            score, information = np.full(size, np.nan), np.full((size, size), np.nan)
            return Expansion(-math.inf, score, information, objective.directions)
        value = replace(fit, deviance=value).log_likelihood(self._default.design)
        slopes = score / fit.dispersion, -information / fit.dispersion
        return Expansion(value, *slopes, objective.directions)

    def _derivatives(self, params: ArrayLike, scale: float | None, observed: bool) -> list[Array]:
        found, fit = self._expansion(params, scale, observed), self._default.fit
        moves = along(fit, found.directions, _unit_moves(fit))
        return [found.score @ moves, moves.T @ found.hessian @ moves]

    def loglike(self, params: ArrayLike, scale: float | None = None) -> float:
        """The log-likelihood at any coefficients; −∞ where they are out of range.

        Parameters
        ----------
        params
            Coefficients, shaped as a result's `params` are.
        scale
            The dispersion, if the model has one. By default it is estimated at `params`.

        Returns
        -------
        The value, which at the estimate is the result's `llf`.

        Examples
        --------
        >>> import inferreg as ir
        >>> model = ir.logit("y ~ 1", {"y": [0, 1, 1, 1]})
        >>> print(f"{model.loglike([0]):.3f}", model.score([0]), model.hessian([0]))
        -2.773 [1.] [[-1.]]
        """
        return float(self._expansion(params, scale, True).value)

    def score(self, params: ArrayLike, scale: float | None = None) -> Array:
        """The gradient of the log-likelihood.

        Parameters
        ----------
        params, scale
            As for `loglike`.

        Returns
        -------
        A slope for each coefficient, in the order of `cov_params`.
        """
        return self._derivatives(params, scale, True)[0]

    def hessian(
        self, params: ArrayLike, scale: float | None = None, observed: bool = True
    ) -> Array:
        """The second derivatives of the log-likelihood.

        Parameters
        ----------
        params, scale
            As for `loglike`.
        observed
            In a GLM, False for their expected values.

        Returns
        -------
        The matrix, in the order of `cov_params`.
        """
        return self._derivatives(params, scale, observed)[1]


class WithRowLikelihoods(WithLikelihood):
    """For a model whose log-likelihood is a sum over rows."""

    def loglikeobs(self, params: ArrayLike, scale: float | None = None) -> Array:
        """Each row's term in `loglike`.

        Parameters
        ----------
        params, scale
            As for `loglike`.

        Returns
        -------
        A value for each row used, which includes its weight.
        """
        return self.design.rows.per_row(self._moved(params, scale).log_densities)

    def score_obs(self, params: ArrayLike, scale: float | None = None) -> Array:
        """Each row's term in `score`.

        Parameters
        ----------
        params, scale
            As for `loglike`.

        Returns
        -------
        A row for each row used, which includes its weight.
        """
        return self.design.rows.per_row(partial(_row_scores, self._moved(params, scale)))


def _row_scores(fit: Fit, block: Any) -> Array:
    return fit.scores(block).along(_unit_moves(fit) / fit.dispersion)
