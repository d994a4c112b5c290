"""What a count model predicts apart from its mean, as response maps."""

import numpy as np

from inferreg.core.response_map import OnLogOdds
from inferreg.models.counts.densities import Count
from inferreg.records import Array, frozen


@frozen
class Chances(OnLogOdds):
    """The probability of each of some `counts`; or of one, if that is not an array."""

    density: Count
    counts: Array | int

    def _logs(self, eta: Array) -> tuple[Array, Array]:
        """The n × J log probabilities, and their n × J × K slopes."""
        with np.errstate(all="ignore"):
            found = [
                self.density.of_rows(np.full(len(eta), float(each)), eta)[:2]
                for each in np.atleast_1d(self.counts)
            ]
        logs, slopes = map(np.array, zip(*found, strict=True))
        return logs.T, slopes.transpose(2, 0, 1)

    def mean(self, eta: Array) -> Array:
        chances = np.exp(self._logs(eta)[0])
        return chances if np.ndim(self.counts) else chances[:, 0]

    def jacobian(self, eta: Array) -> Array:
        logs, slopes = self._logs(eta)
        return np.exp(logs)[..., None] * slopes

    def on_link(self, eta: Array) -> tuple[Array, Array]:
        logs, slopes = self._logs(eta)
        rest = np.maximum(-np.expm1(logs), 1e-300)
        return logs - np.log(rest), slopes / rest[..., None]
