"""From the text of a formula to its terms.

patsy parses. Its tree is expanded here, because patsy's own expansion recurses once per term,
has no size limit, and accepts spellings such as ``x**2`` that do not mean what they seem to.
"""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from patsy import PatsyError
from patsy.infix_parser import Operator
from patsy.parse_formula import parse_formula

from inferreg.errors import FormulaError, warn
from inferreg.formula.dialects import LAST_BAR, from_brackets, respelt
from inferreg.formula.expression import STRING, is_plain_name, parse_expression
from inferreg.formula.indicators import factors_of
from inferreg.limits import MAX_NESTING, MAX_TERMS

Term: TypeAlias = tuple[str, ...]
"""The code of each factor in a product. The intercept is the empty product."""


class Instrumented(NamedTuple):
    """The part ``endogenous ~ instruments``."""

    endogenous: tuple[Term, ...]
    instruments: tuple[Term, ...]


class RandomTerm(NamedTuple):
    """The part ``(terms | group)``, or with ``||`` if its effects are not `correlated`."""

    terms: tuple[Term, ...]
    group: Term
    correlated: bool = True


@dataclass(frozen=True, eq=False)
class Formula:
    """A formula's parts, each in the order typed.

    ``responses ~ terms + offset(offsets) + (random) | absorbed | endogenous ~ instruments``
    """

    responses: tuple[str, ...]
    terms: tuple[Term, ...]
    offsets: tuple[str, ...]
    absorbed: tuple[Term, ...]
    instrumented: Instrumented | None = None
    random: tuple[RandomTerm, ...] = ()
    idle: tuple[str, ...] = ()
    """Factors that follow a minus sign, but were not there to be removed."""
    slopes: tuple[tuple[Term, str], ...] = ()
    """For each ``state[year]`` after the bar: an absorbed term, and the variable with the slopes."""

    @property
    def parts(self) -> list[str]:
        """Which it has of the parts that only some models take."""
        parts = {"instruments": self.instrumented, "random": self.random, "effects": self.absorbed}
        return [name for name, part in parts.items() if part]


class _Sum(NamedTuple):
    """Terms, and whether the intercept was asked for (True), removed (False) or not mentioned."""

    terms: list[Term]
    intercept: bool | None = None
    idle: tuple[str, ...] = ()
    random: tuple[RandomTerm, ...] = ()


_DOUBLE_BAR = "->"
"""What stands for ``||``, which Python would read as two tokens."""

_BARS = [Operator("|", 2, 0), Operator(_DOUBLE_BAR, 2, 0)]


def quote(name: object) -> str:
    """Make a column's name safe to use in a formula, whatever characters it holds.

    Parameters
    ----------
    name
        The column's name.

    Returns
    -------
    The name, quoted if it must be.

    Examples
    --------
    >>> print(f"y ~ {quote('weight (kg)')} + {quote('age')}")
    y ~ Q('weight (kg)') + age
    """
    if isinstance(name, str) and is_plain_name(name):
        return name
    return f"Q({name if isinstance(name, int) else str(name)!r})"


def parse(text: str, columns: Iterable[object]) -> Formula:
    """Parse a formula. A dot stands for those of `columns` that it does not use otherwise."""
    if not isinstance(text, str):
        raise FormulaError(
            f"The formula must be text such as 'y ~ x', not {type(text).__name__}. "
            "The formula comes first and the data second."
        )
    formula = _expand(text, (".",))
    beside = [*formula.absorbed, *(term for side in formula.instrumented or () for term in side)]
    beside += [term.group for term in formula.random]
    if any("." in term for term in formula.terms):
        taken = [*formula.responses, *formula.offsets, *(code for term in beside for code in term)]
        taken += [slope for _, slope in formula.slopes]
        used = {name for code in taken for name in parse_expression(code).names}
        formula = _expand(text, tuple(quote(name) for name in columns if name not in used))
    for code in formula.idle:
        warn(
            f"'- {code}' does nothing: in a formula a minus removes a term, and {code} is not one. "
            f"Check its spelling; for a difference, write I(x - {code})."
        )
    return formula


