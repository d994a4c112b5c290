"""Separation where each row's margins are any linear functions of θ. See `core.separation`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from inferreg.core.projection import UNPROJECTED
from inferreg.core.separation import STRICT, VIOLATED, Binding, Violations, deepest
from inferreg.data.block import Block
from inferreg.errors import FitError, listing
from inferreg.formula.coding import Coding
from inferreg.models.multi_index.objective import MultiIndex
from inferreg.records import Array

_MOST_PRUNED = 32


@dataclass(eq=False)
class Cone:
    """The directions that leave no margin negative, found from the margins seen to bind.

    Attributes
    ----------
    directions
        Columns that span the moves of θ, along which a typical margin changes by about 1.
    goal
        The gradient in θ of a sum of all the margins under positive weights.
    """

    directions: Array
    goal: Array
    violations: Violations

    def __post_init__(self) -> None:
        self._binding = Binding(len(self.directions))

    def refuse(self, terms: Mapping[str, Array], remedy: str) -> None:
        """Raise an error if a margin can grow without end. `terms` gives their places in θ."""
        if (found := self._direction(np.zeros(0, dtype=np.intp))) is None:
            return
        sizes = np.abs(found) / np.maximum(np.linalg.norm(self.directions, axis=1), 1e-300)
        needed = [name for name, at in terms.items() if sizes[at].max(initial=0) > STRICT]
        for name in sorted(needed, key=lambda name: sizes[terms[name]].max())[:_MOST_PRUNED]:
            held = [at for other, at in terms.items() if other == name or other not in needed]
            if self._direction(np.concatenate(held)) is not None:
                needed.remove(name)
        raise FitError(
            f"Complete or quasi-complete separation by {listing(needed or ['Intercept'], 10)}: the "
            "fit of some rows improves without end as coefficients grow, so no finite estimate "
            f"exists. {remedy}"
        )

    def _direction(self, held: Array) -> Array | None:
        """A change in θ, zero where it is `held`, that raises the goal and lowers no margin."""
        from scipy.linalg import null_space

        fixed = self.directions[held]
        fixed = fixed[fixed.any(axis=1)]
        fixed = fixed / np.linalg.norm(fixed, axis=1, keepdims=True)
        span = self.directions @ null_space(fixed) if len(fixed) else self.directions
        return self._binding.best(self.goal, span, self.violations, "Use fewer terms.")


def worst(margins: Array, size: int) -> tuple[Array, Array]:
    """The most negative distinct margins and their positions, enough for `size` parameters."""
    at = np.flatnonzero(margins < VIOLATED)
    return deepest(4 * size + 20, (margins[at], at))


def term_columns(coding: Coding) -> dict[str, Array]:
    """The columns of each term but the constant."""
    return {
        term.name: np.arange(term.start, term.stop)
        for term in coding.terms
        if coding.constant is None or not coding.constant[term.start : term.stop].any()
    }


def refuse_separation(model: MultiIndex) -> None:
    """Raise an error if the density's margins show that there is no finite maximum."""
    rows, size = model.rows, len(model.directions)

    def violations(change: Array) -> tuple[Array, Array]:
        return rows.reduce(partial(_violations, model, change), partial(deepest, 4 * size + 20))

    terms = {
        each.prefixed(name): at
        for name, columns in term_columns(rows.coding).items()
        for each in model.predictors
        if len(at := each.positions(columns))
    }
    goal = rows.reduce(partial(_goal, model)) / rows.n**0.5
    Cone(model.directions, goal, violations).refuse(terms, model.density.remedy)


def _goal(model: MultiIndex, block: Block) -> Array:
    total = sum(model.density.margins(block.y), np.zeros((len(model.blocks), block.n)))
    return np.concatenate(
        [own @ b.matrix(block) for b, own in zip(model.blocks, total, strict=True)]
    )


def _violations(model: MultiIndex, change: Array, block: Block) -> tuple[Array, Array]:
    block, found = block.with_(offset=None), [(np.zeros(0), np.zeros((0, len(change))))]
    moves = np.array([each.predictor(UNPROJECTED, block, change) for each in model.blocks])
    for weights in model.density.margins(block.y):
        depths, at = worst((weights * moves).sum(axis=0), len(change))
        if len(at):
            part, pairs = block.take(at), zip(model.blocks, weights[:, at, None], strict=True)
            found.append((depths, np.hstack([each.matrix(part) * own for each, own in pairs])))
    return deepest(4 * len(change) + 20, *found)
