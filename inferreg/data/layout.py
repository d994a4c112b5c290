"""A formula's variables, and how their values on any table become a block and a schema."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inferreg.data import instruments, random, rounding
from inferreg.data.block import Block
from inferreg.data.design import Request
from inferreg.data.effects import code_beside_effects
from inferreg.data.mask import as_numbers
from inferreg.data.notes import check_levels, respelling_notes
from inferreg.data.panel import PanelRows
from inferreg.data.sample import RowCounts, Sample, Values
from inferreg.data.schema import SECOND_RESPONSE, effect_key, slope_key
from inferreg.data.source import Source
from inferreg.data.totals import summands
from inferreg.errors import FormulaError, warn
from inferreg.formula.coding import Coding, Factor, code_terms, code_two_parts
from inferreg.formula.dialects import LAST_BAR, from_two_parts
from inferreg.formula.parse import Formula, Term, parse
from inferreg.formula.transforms import Transform
from inferreg.formula.values import Labels
from inferreg.formula.variable import Evaluated, Variable, resolve
from inferreg.records import Array

Key = tuple[str, bool]
"""A variable is known by its code and by whether it is read as labels whatever it holds."""

Ranges = dict[tuple[Key, int], tuple[float, float]]
"""The training range of each transform, by its variable and its place in that one's state."""

Scope = Callable[[], Mapping[str, Any]]


