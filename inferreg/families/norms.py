"""Losses for robust regression. Each is u²/2 near zero, for a residual u in units of the scale."""

from dataclasses import fields
from typing import Any, ClassVar

import numpy as np

from inferreg.absent import explaining
from inferreg.errors import InferregError
from inferreg.records import Array, frozen, record

__all__ = [
    "AndrewWave",
    "Hampel",
    "HuberT",
    "LeastSquares",
    "RamsayE",
    "RobustNorm",
    "TukeyBiweight",
]

__getattr__ = explaining(__name__)


@frozen
class RobustNorm:
    """A loss ρ, with its slope ψ, its curvature ψ′ and the weights ψ(u)/u."""

    redescending: ClassVar[bool] = False
    """Whether ψ returns to zero, so that the loss is bounded and may have several minima."""

    def __post_init__(self) -> None:
        for name, value in self._constants().items():
            if not (isinstance(value, int | float | np.number) and 0 < value < np.inf):
                raise InferregError(
                    f"{type(self).__name__}'s {name} must be a positive number, not {value!r}."
                )

    def _constants(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def rho(self, z: Any) -> Array:
        """The loss."""
        raise NotImplementedError

    def weights(self, z: Any) -> Array:
        """ψ(z)/z, which is 1 at zero."""
        raise NotImplementedError

    def psi_deriv(self, z: Any) -> Array:
        """The loss's curvature."""
        raise NotImplementedError

    def psi(self, z: Any) -> Array:
        """The loss's slope."""
        return self.weights(z) * z

    def __call__(self, z: Any) -> Array:
        return self.rho(z)

    def __repr__(self) -> str:
        constants = ", ".join(f"{name}={value:g}" for name, value in self._constants().items())
        return f"{type(self).__name__}({constants})"


@record("least-squares-norm")
class LeastSquares(RobustNorm):
    """z²/2 everywhere, which is not robust."""

    def rho(self, z: Any) -> Array:
        return np.square(z) / 2

    def weights(self, z: Any) -> Array:
        return np.ones(np.shape(z))

    psi_deriv = weights


@record("huber-norm")
class HuberT(RobustNorm):
    """Huber's loss: z²/2 up to |z| = `t`, and linear beyond.

    The default is 95% as efficient as least squares when errors are normal.

    Examples
    --------
    >>> HuberT(t=2).weights([1.0, 4.0])
    array([1. , 0.5])
    """

    t: float = 1.345

    def rho(self, z: Any) -> Array:
        slope = self.psi(z)
        return slope * (z - slope / 2)

    def psi(self, z: Any) -> Array:
        return np.clip(z, -self.t, self.t)

    def weights(self, z: Any) -> Array:
        return self.t / np.maximum(np.abs(z), self.t)

    def psi_deriv(self, z: Any) -> Array:
        return (np.abs(z) <= self.t).astype(float)


@record("biweight-norm")
class TukeyBiweight(RobustNorm):
    """Tukey's biweight: (c²/6)·(1 − (1 − z²/c²)³) up to |z| = `c`, and constant beyond.

    The default is 95% as efficient as least squares when errors are normal.

    Examples
    --------
    >>> TukeyBiweight(c=2).weights([1.0, 4.0])
    array([0.5625, 0.    ])
    """

    redescending: ClassVar[bool] = True
    c: float = 4.685

    def _share(self, z: Any) -> Array:
        return np.square(np.clip(z, -self.c, self.c) / self.c)

    def rho(self, z: Any) -> Array:
        share = self._share(z)
        return self.c**2 / 6 * share * (3 + share * (share - 3))

    def weights(self, z: Any) -> Array:
        return np.square(1 - self._share(z))

    def psi_deriv(self, z: Any) -> Array:
        share = self._share(z)
        return (1 - share) * (1 - 5 * share)


@record("hampel-norm")
class Hampel(RobustNorm):
    """Hampel's loss: ψ rises up to |z| = `a`, is level up to `b`, and falls to zero at `c`.

    Examples
    --------
    >>> Hampel().psi([1.0, 3.0, 6.0, 9.0])
    array([1., 2., 1., 0.])
    """

    redescending: ClassVar[bool] = True
    a: float = 2.0
    b: float = 4.0
    c: float = 8.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.a <= self.b < self.c:
            raise InferregError(f"Hampel's constants must satisfy a ≤ b < c, unlike {self}.")

    def rho(self, z: Any) -> Array:
        size = np.minimum(np.abs(z), self.c)
        slope, beyond = np.minimum(size, self.a), np.maximum(size - self.b, 0)
        return slope * (size - slope / 2) - self.a * beyond**2 / (2 * (self.c - self.b))

    def weights(self, z: Any) -> Array:
        size = np.abs(z)
        return (
            self.a / np.maximum(size, self.a) * np.clip((self.c - size) / (self.c - self.b), 0, 1)
        )

    def psi_deriv(self, z: Any) -> Array:
        size = np.abs(z)
        return (size <= self.a) - self.a / (self.c - self.b) * ((size > self.b) & (size <= self.c))


@record("wave-norm")
class AndrewWave(RobustNorm):
    """Andrews' loss: ψ is a·sin(z/a) up to |z| = π·`a`, and zero beyond."""

    redescending: ClassVar[bool] = True
    a: float = 1.339

    def rho(self, z: Any) -> Array:
        return 2 * np.square(self.a * np.sin(np.minimum(np.abs(z) / self.a, np.pi) / 2))

    def weights(self, z: Any) -> Array:
        turns = np.abs(z) / (self.a * np.pi)
        return np.sinc(np.minimum(turns, 1)) * (turns < 1)

    def psi_deriv(self, z: Any) -> Array:
        angle = np.abs(z) / self.a
        return np.cos(np.minimum(angle, np.pi)) * (angle <= np.pi)


@record("ramsay-norm")
class RamsayE(RobustNorm):
    """Ramsay's loss, whose weights are exp(−`a`·|z|)."""

    redescending: ClassVar[bool] = True
    a: float = 0.3

    def rho(self, z: Any) -> Array:
        from scipy.special import gammainc

        return gammainc(2, self.a * np.abs(z)) / self.a**2

    def weights(self, z: Any) -> Array:
        return np.exp(-self.a * np.abs(z))

    def psi_deriv(self, z: Any) -> Array:
        return self.weights(z) * (1 - self.a * np.abs(z))
