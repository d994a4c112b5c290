"""How a coefficient depends on the other variables in the model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, product, starmap
from typing import Any

import numpy as np
import pandas as pd

from inferreg.data.design import Design, MemoryDesign
from inferreg.data.selection import select
from inferreg.diagnostics.fitted import Fitted, in_memory, inferential
from inferreg.diagnostics.refits import ESTIMATE_COLUMNS, identified, refit
from inferreg.errors import FitError, FormulaError, InferregError, count
from inferreg.formula.parse import Term, absorbed_name, parse, quote
from inferreg.inference.hypotheses.restrictions import position
from inferreg.progress import progress
from inferreg.report import Displayable, Report, Table, pvalue, significant
from inferreg.seeds import generator

_MOST_SHOWN = 32


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Displayable):
    """One coefficient under several sets of controls, all fitted on the same `nobs` rows.

    Attributes
    ----------
    table
        A row for each set, named by its controls: `coef`, `std err`, `statistic`, `pvalue`, and
        the `lower` and `upper` 95% limits. A set that cannot identify the coefficient has NaN.
    included
        Which of the candidates each set holds.
    """

    name: Any
    table: pd.DataFrame
    included: pd.DataFrame
    nobs: int

    @property
    def params(self) -> pd.Series:
        """The coefficient under each set."""
        return self.table["coef"]

    @property
    def range(self) -> tuple[float, float]:
        """Its smallest and largest values."""
        return float(self.params.min()), float(self.params.max())

    @property
    def sign_changes(self) -> bool:
        """Whether it is positive under some controls and negative under others."""
        return self.range[0] < 0 < self.range[1]

    def summary(self) -> Report:
        """The sets, or the extreme ones if there are many, and the range."""
        shown, (low, high) = self.table.drop(columns="statistic"), self.range
        notes = [
            f"Over {count(len(shown), 'set')} of controls on {count(self.nobs, 'row')}, the "
            f"coefficient runs from {significant(low)} to {significant(high)}"
            + (": its sign depends on the controls." if self.sign_changes else ".")
        ]
        if self.params.isna().any():
            notes.append("A blank row is a set under which the coefficient is not identified.")
        if len(shown) > _MOST_SHOWN:
            shown = shown.dropna(subset="coef").sort_values("coef")
            shown = shown.drop(shown.index[5:-5])
            notes.append("The lowest and highest are shown; table has them all.")
        return Report(
            f"Coefficient of {self.name}", [Table.from_frame(shown, {"pvalue": pvalue})], notes
        )


def specification_sensitivity(
    result: Fitted, name: Hashable, candidates: Sequence[Any], *, max_sets: int = 256, seed: int = 0
) -> Sensitivity:
    """Fit the model with every set of some controls, and follow one coefficient.

    The model's other terms, its weights and its covariance stay. A row that lacks any candidate
    is left out of every fit, so that a change is never due to the sample.

    Parameters
    ----------
    result
        A fitted model.
    name
        The coefficient.
    candidates
        Terms, written as in a formula, that the model may or may not have already. For a model
        made from arrays, names of its columns.
    max_sets, seed
        If there are more sets than this, a random choice of them, with the empty and full ones.

    Returns
    -------
    The coefficient under each set.

    Examples
    --------
    >>> import numpy as np
    >>> import inferreg as ir
    >>> x1, x2 = np.random.default_rng(0).normal(size=(2, 100))
    >>> data = {"y": 2 * x1 + 3 * x2, "x1": x1, "x2": x2, "x3": x1 + x2}
    >>> res = ir.ols("y ~ x1 + x2", data).fit()
    >>> found = ir.diagnostics.specification_sensitivity(res, "x1", ["x2", "x3"])
    >>> found.params[["x2", "x3"]].round(9).tolist()
    [2.0, -1.0]
    """
    job = "specification_sensitivity"
    design = in_memory(inferential(result, job), job)
    name = result.names[position(name, result.names)]
    candidates = list(dict.fromkeys([candidates] if isinstance(candidates, str) else candidates))
    if not candidates or max_sets < 2:
        raise InferregError("Give at least one candidate control, and a max_sets of 2 or more.")
    maker = _array_designs if design.schema.is_matrix else formula_designs
    with_controls = maker(design, name, candidates)
    sets = _sets(len(candidates), max_sets, seed)
    table, nobs = np.full((len(sets), len(ESTIMATE_COLUMNS)), np.nan), 0
    for i, chosen in enumerate(progress(sets, "Fitting sets of controls")):
        try:
            fitted = refit(result, with_controls(chosen))
        except FitError:
            continue
        if name in fitted.names:
            table[i], nobs = identified(fitted)[fitted.names.index(name)], fitted.nobs
    labels = [" + ".join(map(str, compress(candidates, chosen))) or "(none)" for chosen in sets]
    index = pd.Index(labels, name="controls")
    return Sensitivity(
        name,
        pd.DataFrame(table, index, ESTIMATE_COLUMNS),
        pd.DataFrame(sets, index, candidates),
        nobs,
    )


def _sets(size: int, most: int, seed: int) -> list[tuple[bool, ...]]:
    """Which candidates each set holds, smallest sets first."""
    if 2**size <= most:
        sets = set(product((False, True), repeat=size))
    else:
        rng, sets = generator(seed), {(False,) * size, (True,) * size}
        while len(sets) < most:
            sets.add(tuple((rng.random(size) < rng.random()).tolist()))
    return sorted(sets, key=lambda chosen: (-sum(chosen), chosen), reverse=True)


def _refuse_own(name: Any) -> FormulaError:
    return FormulaError(f"{name!r} is the coefficient being followed. Leave it out of candidates.")


def formula_designs(design: MemoryDesign, name: Any, candidates: list[Any]) -> Any:
    """A function from a choice of candidates to a design, always on the same rows."""
    schema, columns = design.schema, design.source.names
    formula = parse(str(schema.formula), columns)
    optional = [
        parse(f"~ 0 + {quote(text) if text in columns else text}", columns).terms
        for text in candidates
    ]
    movable = {frozenset(term) for terms in optional for term in terms}
    j = schema.coding.names.index(name)
    if any(t.start <= j < t.stop and frozenset(t.factors) in movable for t in schema.coding.terms):
        raise _refuse_own(name)
    base = [term for term in formula.terms if term and frozenset(term) not in movable]

    def rebuilt(on: MemoryDesign, chosen: Sequence[bool]) -> Any:
        terms = [*base, *(term for terms in compress(optional, chosen) for term in terms)]
        right = ["1" if () in formula.terms else "0", *_texts(terms), *formula.offsets]
        text = f"{' + '.join(formula.responses)} ~ {' + '.join(right)}"
        if formula.absorbed:
            text += f" | {' + '.join(starmap(absorbed_name, schema.absorbed_parts))}"
        return replace(on, schema=replace(schema, formula=text)).on_rows(np.arange(on.rows.n))

    return partial(rebuilt, rebuilt(design, [True] * len(candidates)))


def _texts(terms: Sequence[Term]) -> list[str]:
    return [":".join(term) for term in terms]


def _array_designs(design: MemoryDesign, name: Any, candidates: list[Any]) -> Any:
    """A function from a choice of candidates to a design with some of the columns."""
    coding = design.schema.coding
    optional = [position(candidate, coding.names) for candidate in candidates]
    if coding.names.index(name) in optional:
        raise _refuse_own(name)
    if coding.constant is not None and coding.constant[optional].any():
        raise FormulaError("The constant is always kept. Leave it out of candidates.")

    def selected(chosen: Sequence[bool]) -> Design:
        dropped = [j for j, used in zip(optional, chosen, strict=True) if not used]
        kept = np.delete(np.arange(len(coding.names)), dropped)
        return design.with_rows(select(design.memory, kept))

    return selected