@dataclass(eq=False)
class Layout:
    """A parsed formula: its responses, predictors and absorbed effects, and every variable.

    `excluded` are the variables that only instruments use, and `panel` the unit and the time.
    """

    text: str
    formula: Formula
    responses: list[Key]
    predictors: list[str]
    effects: list[str]
    variables: dict[Key, Variable]
    excluded: list[str]
    panel: tuple[Any, ...]
    second: tuple[Term, ...] | None = None

    @classmethod
    def of(cls, text: str, source: Source, request: Request, scope: Scope) -> "Layout":
        """Parse a formula and find its names. `scope` gives those that are not columns."""
        formula = request.parser(text, source) if request.parser else parse(text, source.names)
        _check_formula(formula, text, request)
        if request.intercept:
            formula = replace(formula, terms=((), *filter(None, formula.terms)))
        second = None if request.second is None else _second_terms(formula, request.second, source)
        endogenous, given = formula.instrumented or ((), ())
        predictors = _codes(formula.terms + endogenous + (second or ()))
        effects = _codes(formula.absorbed)
        excluded = [code for code in _codes(given) if code not in predictors]
        responses = [(code, request.labels) for code in formula.responses]
        keys = responses + [(code, False) for code in (*predictors, *formula.offsets, *excluded)]
        keys += [(code, True) for code in effects] + [(code, False) for _, code in formula.slopes]
        keys += random.keys(formula.random)
        panel = PanelRows(request.panel, source)
        units = effects + _codes(tuple(term.group for term in formula.random))
        variables = {key: panel.bound(resolve(key[0], source, scope), units) for key in keys}
        if endogenous:
            instruments.warn_of_leaks(formula, {key[0]: each for key, each in variables.items()})
        parts = responses, predictors, effects, variables, excluded, panel.columns, second
        return cls(text, formula, *parts)

    def in_order(self) -> list[tuple[Key, Variable]]:
        """The variables, with those that may learn from the rows kept after the others."""
        return sorted(self.variables.items(), key=lambda item: bool(item[1].expression.calls))

    def absorbs(self, key: Key) -> bool:
        """Whether a variable is an absorbed effect or a group, which may have any number of levels."""
        return key[1] and (key[0] in self.effects or key in random.keys(self.formula.random))

    def summands(
        self, source: Source, kept: Array | None
    ) -> tuple[dict[Any, Array], Array | None, Any]:
        """The first few numeric columns that are read, the rows kept and the index, before any subset."""
        if source.within:
            source, rows = source.within
            kept = rows if kept is None else rows[kept]
        return summands(self.variables.values(), source), kept, source.labels

    def screen(self, key: Key, evaluated: Evaluated, sample: Sample) -> None:
        """Drop the rows on which a variable is missing, and count those where it is undefined."""
        expression = self.variables[key].expression
        if expression.column is not None and sample.source.known_finite(expression.column):
            return
        undefined = sample.mask.screen(key[0], *evaluated)
        if undefined is None or expression.column is not None or expression.lagged:
            return
        if rows := int(undefined.sum()):
            sample.undefined_in[key[0]] = rows

    def warn_of_bounds(self, ranges: Ranges) -> None:
        """Warn of rows kept that lie outside the bounds given to a spline. Others do not matter."""
        for (key, place), (least, greatest) in ranges.items():
            learnt = list(self.variables[key].state.values())[place]
            lower, upper = learnt.support() if isinstance(learnt, Transform) else (least, greatest)
            if least < lower or upper < greatest:
                warn(
                    f"{key[0]} is extrapolated on rows outside {lower:g} to {upper:g}, the range "
                    f"of its knots: the data run from {least:g} to {greatest:g}."
                )

    def block(
        self, values: Mapping[Key, Values], sample: Sample, coding: Coding | None = None
    ) -> Block:
        """All rows, kept or not, unshifted. The labels among `values` have their final levels."""
        formula, used = self.formula, [values[code, False] for code in self.predictors]
        y, *second = (sample.response(values[key], key[0])[0] for key in self.responses)
        if coding is None:
            coding = self._rounded(self._coding(values), self.predictors, values, sample.source)
        extras = {effect_key(code): _array(values[code, True]) for code in self.effects}
        extras |= {instruments.key(code): _array(values[code, False]) for code in self.excluded}
        for _, code in formula.slopes:
            extras[slope_key(code)] = _slope_values(values[code, False], code)
        extras |= {random.extra(*key): _array(values[key]) for key in random.keys(formula.random)}
        extras.update(zip([SECOND_RESPONSE], second, strict=False))
        block = Block(
            coding, list(map(_array, used)), y, np.zeros(len(coding.names)), extras=extras
        )
        for code in formula.offsets:
            offset = as_numbers(values[code, False], code)
            block.offset = offset if block.offset is None else block.offset + offset
        return sample.weigh(block)

    def _code(self, terms: tuple[Term, ...], values: Mapping[Key, Values]) -> Coding:
        """The columns of the formula's exogenous terms and of some more."""
        factors = (_factor(code, values[code, False]) for code in self.predictors + self.excluded)
        choose = code_beside_effects if self.formula.absorbed else code_terms
        return choose(self.formula.terms + terms, tuple(factors))

    def _coding(self, values: Mapping[Key, Values]) -> Coding:
        if self.second is not None:
            factors = tuple(_factor(code, values[code, False]) for code in self.predictors)
            return code_two_parts(self.formula.terms, self.second, factors)
        if (part := self.formula.instrumented) is None:
            return self._code((), values)
        coding = self._code(part.endogenous, values)
        return instruments.centrable(coding, instruments.columns_of(coding, part.endogenous))

    def _rounded(
        self, coding: Coding, codes: list[str], values: Mapping[Key, Values], source: Source
    ) -> Coding:
        variables = [self.variables[code, False] for code in codes]
        return rounding.of_formula(coding, variables, [values[c, False] for c in codes], source)

    def _instrumentation(
        self, values: Mapping[Key, Values], source: Source, variables: tuple[Variable, ...]
    ) -> instruments.Instrumentation | None:
        if (part := self.formula.instrumented) is None:
            return None
        coding, other = self._coding(values), self._code(part.instruments, values)
        endogenous = instruments.columns_of(coding, part.endogenous)
        terms = [term for term in other.terms if term.factors in part.instruments]
        wide = instruments.beside(coding, endogenous, other, terms)
        wide = self._rounded(wide, self.predictors + self.excluded, values, source)
        return instruments.Instrumentation(endogenous, variables, wide)

    def _dynamic_notes(self, panel: tuple[Any, ...]) -> list[str]:
        """Name any lag of the response that is taken as exogenous beside the units' effects."""
        if len(panel) < 2 or panel[:1] not in self.formula.absorbed:
            return []
        response = {name for key in self.responses for name in self.variables[key].columns}
        exogenous = (self.variables[code, False] for code in _codes(self.formula.terms))
        lags = [each.code for each in exogenous if each.panel and response <= {*each.columns}]
        return [
            f"Beside the effects of {panel[0]}, the coefficient of {code} is biased, by about "
            "(1 + coefficient)/T with T periods (Nickell). More units do not help."
            for code in lags[:1]
        ]

    def fields(
        self, values: Mapping[Key, Values], sample: Sample, tally: RowCounts, notes: list[str]
    ) -> dict[str, Any]:
        """Check the levels, and give the formula's part of the schema, with more `notes`."""
        formula, request, notes = self.formula, sample.request, list(notes)
        notes += [note for key, each in values.items() for note in respelling_notes(key[0], each)]
        if panel := next((each.panel for each in self.variables.values() if each.panel), None):
            within = "".join(f" within each {name}" for name in panel.columns[:-1])
            notes.append(f"Lags follow {panel.columns[-1]}{within}, in steps of {panel.clock}.")
            notes += self._dynamic_notes(panel.columns)

        def levelled(code: str, labels: bool) -> Variable:
            variable, value = self.variables[code, labels], values[code, labels]
            return replace(variable, levels=value.levels) if isinstance(value, Labels) else variable

        def checked(code: str, absorbed: bool) -> Variable:
            variable = levelled(code, absorbed)
            if variable.levels is not None:
                notes.extend(check_levels(variable, tally.n_kept, absorbed))
            return variable

        return {
            "formula": self.text,
            "endog_name": " + ".join(formula.responses),
            "responses": tuple(
                levelled(*key) if request.classes else self.variables[key] for key in self.responses
            ),
            "variables": tuple(checked(code, False) for code in self.predictors),
            "offsets": tuple(self.variables[code, False] for code in formula.offsets),
            "absorbed": formula.absorbed,
            "slopes": formula.slopes,
            "effects": (
                *(checked(code, True) for code in self.effects),
                *{code: self.variables[code, False] for _, code in formula.slopes}.values(),
            ),
            "instrumentation": self._instrumentation(
                values, sample.source, tuple(checked(code, False) for code in self.excluded)
            ),
            "panel": self.panel,
            "random": random.coded(
                formula.random,
                {key: checked(*key) for key in random.keys(formula.random)},
                lambda code: _factor(code, values[code, False]),
            ),
            "n_dropped": tally.n_missing,
            "notes": tuple(notes),
        }


