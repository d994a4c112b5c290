"""A factor of a formula, with everything that it took from the caller and the training rows."""

import ast
import copy
import importlib
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from inferreg.errors import DataError, FormulaError, InferregError, listing, nearest
from inferreg.formula.allowlist import objection
from inferreg.formula.evaluate import Columns, Evaluation
from inferreg.formula.expression import Expression, parse_expression
from inferreg.formula.guard import Guarded, Refused
from inferreg.formula.namespace import BUILT_IN, Module, meant_by, overrides
from inferreg.formula.operations import Operations
from inferreg.formula.panel import Panel
from inferreg.formula.parse import quote
from inferreg.formula.transforms import Training
from inferreg.formula.values import Labels, as_labels, blanked, interpret, missing_rows
from inferreg.records import UNSAVED, Array, record


@dataclass(frozen=True)
class Trust:
    """What of a variable is the user's own: all, if they `typed` it, or else what they `handed` in.

    This is not a record, so no file can hold one, and a variable without one is not trusted.
    """

    typed: bool = False
    handed: tuple[str, ...] = ()


class Evaluated(NamedTuple):
    """A variable on some rows.

    `values` are labels, a vector, or a matrix with a row for each of its columns. `missing`
    marks the rows on which an input of an expression was missing.
    """

    values: Array | Labels
    missing: Array | None = None


