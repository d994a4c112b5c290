"""The columns of a model whose absorbed effects stand in for its intercept."""

from dataclasses import replace

from inferreg.formula.coding import Coding, Factor, code_terms
from inferreg.formula.parse import Term


def code_beside_effects(terms: tuple[Term, ...], factors: tuple[Factor, ...]) -> Coding:
    """Code the terms as if there were an intercept, and then leave its column out."""
    full = code_terms(((), *filter(None, terms)), factors)
    return Coding(
        full.names[1:],
        tuple(replace(piece, start=piece.start - 1) for piece in full.pieces[1:]),
        tuple(replace(term, start=term.start - 1, stop=term.stop - 1) for term in full.terms[1:]),
        None,
    )