@lru_cache(maxsize=256)
def _expand(text: str, dot: tuple[str, ...]) -> Formula:
    if call := from_brackets(text):
        raise FormulaError(f"{LAST_BAR} Write {call}.")
    *left, right = _tree(text).args
    absorbed: list[Term] = []
    slopes: tuple[tuple[Term, str], ...] = ()
    instrumented = None
    if left and left[0].type == "~" and _is_bar(left[0].args[-1]):
        instruments, (*left, rest) = right, left[0].args
        right, endogenous = rest.args
        if left and _is_bar(instruments):
            x, d, z, after = map(_source, (right, endogenous, *instruments.args))
            call = respelt(_source(left[0]), [x], [d], [z], after)
            raise FormulaError(f"{LAST_BAR} Write {call}.")
        instrumented = Instrumented(
            *(tuple(_terms(x, ()).terms) for x in (endogenous, instruments))
        )
    elif left and _is_bar(right) and _is_bar(right.args[0]):  # ivreg's three parts.
        parts = (*right.args[0].args, right.args[1])
        call = respelt(_source(left[0]), *([_source(part)] for part in parts))  # type: ignore[arg-type]
        raise FormulaError(
            f"Absorbed factors share one |, as in 'y ~ x | firm + year'. For instruments, write {call}."
        )
    elif left and left[0].type == "~" and len(left[0].args) == 2:
        response, endogenous = map(_source, left[0].args)
        raise FormulaError(
            f"{LAST_BAR} Write {respelt(response, [], [endogenous], [_source(right)])}."
        )
    if _is_bar(right):
        right, effects = right.args
        absorbed, slopes = _with_slopes(_terms(effects, ()).terms)
        if "^" in STRING.sub("", _source(effects)):
            crossed = _source(effects).replace("^", ":")
            raise FormulaError(f"Absorbed factors are crossed with a colon. Write '| {crossed}'.")
        if not absorbed:
            raise FormulaError("Name the factors to absorb after the bar, as in 'y ~ x | firm'.")
    expanded = _terms(right, dot)
    offsets = [term[0] for term in expanded.terms if len(term) == 1 and _is_offset(term[0])]
    terms = [term for term in expanded.terms if not any(map(_is_offset, term))]
    if len(terms) + len(offsets) < len(expanded.terms):
        raise FormulaError("An offset cannot be in an interaction. Add it alone: '+ offset(z)'.")
    responses = _responses(left[0]) if left else ()
    beside = [term for side in instrumented or () for term in side]
    predictors = {_bare(code) for term in (*terms, *beside) for code in term}
    for response in (code for code in responses if _bare(code) in predictors):
        raise FormulaError(
            f"The response {response} is also a predictor, which would explain it perfectly. "
            f"Remove it from the right of the ~; for its last value, write lag({response}) with panel=."
        )
    instrumented = instrumented and _excluded(instrumented, terms)
    intercept: list[Term] = [] if expanded.intercept is False else [()]
    idle = tuple(code for code in expanded.idle if code not in responses)
    parts = tuple(offsets), tuple(absorbed), instrumented, expanded.random
    return Formula(responses, (*intercept, *terms), *parts, idle, slopes)


def _with_slopes(terms: list[Term]) -> tuple[list[Term], tuple[tuple[Term, str], ...]]:
    """The absorbed terms without their square brackets, and what those held."""
    absorbed: dict[frozenset[str], Term] = {}
    slopes: list[tuple[Term, str]] = []
    for term in terms:
        factors, variables = zip(*map(_split_slopes, term), strict=True)
        plain = absorbed.setdefault(frozenset(factors), tuple(dict.fromkeys(factors)))
        slopes += [(plain, code) for codes in variables for code in codes]
    return list(absorbed.values()), tuple(dict.fromkeys(slopes))


def _split_slopes(code: str) -> tuple[str, list[str]]:
    """From ``state[year, age]``, the factor and the variables. Other subscripts are Python's."""
    node = parse_expression(code).tree
    if not isinstance(node, ast.Subscript) or isinstance(node.value, ast.Attribute):
        return code, []
    factor, inside = ast.unparse(node.value), node.slice
    if isinstance(inside, ast.List):
        raise FormulaError(
            f"Varying slopes come with a level for each group. Write '| {factor}{ast.unparse(inside)}'."
        )
    parts = inside.elts if isinstance(inside, ast.Tuple) else [inside]
    if any(isinstance(part, ast.Constant | ast.Slice) for part in parts):
        return code, []
    return factor, [ast.unparse(part) for part in parts]


