"""The results of least squares with autoregressive errors."""

from dataclasses import field
from typing import NamedTuple

import numpy as np

from inferreg.arguments import Labelled
from inferreg.errors import NotApplicable
from inferreg.models.linear.results import LinearResults
from inferreg.records import UNSAVED, Array, record


class Iteration(NamedTuple):
    """The coefficients and the ρ of each fit in turn, and whether they settled."""

    params: list[Array]
    rho: list[Array]
    converged: bool


@record("autoregressive-least-squares")
class GLSARResults(LinearResults):
    """Least squares with autoregressive errors.

    The residuals, the predictions and the model's data are on all complete rows. `nobs`, `wresid`
    and the diagnostics leave out those that are only lags.
    """

    _iteration: Iteration | None = field(default=None, kw_only=True, metadata=UNSAVED)

    def _iterated(self, name: str) -> Iteration:
        if self._iteration is None:
            raise NotApplicable(f"{name} comes from iterative_fit, and is not saved.")
        return self._iteration

    @property
    def history(self) -> dict[str, list[Labelled]]:
        """The "params" of each fit that `iterative_fit` made, and the "rho" that it used."""
        params, rho, _ = self._iterated("history")
        return {"params": [*map(self._by_name, params)], "rho": [*map(np.copy, rho)]}

    @property
    def iter(self) -> int:
        """How many fits `iterative_fit` made."""
        return len(self._iterated("iter").params)

    @property
    def converged(self) -> bool:
        """Whether `iterative_fit` saw the coefficients settle before it reached `maxiter`."""
        return self._iterated("converged").converged
