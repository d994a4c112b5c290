"""The Python expression inside one factor, and what can be known of it without data."""

import ast
import keyword
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from inferreg.errors import FormulaError
from inferreg.limits import MAX_TERMS

STRING = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
# A quote that is never closed takes the rest, or the search would start again at each later one.
_WORD = re.compile(rf"""{STRING.pattern}|['"][\s\S]*|(?<![\w.])([^\W\d]\w*)""")
_CONSTANTS = {"True", "False", "None"}
_OPERATORS = {"and", "or", "not", "if", "else", "in", "is", "for", "lambda"}

MISSING_AWARE = {
    *("isna", "isnull", "notna", "notnull", "isnan", "isfinite"),
    *("fillna", "nan_to_num", "combine_first", "fmax", "fmin", "ffill", "bfill", "interpolate"),
}
"""Functions and methods by which a formula fills or tests missing values itself."""

LAGS = frozenset({"shift", "diff", "pct_change", "rolling", "lag", "lead"})
"""Functions and methods that read neighbouring rows."""


@dataclass(frozen=True, eq=False)
class Expression:
    """A parsed factor.

    Attributes
    ----------
    tree
        Its syntax tree, in which ``Q("a b")`` has become the name ``a b``.
    names
        The names that it reads, apart from those that it calls.
    column
        The name, if the expression is nothing more.
    calls
        A number for each call in the tree. What is learnt from the data is kept under these.
    lagged
        Whether it reads neighbouring rows.
    """

    tree: ast.expr
    names: tuple[Any, ...]
    column: Any
    calls: dict[ast.Call, int]
    lagged: bool


class _Unquote(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(name)], []):
                quoted: Any = name
                return ast.copy_location(ast.Name(quoted, ast.Load()), node)
        return self.generic_visit(node)


@lru_cache(maxsize=2 * MAX_TERMS)
def parse_expression(code: str) -> Expression:
    """Parse a factor's code."""
    tree = _syntax_tree(code)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    return Expression(
        tree,
        names_read(tree),
        tree.id if isinstance(tree, ast.Name) else None,
        {call: number for number, call in enumerate(calls)},
        any(callee(call) in LAGS for call in calls),
    )


def callee(call: ast.Call) -> str:
    """The last word of what is called: ``log`` for ``np.log(x)``."""
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def is_plain_name(word: str) -> bool:
    """Whether Python reads a word as a name, and leaves its spelling as it is."""
    normal = unicodedata.is_normalized("NFKC", word)
    return word.isidentifier() and normal and not keyword.iskeyword(word)


def name_nodes(tree: ast.AST) -> list[ast.Name]:
    """Each use of a name in a tree."""
    return [node for node in ast.walk(tree) if isinstance(node, ast.Name)]


def names_read(tree: ast.AST) -> tuple[Any, ...]:
    """The names that a tree reads, apart from those that it calls."""
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return tuple(dict.fromkeys(node.id for node in name_nodes(tree) if node not in called))


def _syntax_tree(code: str) -> ast.expr:
    """Parse, quoting the names that Python would refuse (class, m²) or respell (µg)."""
    for syntax in (_CONSTANTS | _OPERATORS, _CONSTANTS):

        def quote_word(found: re.Match[str], syntax: set[str] = syntax) -> str:
            word = found[1]
            if word is None or word in syntax:
                return found[0]
            return word if is_plain_name(word) else f"Q({word!r})"

        try:
            return _Unquote().visit(ast.parse(_WORD.sub(quote_word, code), mode="eval").body)
        except (SyntaxError, ValueError):
            continue
        except (RecursionError, MemoryError):
            raise FormulaError(
                f"The term {code[:60]}... is too long. Compute it as a column of the data."
            ) from None
    hint = "Write ~ between the response and the predictors. " if "=" in code else ""
    raise FormulaError(
        f"Cannot read the term {code[:200]!r}. {hint}If it is a column's name, write "
        f"Q({code[:200]!r}); otherwise check for a missing + or bracket."
    )
