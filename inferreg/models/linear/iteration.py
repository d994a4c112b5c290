"""The steps by which an autoregression of the errors was estimated."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from inferreg.arguments import Labelled
from inferreg.errors import NotApplicable
from inferreg.records import Array


class Iteration(NamedTuple):
    """The coefficients and the ρ of each fit in turn, and whether they settled."""

    params: list[Array]
    rho: list[Array]
    converged: bool


class Iterated:
    """What a result of `GLSAR.iterative_fit` tells of its steps."""

    _iteration: Iteration | None
    _by_name: Callable[..., Any]

    def _iterated(self, name: str) -> Iteration:
        if self._iteration is None:
            raise NotApplicable(f"{name} comes from GLSAR's iterative_fit, and is not saved.")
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