@record("variable")
class Variable:
    """One factor of a formula.

    Attributes
    ----------
    code
        Its text, which is also its name.
    columns
        The columns that it reads.
    captured
        The caller's constants and functions that it uses, as they were when the model was made.
    state
        What each of its calls learnt from the training rows.
    levels
        Its levels, if it is categorical.
    row_wise
        False if a row's value depends on the other rows in a way that could not be kept.
    panel
        What its lags follow, if it has any.
    refusal
        For a variable from a file, why it is not to be evaluated.
    trust
        Whether it may run any Python, or only what is on the allow-list.
    """

    code: str
    columns: tuple[Any, ...]
    captured: dict[str, Any] = field(default_factory=dict)
    state: dict[int, Any] = field(default_factory=dict)
    levels: tuple[Any, ...] | None = None
    row_wise: bool = True
    panel: Panel | None = None
    refusal: str | None = field(default=None, metadata=UNSAVED)
    trust: Trust | None = field(default=None, metadata=UNSAVED)

    def __getstate__(self) -> dict[str, Any]:
        # patsy's contrasts refuse to be pickled, and the coding already holds their matrices.
        own = {k: None if _is_patsy(v) else v for k, v in self.captured.items()}
        return vars(self) | {"captured": own}

    @property
    def expression(self) -> Expression:
        return parse_expression(self.code)

    @cached_property
    def plain(self) -> bool:
        """Whether it calls only built-ins and NumPy's element-wise functions."""
        return not self.panel and self._calls_plainly()

    @property
    def row_by_row(self) -> bool:
        """Whether it is sure to learn nothing, and to read no other rows but by a panel's lags."""
        return not self.state and self._calls_plainly()

    def _calls_plainly(self) -> bool:
        return not any(map(callable, self.captured.values())) and all(
            _is_plain(node, self.columns) for node in ast.walk(self.expression.tree)
        )

    def evaluate(
        self,
        data: Columns,
        train: Callable[[list[Array]], Training] | None = None,
        labels: bool = False,
        quiet: bool = False,
    ) -> Evaluated:
        """Its values on these rows, as labels if `labels`. With `train`, `state` is filled in."""
        if self.refusal:
            raise FormulaError(self.refusal)
        if self.expression.column is not None:
            column = data.column(self.columns[0])
            return Evaluated(as_labels(column) if labels else interpret(column, self.code))
        if data.within and not self._calls_plainly():
            try:
                return self._before_subset(*data.within, train, labels)
            except InferregError:
                # Rows outside the subset may hold anything, and matter only to a lag.
                if self.expression.lagged:
                    raise
        try:
            run = self._evaluation(data, train)
            values = self._shaped(run.run(labels), data.n, labels)
        except Refused as reason:
            raise FormulaError(
                f"{self.code[:200]} came from a file and is not run, because {reason}. Put that "
                "code in a function of your own, refit, and hand the function to load."
            ) from None
        except InferregError as error:
            if self.code in str(error):
                raise
            raise type(error)(f"In {self.code}: {error}") from None
        except MemoryError:
            raise DataError(f"{self.code} does not fit in memory. Give it fewer columns.") from None
        except Exception as error:
            raise FormulaError(
                f"Cannot evaluate {self.code}: {error}. Check its arguments and the types of "
                f"{listing(self.columns)}; conditions combine with & and |, not 'and' and 'or'."
            ) from error
        if not quiet:
            run.warn_of_extrapolation(self.code)
        return Evaluated(blanked(values, run.undefined), run.missing if run.missing.any() else None)

    def _before_subset(
        self,
        whole: Columns,
        rows: Array,
        train: Callable[[list[Array]], Training] | None,
        labels: bool,
    ) -> Evaluated:
        """Its values on some rows of a table, where it may look at all the others."""
        narrowed = train and (lambda arguments: train([each[rows] for each in arguments]))
        values, missing = self.evaluate(whole, narrowed, labels, quiet=True)
        if isinstance(values, Labels):
            values = replace(values, codes=values.codes[rows])
        else:
            values = values[..., rows]
        return Evaluated(
            values, missing[rows] if missing is not None and missing[rows].any() else None
        )

    def permitted(self, n: int) -> tuple[Operations, dict[str, Any]]:
        """What it may do on `n` rows, and the value of each name that is not a column."""
        trust = self.trust if isinstance(self.trust, Trust) else Trust()
        if trust.typed:
            operations = Operations()
        elif reason := objection(self.expression.tree, self.columns, self.captured, trust.handed):
            raise Refused(reason)
        else:
            operations = Guarded(n, [self.captured[name] for name in trust.handed])
        scope = {name: value for name, value in BUILT_IN.items() if name not in self.columns}
        for name, value in self.captured.items():
            scope[name] = (
                importlib.import_module(value.name) if isinstance(value, Module) else value
            )
        return operations, scope

    def _evaluation(
        self, data: Columns, train: Callable[[list[Array]], Training] | None
    ) -> Evaluation:
        operations, scope = self.permitted(data.n)
        functions = BUILT_IN | {k: v for k, v in scope.items() if callable(v) or k not in BUILT_IN}
        return Evaluation(
            self.expression,
            data,
            operations,
            scope,
            functions,
            self.state,
            train,
            self.plain,
            self.panel,
        )

    def _shaped(self, value: Any, n: int, labels: bool) -> Array | Labels:
        if not isinstance(value, Labels | pd.Series | pd.Categorical):
            value = np.asarray(value)
            value = value[:, 0] if value.shape == (n, 1) else value
        if getattr(value, "ndim", 1) not in (1, 2) or len(value) != n:
            raise FormulaError(f"{self.code} must give one value for each of the {n:,} rows.")
        if isinstance(value, Labels):
            return value
        if value.ndim == 2:
            return value.astype(float, copy=False).T
        return as_labels(value) if labels else interpret(value, self.code)

    def probed(self, data: Columns, values: Array | Labels) -> "Variable":
        """This variable, marked if evaluating it on part of the rows changes their values."""
        if self._calls_plainly() or data.n < 4:
            return self
        if data.within:
            whole, labels = data.within[0], isinstance(values, Labels)
            try:
                return self.probed(whole, self.evaluate(whole, None, labels, True).values)
            except InferregError:
                if self.probed(data.take(np.arange(data.n)), values).row_wise:
                    return self
                raise
        window = np.arange(data.n // 2, min(data.n // 2 + 400, data.n))
        scattered = np.linspace(1, data.n - 2, min(data.n // 2, 40)).astype(np.intp)
        probes = [window] if self.expression.lagged else [window, scattered, scattered[-2:]]
        same = all(self._agrees(data, values, rows) for rows in probes)
        return self if same else replace(self, row_wise=False)

    def _agrees(self, data: Columns, values: Array | Labels, rows: Array) -> bool:
        try:
            part, missing = self.evaluate(data.take(rows), None, isinstance(values, Labels), True)
        except InferregError:
            return False
        known = np.ones(len(rows), dtype=bool)
        for mask in (missing, missing_rows(part)):
            known &= True if mask is None else ~mask
        if isinstance(values, Labels):
            assert isinstance(part, Labels)
            return np.array_equal(part.recoded(values.levels)[0][known], values.codes[rows][known])
        if isinstance(part, Labels) or part.shape[:-1] != values.shape[:-1]:
            return False
        return np.allclose(part[..., known], values[..., rows[known]], rtol=1e-10, atol=0)

    def on_new_rows(self, data: Columns, quiet: bool = False) -> Evaluated:
        """Its values on new rows, where labels have their own levels."""
        if not self.row_wise:
            raise FormulaError(
                f"{self.code} depends on all the rows together, so on new rows it would mean "
                "something else. Use center, standardize or fixed cut points, or make it a column."
            )
        for name in self.columns:
            if name not in data.names:
                unknown_column(name, data.names, "the new data")
        return self.evaluate(data, None, self.levels is not None, quiet)

    def apply(self, data: Columns, quiet: bool = False, lost: Array | None = None) -> Evaluated:
        """Its values on new rows. Labels come back as positions in the training levels.

        On the rows that are `lost` anyway, a label may be one that the fit did not see.
        """
        values, missing = self.on_new_rows(data, quiet)
        if not isinstance(values, Labels):
            return Evaluated(values, missing)
        if self.levels is None:
            if values.levels:
                raise DataError(
                    f"{self.code} was numeric in the fit, but now holds {listing(values.levels)}. "
                    "Convert it to numbers."
                )
            return Evaluated(np.full(data.n, np.nan))
        if missing is not None:
            values = values.without(missing)
        codes, unknown = values.recoded(self.levels)
        if unknown and lost is not None:
            codes, unknown = values.without(lost).recoded(self.levels)
        if unknown:
            raise DataError(
                f"{self.code} has levels that the fit did not see: {listing(unknown)}. It knows "
                f"{listing(self.levels)}. Recode or drop those rows."
            )
        return Evaluated(Labels(codes, self.levels))


def _is_patsy(value: Any) -> bool:
    return type(value).__module__.startswith("patsy.")


def _is_plain(node: ast.AST, columns: tuple[Any, ...]) -> bool:
    match node:
        case ast.Attribute(ast.Name("np"), name) if "np" not in columns:
            return name in ("where", "pi", "e") or isinstance(vars(np).get(name), np.ufunc)
    return not isinstance(node, ast.Attribute | ast.Subscript | ast.comprehension | ast.Lambda)


def resolve(code: str, data: Columns, scope: Callable[[], Mapping[str, Any]]) -> Variable:
    """Decide which of a factor's names are columns, and take the rest from the caller's scope."""
    expression = parse_expression(code)
    if expression.column is not None and expression.column in data.names:
        return Variable(code, (expression.column,))
    columns = tuple(name for name in expression.names if name in data.names)
    nodes = list(ast.walk(expression.tree))
    local = {node.arg for node in nodes if isinstance(node, ast.arg)} | {
        node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    options = _options(nodes)
    caller, captured = scope(), {}
    for node in nodes:
        if isinstance(node, ast.Attribute):
            _refuse_dotted_name(node, data.names)
        if not isinstance(node, ast.Name) or node.id in local:
            continue
        name = node.id
        if name in columns and node not in called:
            continue
        if name in caller and overrides(name, caller[name], node in called):
            captured[name] = _capture(name, caller[name], -1 if node in options else data.n)
        elif name not in BUILT_IN:
            if node in called and not _containing(name, data.names):
                close = meant_by(name)
                hint = f"Did you mean {close}?" if close else "Define or import it first."
                raise FormulaError(f"{code} calls {name}, which is not defined. {hint}")
            unknown_column(name, data.names)
    if not columns:
        others = [name for name in expression.names if name not in ("np", "pd")]
        if others:
            unknown_column(others[0], data.names)
        raise FormulaError(f"{code} uses no column of the data. Write a column's name unquoted.")
    return Variable(code, columns, captured, trust=Trust(typed=True))


def _options(nodes: list[ast.AST]) -> set[ast.AST]:
    """The nodes in calls' keywords and in the contrast of ``C``, where any array is a constant."""
    roots: list[ast.AST] = [node for node in nodes if isinstance(node, ast.keyword)]
    for node in nodes:
        match node:
            case ast.Call(ast.Name("C"), [_, *rest]):
                roots += rest
    return {node for root in roots for node in ast.walk(root)}


def _refuse_dotted_name(node: ast.Attribute, names: Any) -> None:
    written = ast.unparse(node) if isinstance(node.value, ast.Name | ast.Attribute) else None
    if written in names:
        raise FormulaError(f"The column {written!r} has a dot in its name. Write {quote(written)}.")


def _capture(name: str, value: Any, n: int) -> Any:
    if isinstance(value, ModuleType):
        return Module(value.__name__)
    if callable(value) or isinstance(value, Module):
        return value
    if (
        hasattr(value, "__len__")
        and not isinstance(value, str | dict)
        and np.ndim(value)
        and len(value) == n
    ):
        raise FormulaError(
            f"{name} is not a column of the data but a variable in your code, and its rows may not "
            f"match. Add it to the data, as in df.assign({name}=...), and refer to columns by name."
        )
    return copy.deepcopy(value) if isinstance(value, Collection) else value


def _containing(word: str, names: Any) -> str | None:
    """A name such as ``net-income``, of which the formula took `word` for a whole one."""
    return next((n for n in map(str, names) if word in re.split(r"\W+", n)), None)


def unknown_column(name: Any, names: Any, where: str = "the data") -> NoReturn:
    """Refuse a name that is not a column, with the likeliest cause."""
    names = list(names)
    if not names:
        hint = "Arrays have no names for columns: pass the values themselves."
    elif name in map(str, names):
        hint = f"Its label is a number: write Q({name})."
    elif len(names) == 1 and any(mark in str(names[0]) for mark in ";\t|,"):
        hint = f"The only column is {names[0]!r}: read the file with the right sep= and header=."
    elif any(str(each).startswith("Unnamed:") for each in names) or len(names) == 1:
        hint = (
            f"The columns are {listing(names)}: if the file has a title above its header, "
            "read it with skiprows= or header=."
        )
    else:
        hint = f"The columns are {listing(names, 12)}."
    close = nearest(str(name), names) or (len(names) > 1 and _containing(str(name), names))
    if close and close != name:
        hint = f"Did you mean {quote(close)}? {hint}"
    raise FormulaError(f"There is no column {name!r} in {where}. {hint}")