def absorbed_name(term: Term, slope: str | None = None) -> str:
    """An absorbed term, or a slope that varies with it, as a formula spells it."""
    return ":".join(term) + (f"[{slope}]" if slope else "")


def _excluded(part: Instrumented, exogenous: list[Term]) -> Instrumented:
    """The part without instruments that are `exogenous` terms, which instrument themselves."""
    if not part.endogenous:
        raise FormulaError("Name the endogenous terms before the second ~: 'y ~ x | educ ~ z'.")
    for role, terms in (("exogenous", exogenous), ("an instrument", part.instruments)):
        for term in part.endogenous:
            if set(term) in map(set, terms):
                raise FormulaError(
                    f"{':'.join(term)} is both endogenous and {role}. Name it only before the "
                    "second ~, as in 'y ~ x | educ ~ z'."
                )
    known = set(map(frozenset, exogenous))
    return part._replace(instruments=tuple(t for t in part.instruments if set(t) not in known))


def _bare(code: str) -> Any:
    """The column, if the code only quotes one."""
    return (code.startswith("Q(") and parse_expression(code).column) or code


def _is_offset(code: str) -> bool:
    return code.startswith("offset(") and code.endswith(")")


def _is_random(node: Any) -> bool:
    """Whether a node is a bar inside brackets."""
    if node.type not in ("|", _DOUBLE_BAR):
        return False
    before = STRING.sub("", node.token.origin.code[: node.token.origin.start])
    return before.count("(") > before.count(")")


def _is_bar(node: Any) -> bool:
    return node.type == "|" and not _is_random(node)


def _random(node: Any) -> tuple[RandomTerm, ...]:
    """A term for each grouping of ``(terms | a/b)``."""
    terms, groups = (_terms(side, ()) for side in node.args)
    own = (*[()] * (terms.intercept is not False), *terms.terms)
    return tuple(RandomTerm(own, group, node.type == "|") for group in groups.terms)


def _tree(text: str) -> Any:
    depth = 0
    for character in STRING.sub("", text):
        depth += (character in "([{") - (character in ")]}")
        if depth > MAX_NESTING:
            raise FormulaError(f"Brackets nest more than {MAX_NESTING} deep. Simplify the formula.")
    line = re.sub(
        rf"({STRING.pattern})|\|\|", lambda x: x[1] or _DOUBLE_BAR, " ".join(text.splitlines())
    )
    try:
        return parse_formula(line, _BARS)
    except PatsyError as error:
        place = f" near {_source(error)[:40]!r}" if error.origin else ""
        problem = f"{error.message}{place}"
    except Exception:  # What patsy lets through depends on the version of Python's tokeniser.
        problem = "a bracket, quotation mark or number is incomplete"
    raise FormulaError(
        f"Cannot read the formula {text[:200]!r}: {problem}. A formula looks like 'y ~ x + z'; "
        "write a name with spaces or symbols as Q('my name')."
    )


def _source(node: Any) -> str:
    return node.origin.relevant_code()


def _code(node: Any) -> str:
    """A factor's code as patsy spaces it; or as it was typed, for the message, if it is no Python."""
    if node.token.extra != _source(node):
        try:
            parse_expression(node.token.extra)
        except FormulaError:
            return _source(node)
    return node.token.extra


def _is_code(node: Any) -> bool:
    """patsy takes names such as inf, for inflation, to be numbers."""
    return node.type == "PYTHON_EXPR" or (node.type == "NUMBER" and _source(node).isidentifier())


def _responses(node: Any) -> tuple[str, ...]:
    parts = node.args if node.type == "+" and len(node.args) == 2 else [node]
    if not all(map(_is_code, parts)):
        raise FormulaError(
            f"Left of the ~, operators do no arithmetic. For that, write I({_source(node)}); "
            f"if it is one column's name, write Q({_source(node)!r})."
        )
    return tuple(map(_code, parts))


