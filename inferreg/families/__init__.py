"""Links, GLM families and robust norms."""

from inferreg.absent import explaining
from inferreg.families import links, norms
from inferreg.families.glm import (
    Binomial,
    Family,
    Gamma,
    Gaussian,
    InverseGaussian,
    NegativeBinomial,
    Poisson,
)
from inferreg.families.tweedie import Tweedie

__all__ = [
    "Binomial",
    "Family",
    "Gamma",
    "Gaussian",
    "InverseGaussian",
    "NegativeBinomial",
    "Poisson",
    "Tweedie",
    "links",
    "norms",
]

__getattr__ = explaining(__name__)
