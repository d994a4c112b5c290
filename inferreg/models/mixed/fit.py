"""What linear and generalised mixed fits share."""

from dataclasses import field
from typing import NamedTuple

import numpy as np

from inferreg.core.fit import Fit
from inferreg.core.scores import Scores
from inferreg.data.block import Block
from inferreg.errors import NotApplicable, listing
from inferreg.models.mixed.effects import RandomEffects
from inferreg.models.mixed.factors import terms_of
from inferreg.models.mixed.optimise import Criterion, Position, Space
from inferreg.records import UNSAVED, Array, frozen

DEPENDENT = (
    "This takes the rows to be independent, and so does not suit a mixed model. To check the fit, "
    "plot resid against fittedvalues, and see plots.random_effects."
)

UNIDENTIFIED = (
    "The data cannot tell some variance components apart, so those shown are one of many that fit "
    "equally well. Check for two groupings that are the same, a grouping that is also a fixed "
    "effect, or a slope that does not vary within its groups. With an effect for each visit, it is "
    "the residual variance that cannot be told apart, which leaves the coefficients' tests right."
)


class DevianceSurface(NamedTuple):
    """The deviance as a function of all the parameters that intervals must allow for."""

    criterion: Criterion
    space: Space
    best: Position


@frozen
class MixedFit(Fit):
    """Fixed effects, with random ones as the projection.

    Attributes
    ----------
    llf
        The log-likelihood, which is the restricted one if `reml`.
    slopes, df_dispersion
        Those of a `Satterthwaite` covariance.
    identified
        Whether the likelihood has a single maximum in the variance components.
    design_root
        The `root` of least squares on the same columns, which defines the hypotheses about terms.
    """

    llf: float
    reml: bool
    slopes: Array
    df_dispersion: float
    identified: bool
    design_root: Array
    surface: DevianceSurface | None = field(default=None, metadata=UNSAVED, kw_only=True)

    @property
    def effects(self) -> RandomEffects:
        """The random effects, which any other projection here wraps."""
        effects = self.projection.owner
        assert isinstance(effects, RandomEffects)
        return effects

    @property
    def reference(self) -> str:
        """Where the degrees of freedom come from, in a sentence."""
        return "Degrees of freedom are Satterthwaite's."

    @property
    def scale_name(self) -> str:
        """What the family's own variance parameter is called; empty if it has none."""
        return "Residual"

    @property
    def residual_variance(self) -> float:
        """That of a row about its linear predictor, in units of the dispersion."""
        return 1.0

    @property
    def n_parameters(self) -> float:
        widths = [span.stop - span.start for _, span in terms_of(self.effects.factors)]
        return self.rank + sum(q * (q + 1) // 2 for q in widths) + bool(self.scale_name)

    def scores(self, block: Block) -> Scores:
        raise NotApplicable(DEPENDENT)

    def variances(self, at: Position | None = None) -> tuple[Array, float]:
        """The covariance of the user's effects, and the family's own variance parameter.

        They are the estimates, or else the values `at` a position on the `surface`.
        """
        scale = self.dispersion
        if at is not None and self.surface:
            scale *= float(np.exp(at.free[0] - self.surface.best.free[0]))
        root = self.effects.to_user @ (self.effects.root if at is None else at.root)
        return scale * root @ root.T, scale

    @property
    def notes(self) -> list[str]:
        if not self.identified:
            return [UNIDENTIFIED]
        effects, notes = self.effects, []
        names = [name for each in effects.factors for name in each.names]
        for (factor, span), rank in zip(terms_of(effects.factors), effects.ranks, strict=True):
            own, width = f"{listing(names[span])} in {factor.name}", span.stop - span.start
            if not rank:
                notes.append(
                    f"The variance of {own} is zero: groups differ no more than by chance."
                )
            elif rank < width:
                notes.append(
                    f"The effects {own} have a correlation of ±1."
                    if width == 2
                    else f"The covariance of {own} is singular, with rank {rank}."
                )
        return notes + ["That is the best fit, on the edge of what is possible."] * bool(notes)