def _terms(node: Any, dot: tuple[str, ...]) -> _Sum:
    """Expand a tree. A chain of operators leans left, so it is followed by a loop."""
    chain = []
    while len(node.args) == 2 and not _is_random(node):
        chain.append(node)
        node = node.args[0]
    first = _operand(node, dot)
    terms, intercept = {frozenset(term): term for term in first.terms}, first.intercept
    idle: list[str] = []
    random = first.random
    for step in reversed(chain):
        if step.type in ("~", "|", _DOUBLE_BAR):
            raise FormulaError(
                "A formula has one ~ and one |, outside all brackets, as in 'y ~ x | firm + year'. "
                "For a logical 'or', write I(a | b)."
            )
        right = _Sum([]) if step.type == "**" else _terms(step.args[1], dot)
        if (random or right.random) and step.type not in "+-":
            raise FormulaError(
                "A term such as (1 | g) is added by itself. For 'or', write I(a | b)."
            )
        random += right.random
        if step.type == "-":
            for term in right.terms:
                if terms.pop(frozenset(term), None) is None and _is_code(step.args[1]):
                    idle += term
            if right.intercept or step.args[1].type == "ZERO":
                intercept = not right.intercept
            continue
        if step.type == "+":
            added = right.terms
            if right.intercept or step.args[1].type == "ZERO":
                intercept = right.intercept
        else:
            if intercept or right.intercept:
                raise FormulaError(
                    f"The intercept cannot be in an interaction. If {_source(step)!r} is "
                    f"arithmetic, write I({_source(step)})."
                )
            added, terms, intercept = _combine(step, list(terms.values()), right.terms), {}, None
        for term in added:
            terms.setdefault(frozenset(term), term)
        _check_size(len(terms))
    return _Sum(list(terms.values()), intercept, tuple(idle), random)


def _operand(node: Any, dot: tuple[str, ...]) -> _Sum:
    while node.type == "+" and len(node.args) == 1:
        node = node.args[0]
    if _is_random(node):
        return _Sum([], random=_random(node))
    if len(node.args) == 2:
        return _terms(node, dot)
    if _is_code(node):
        _check_size(len(dot))
        return _Sum(
            [(code,) for code in dot] if node.token.extra == "." else [factors_of(_code(node))]
        )
    if node.type in ("ZERO", "ONE"):
        return _Sum([], node.type == "ONE")
    if node.type == "-" and node.args[0].type in ("ZERO", "ONE"):
        return _Sum([], node.args[0].type == "ZERO")
    raise FormulaError(
        f"{_source(node)[:60]!r} is not a term. Arithmetic goes inside I(), as in I(-x) or "
        "I(x / 100), and a name that is a number inside Q(), as in Q('2020')."
    )


def _combine(node: Any, left: list[Term], right: list[Term]) -> list[Term]:
    if node.type == ":":
        return _cross(left, right)
    if node.type == "*":
        if len(left) == 1 and left == right:
            raise _not_arithmetic(node)
        return left + right + _cross(left, right)
    if node.type == "/":
        return left + _cross([tuple(code for term in left for code in term)], right)
    power = _source(node.args[1])
    if len(left) == 1 or not power.isdecimal() or int(power) < 1:
        if left == [(".",)] and power.isdecimal():
            return left
        raise _not_arithmetic(node)
    terms, highest = list(left), left
    for _ in range(1, min(len(left), int(power))):
        highest = _cross(left, highest)
        terms += highest
    return terms


def _not_arithmetic(node: Any) -> FormulaError:
    return FormulaError(
        f"In a formula, {node.type} crosses terms and does no arithmetic. "
        f"Write I({_source(node)}) instead of {_source(node)}."
    )


def _cross(left: list[Term], right: list[Term]) -> list[Term]:
    products: dict[frozenset[str], Term] = {}
    for first in left:
        for second in right:
            products.setdefault(frozenset(first + second), tuple(dict.fromkeys(first + second)))
        _check_size(len(products))
    return list(products.values())


def _check_size(terms: int) -> None:
    if terms > MAX_TERMS:
        raise FormulaError(
            f"The formula expands to more than {MAX_TERMS:,} terms. Use fewer interactions, "
            "or pass a matrix to the model's class."
        )
