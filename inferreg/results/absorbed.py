"""What a result that may absorb effects says of them."""

from typing import TYPE_CHECKING, cast

import pandas as pd

from inferreg.errors import NotApplicable

if TYPE_CHECKING:
    from inferreg.core.absorption.effects import Absorption
    from inferreg.results.inferential import InferentialResults as _Results
else:
    _Results = object


class AbsorbedEffects(_Results):
    """The effects after the bar of a formula. Without any, its members do not apply."""

    @property
    def _effects(self) -> "Absorption":
        if not self.schema.absorbed:
            raise NotApplicable(
                "The model absorbs no effects. Name them after a bar: 'y ~ x | firm'."
            )
        return cast("Absorption", self.fit.projection.owner)

    @property
    def df_absorbed(self) -> int:
        """The degrees of freedom that absorbed effects use: their levels, less the redundant ones."""
        return self._effects.rank

    @property
    def n_singletons(self) -> int:
        """The number of rows that absorbed effects fit exactly, as each is alone in a level."""
        return self._effects.n_singletons

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        """For each absorbed term, the effect of each level.

        A row's effects and its columns times `params` add up to its linear predictor. The first term
        holds the overall level. In each later term the first level is zero, in every set of levels
        that rows connect; effects in different sets cannot be compared.
        """
        return self._effects.by_term(self.schema, self.fit.theta)
