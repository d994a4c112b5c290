"""Linear hypotheses written as text, such as ``"x1 = x2, x3 = 0"``."""

import re
from collections.abc import Sequence

import numpy as np
from patsy.constraint import linear_constraint

from inferreg.errors import FormulaError, listing, nearest
from inferreg.records import Array


def parse_hypothesis(text: str, names: Sequence[str]) -> tuple[Array, Array]:
    """The matrix R and vector q of Rβ = q. Spacing and the kind of quotes in names are free."""

    def squeezed(words: str) -> str:
        return "".join(words.split()).replace('"', "'")

    whole = squeezed(text)
    candidates = sorted((n for n in names if squeezed(n) in whole), key=lambda n: -len(squeezed(n)))
    by_spelling = {squeezed(name): name for name in candidates}
    position = {name: j for j, name in enumerate(names)}
    used: dict[str, int] = {}

    def placeholder(found: re.Match[str]) -> str:
        column = position[found[0] if found[0] in position else by_spelling[squeezed(found[0])]]
        used[f"_b{column}_"] = column
        return f" _b{column}_ "

    patterns = (
        r"\s*".join("['\"]" if c == "'" else re.escape(c) for c in squeezed(name))
        for name in candidates
    )
    marked = re.sub(rf"(?<![\w.])(?:{'|'.join(patterns) or '(?!)'})(?![\w.\[])", placeholder, text)
    for word in re.findall(r"(?<![\w.])(?!_b\d+_)[^\W\d][^\s=,+*]*", marked):
        close = nearest(word, names)
        hint = f"Did you mean {close!r}?" if close else f"The names are {listing(names, 10)}."
        raise FormulaError(f"The hypothesis {text!r} names {word!r}, not a coefficient. {hint}")
    try:
        parsed = linear_constraint(marked, list(used) or ["_b_"])
    except Exception as error:  # patsy lets several kinds through.
        raise FormulaError(
            f"Cannot read the hypothesis {text!r}: {getattr(error, 'message', 'it is incomplete')}. "
            "Write linear equations such as 'x1 = x2, x3 = 0'; delta_method takes nonlinear ones."
        ) from None
    matrix = np.zeros((len(parsed.coefs), len(names)))
    matrix[:, list(used.values())] = parsed.coefs
    return matrix, parsed.constants[:, 0]