_WITHOUT_PART = {
    "effects": "This model cannot absorb effects. Write '+ C(firm)' for '| firm'.",
    "instruments": "This model takes no instruments. Use iv, or remove the second ~ part.",
    "random": (
        "This model has no random effects: use mixedlm or mixedglm. Or write 'y ~ x | g' to absorb "
        "g's, or fit(cluster='g'); for a logical 'or', write I(a | b)."
    ),
}


def _check_formula(formula: Formula, text: str, request: Request) -> None:
    """Refuse a formula with parts that the model cannot use."""
    if not formula.responses:
        raise FormulaError(f"The formula {text!r} has no response. Write it as 'y ~ x'.")
    if len(formula.responses) > request.most_responses:
        raise FormulaError(
            f"The formula has two responses. For their sum, write I({' + '.join(formula.responses)})."
        )
    if "instruments" in request.parts and not formula.instrumented:
        call = from_two_parts(text) or "'y ~ x | educ ~ z', where z instruments educ"
        raise FormulaError(f"The formula names no instruments. {LAST_BAR} Write {call}.")
    for part in formula.parts:
        if part not in request.parts:
            raise FormulaError(_WITHOUT_PART[part])


def _codes(terms: tuple[Term, ...]) -> list[str]:
    return list(dict.fromkeys(code for term in terms for code in term))


def _second_terms(formula: Formula, text: str, source: Source) -> tuple[Term, ...]:
    second = parse(f"{formula.responses[0]} ~ {text.strip().removeprefix('~')}", source.names)
    if second.parts or second.offsets or not second.terms:
        raise FormulaError(
            f"A second predictor takes only terms, as in 'a + b' or '1', and not {text!r}."
        )
    return second.terms


def _factor(code: str, values: Values) -> Factor:
    if isinstance(values, Labels):
        return Factor(code, levels=values.levels, contrast=values.contrast)
    return Factor(code, 1 if values.ndim == 1 else len(values))


def _slope_values(values: Values, code: str) -> Array:
    if isinstance(values, Labels) or values.ndim > 1:
        raise FormulaError(
            f"A varying slope needs one numeric column, and {code} is not one. Write 'g:{code}' "
            "for a factor, or list several columns, as in 'g[x, I(x**2)]'."
        )
    return values


def _array(values: Values) -> Any:
    return values.codes if isinstance(values, Labels) else values
