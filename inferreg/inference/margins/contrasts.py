"""Comparisons of adjusted means."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from inferreg.core.response_map import IDENTITY, OnLogScale
from inferreg.errors import FitError, InferregError, check_choice, count, warn
from inferreg.inference.estimates import Estimates
from inferreg.inference.hypotheses.multiplicity import ADJUSTMENTS, Family, adjustment
from inferreg.inference.margins.labelled import LabelledEstimates, equations, shown
from inferreg.inference.margins.linearised import Linearised, refusal, unknown_note
from inferreg.limits import require_memory
from inferreg.records import Array

if TYPE_CHECKING:
    from inferreg.inference.margins.means import Means

Kind: TypeAlias = str | ArrayLike | Mapping[str, ArrayLike]

_DEFAULTS = {"pairwise": "tukey", "reference": "dunnett", "consecutive": "mvt"}
_CHUNK_NUMBERS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Contrasts(LabelledEstimates):
    """Differences or ratios of adjusted means, with tests that allow for their number.

    Attributes
    ----------
    families
        The sets of contrasts that are adjusted together, in order.
    """

    families: Sequence[Family]

    @property
    def tvalue(self) -> Array:
        """The t or z statistics; for ratios, those of their logs."""
        self._check()
        return self.linked.tvalue

    statistic = tvalue

    @property
    def pvalues(self) -> Array:
        """The adjusted two-sided p-values, always as a vector."""
        self._check()
        return self._pvalues

    @property
    def pvalue(self) -> Array | float:
        """The same; a number if there is one contrast."""
        return self.pvalues.squeeze()[()]

    @cached_property
    def _pvalues(self) -> Array:
        return np.concatenate([family.pvalues() for family in self.families])

    def _tests(self) -> tuple[Array, Array]:
        return self.linked.tvalue, self._pvalues

    def _critical(self, alpha: float) -> Array:
        return np.concatenate([family.critical(alpha) for family in self.families])

    def _table_columns(self, alpha: float) -> Iterator[Any]:
        notes = _adjustment(self.families[0].method, len(self.families[0].tvalue))
        return (replace(column, notes=notes) for column in super()._table_columns(alpha))


def _adjustment(method: str, size: int) -> tuple[str, ...]:
    """What is to be said of the adjustment of so many contrasts."""
    return (ADJUSTMENTS[method].format(count(size, "contrast")),) * (method != "none" and size > 1)


def level_pairs(kind: str, size: int, reference: int = 0) -> tuple[Array, Array, Any]:
    """The earlier and the later mean of each pair, and the weights that take one from the other."""
    if kind == "pairwise":
        require_memory(40 * size**2, "Every pair of levels", "Compare with a reference level.")
        earlier, later = np.triu_indices(size, 1)
    elif kind == "reference":
        earlier, later = np.full(size - 1, reference), np.delete(np.arange(size), reference)
    else:
        earlier, later = np.arange(size - 1), np.arange(1, size)
    each = sparse.eye_array(size, format="csr")
    return earlier, later, each[later] - each[earlier]


def compare(means: Linearised, weights: Any) -> tuple[tuple[Array, Array, Array | float], bool]:
    """The `numbers` of the weighted sums, a few at a time; and whether any is `refused`."""
    step = _CHUNK_NUMBERS // (means.loadings.shape[1] + means.moved.shape[1] + 1) + 1
    parts = (means.combined(weights[i : i + step]) for i in range(0, weights.shape[0], step))
    effect, sd, df, refused = zip(*((*p.numbers(), p.refused.any()) for p in parts), strict=True)
    dfs = np.concatenate(df) if np.ndim(df[0]) else df[0]
    return (np.concatenate(effect), np.concatenate(sd), dfs), any(refused)


def contrasts(means: "Means", kind: Kind, measure: str, adjust: str | None) -> Contrasts:
    """See `Means.contrast`."""
    check_choice("measure", measure, ("difference", "ratio", "odds ratio"))
    split = means.labels.shape[1] - means.compared
    strata, cells = means.labels.iloc[:, :split], means.labels.iloc[:, split:]
    strata = strata.drop_duplicates() if split else strata[:1]
    if (size := len(cells) // len(strata)) < 2:
        raise InferregError("There is only one mean to compare. Give a variable several values.")
    if isinstance(kind, str):
        check_choice("kind", kind, _DEFAULTS)
        earlier, later, weights = level_pairs(kind, size, means.reference)
        levels = [", ".join(map(shown, row)) for row in cells[:size].astype(object).to_numpy()]
        levels = [f"({each})" if means.compared > 1 else each for each in levels]
        sign = "-" if measure == "difference" else "/"
        own = [f"{levels[j]} {sign} {levels[i]}" for i, j in zip(earlier, later, strict=True)]
        method = adjustment(adjust or _DEFAULTS[kind])
    else:
        own, weights = _given(kind, size)
        method = adjustment(adjust or "none")
    if method == "tukey" and not (isinstance(kind, str) and kind == "pairwise"):
        raise InferregError("Tukey's adjustment is for all pairs. Use adjust='mvt'.")

    scaled = _on_scale(means, measure)
    every = sparse.kron(sparse.eye_array(len(strata)), weights, format="csr")
    every.eliminate_zeros()
    numbers, refused = compare(scaled, every)
    labels = strata.iloc[np.arange(len(strata)).repeat(len(own))].reset_index(drop=True)
    within = strata.iloc[:, int(means.outcomes is not None) :].astype(object)
    suffixes = [equations(within, row) for row in within.to_numpy()]
    compared = ", ".join(map(str, cells.columns))
    names = [f"{compared}: {each}{where and ', '}{where}" for where in suffixes for each in own]
    labels.insert(split, "contrast", own * len(strata), allow_duplicates=True)
    title = f"Contrasts of {means.response_name} by {compared}"
    tests = Estimates(names, *numbers, title=title)
    if unknown := unknown_note("contrast", tests):
        warn(unknown)

    def family(rows: Array) -> Family:
        df = tests.df_denom[rows] if np.ndim(tests.df_denom) else tests.df_denom  # type: ignore[index]
        return Family(method, tests.tvalue[rows], df, partial(scaled.factor_of, every[rows]))

    notes = [*means.averaging]
    if means.log_base and measure == "ratio":
        notes.append(
            "The response is a log, so ratios are antilogs of differences, as of geometric means."
        )
    if measure != "difference":
        notes.append("Tests and intervals are found on the log scale.")
    elif means.scale != "response":
        notes.append("Differences are on the link's scale.")
    notes += _adjustment(method, len(own))
    coefficients = scaled.coefficients
    return Contrasts(
        labels=labels,
        outcomes=means.outcomes,
        linked=tests.noting(*notes, *coefficients.covariance.notes, unknown),
        link=IDENTITY if measure == "difference" else OnLogScale(),
        heading=measure,
        refusal=refusal(coefficients) if refused else "",
        tabulate=means.tabulate,
        families=[family(rows) for rows in np.arange(len(names)).reshape(len(strata), -1)],
    )


def _given(kind: Any, size: int) -> tuple[list[str], Any]:
    """The names and the weights of the user's own contrasts."""
    try:
        rows = list(kind.values()) if isinstance(kind, Mapping) else kind
        weights = np.atleast_2d(np.asarray(rows, dtype=float))
    except (TypeError, ValueError):
        weights = np.zeros((0, 0))
    if weights.shape[1:] != (size,) or not (np.isfinite(weights).all() and weights.any(1).all()):
        raise InferregError(f"A contrast needs a weight for each of {size} means, not all zero.")
    names = kind if isinstance(kind, Mapping) else (" ".join(map(shown, w)) for w in weights)
    return list(map(str, names)), sparse.csr_array(weights)


def _on_scale(means: "Means", measure: str) -> Linearised:
    """The means, their logs or their log odds."""
    linked, link = means.linearised, means.link
    mean = link.from_link(linked.values)
    slope = link.from_link_slope(linked.values)
    if measure == "difference":
        return linked.mapped(mean, slope)
    if means.scale != "response":
        raise InferregError(f"The {measure} compares means of the response. Leave out scale=.")
    if means.log_base and measure == "ratio":
        return linked.mapped(mean * np.log(means.log_base), slope * np.log(means.log_base))
    odds = measure == "odds ratio"
    if (means.effect <= 0).any() or (odds and (means.effect >= 1).any()):
        needed = "between 0 and 1" if odds else "above 0"
        raise FitError(f"The {measure} needs means {needed}. Use measure='difference'.")
    with np.errstate(all="ignore"):
        if odds:
            return linked.mapped(special.logit(mean), slope / (mean * (1 - mean)))
        return linked.mapped(np.log(mean), slope / mean)
