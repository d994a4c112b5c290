"""Hypotheses about whole terms, which survive collinear columns and empty cells."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inferreg.core.factorise import complement
from inferreg.core.fit import Fit
from inferreg.errors import FitError, FormulaError, listing
from inferreg.formula.coding import CodedTerm, Coding, Contrast, Piece
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.frames import ReportFrame
from inferreg.inference.hypotheses.restrictions import Restrictions, restrictions
from inferreg.records import Array


class TermHypothesis(NamedTuple):
    """What a line of an ANOVA table tests, as orthonormal rows in the basis of the fit's root.

    The larger model has θ = root·g with `omitted`·g = 0, and the smaller also `tested`·g = 0.
    """

    name: str
    tested: Array
    omitted: Array


def term_hypotheses(fit: Fit, coding: Coding, typ: int) -> list[TermHypothesis]:
    """The hypotheses of type I, II or III, in the order typed. Only III has the intercept."""
    loadings = fit.coordinates.to_user(fit.root)
    if typ == 1:
        found = _sequential(fit, coding, loadings)
    else:
        found = _adjusted(fit, coding, loadings) if typ == 2 else _unweighted(fit, coding, loadings)
    return [
        TermHypothesis(term.name, *rows)
        for term, rows in zip(coding.terms, found, strict=True)
        if typ == 3 or not is_intercept(term, coding)
    ]


def is_intercept(term: CodedTerm, coding: Coding) -> bool:
    """Whether the term is the one column that gives ones."""
    single = term.stop == term.start + 1
    return single and coding.constant is not None and bool(coding.constant[term.start])


def _columns(terms: Sequence[CodedTerm]) -> Array:
    return np.array([j for term in terms for j in range(term.start, term.stop)], dtype=np.intp)


def _orthonormal(rows: Array) -> Array:
    return np.linalg.qr(rows.T)[0].T


def _sequential(fit: Fit, coding: Coding, loadings: Array) -> Iterator[tuple[Array, Array]]:
    """Each term after those before it, and without those after it."""
    terms = sorted(coding.terms, key=lambda term: not is_intercept(term, coding))
    order = _columns(terms)
    order = order[~fit.aliased[order]]
    basis, spans, start = _orthonormal(loadings[order[::-1]])[::-1], {}, 0
    for term in terms:
        stop = start + int(np.count_nonzero(~fit.aliased[term.start : term.stop]))
        spans[term.factors], start = (basis[start:stop], basis[stop:]), stop
    return (spans[term.factors] for term in coding.terms)


def _containing(term: CodedTerm, coding: Coding) -> list[CodedTerm]:
    own = set(term.factors)
    larger = (other for other in coding.terms if len(other.factors) > len(own))
    return [other for other in larger if own.issubset(other.factors)]


def _adjusted(fit: Fit, coding: Coding, loadings: Array) -> Iterator[tuple[Array, Array]]:
    """Each term after all those that do not contain it."""
    for term in coding.terms:
        above = _containing(term, coding) if term.factors else []
        omitted, both = (
            _orthonormal(_own_part(fit, coding, terms) @ loadings[_columns(terms)])
            for terms in (above, [term, *above])
        )
        yield complement(omitted @ both.T).T @ both, omitted


def _unweighted(fit: Fit, coding: Coding, loadings: Array) -> Iterator[tuple[Array, Array]]:
    """Each term's hypothesis made orthogonal, over the cells, to those of terms that contain it.

    That is SAS's type III. With no empty cells it is the test under sum-to-zero contrasts.
    """
    cells_of = cache(partial(_cell_dummies, coding))
    for term in coding.terms:
        above = _containing(term, coding)
        if above:
            numeric = _numeric(_pieces(term, coding))
            above = [
                t for t in above if t.stop > t.start and _numeric(_pieces(t, coding)) == numeric
            ]
        columns = _columns([term, *above])
        rows = _own_part(fit, coding, [term, *above])
        if above:
            cells = np.hstack([cells_of(other)[columns] for other in above])
            higher = _own_part(fit, coding, above) @ cells[term.stop - term.start :]
            rows = complement(higher @ (rows @ cells).T).T @ rows
        yield _orthonormal(rows @ loadings[columns]), loadings[:0]


def _own_part(fit: Fit, coding: Coding, terms: Sequence[CodedTerm]) -> Array:
    """Rows on the terms' columns, that span what the model loses when the terms leave its formula.

    That is their estimable part, less any margin that the other terms would then take over: in
    ``0 + a + b`` the columns of a hold the constant, which ``0 + b`` has too.
    """
    rows = estimable_part(fit, _positions(fit, terms))
    shared = [each for term in terms for each in _shared_margins(coding, term, terms)]
    if not shared or not len(rows):
        return rows
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    margins, columns = np.hstack(shared), _columns(terms)
    own = [margins[each.used(columns)] for each in fit.predictors]
    directions = np.vstack([np.kron(np.eye(len(own))[k], each) for k, each in enumerate(own)])
    directions = directions[:, directions.any(axis=0)]
    vectors, values, _ = np.linalg.svd(rows @ (directions / np.linalg.norm(directions, axis=0)))
    return vectors[:, np.count_nonzero(values > 1e-10) :].T @ rows


def _positions(fit: Fit, terms: Sequence[CodedTerm]) -> Array:
    """Where the terms' coefficients are in θ, in each linear predictor that has them."""
    return np.concatenate([each.positions(_columns(terms)) for each in fit.blocks])


def _shared_margins(
    coding: Coding, term: CodedTerm, dropped: Sequence[CodedTerm]
) -> Iterator[Array]:
    """Columns of coefficients by which a term gives functions of the cells of terms that stay."""
    pieces = _pieces(term, coding) if term.stop - term.start > 1 else []
    if len(pieces) < 2 and not any(_is_full(c) for piece in pieces for c in piece.contrasts):
        return
    numeric = _numeric(pieces)
    for other in coding.terms:
        theirs = _pieces(other, coding)
        if _numeric(theirs) != numeric or any({*t.factors} <= {*other.factors} for t in dropped):
            continue
        variables = {variable for piece in theirs for variable in piece.variables}
        for piece in pieces:
            parts = list(zip(piece.variables, piece.contrasts, strict=True))
            if theirs and all(v in variables or _is_full(c) for v, c in parts):
                widths = _widths(coding, term, piece)
                factors = [np.eye(widths[v]) if v in variables else _ones(c) for v, c in parts]
                within = reduce(np.kron, factors[::-1])
                yield np.pad(
                    within, [(piece.start, len(coding.names) - piece.start - piece.width), (0, 0)]
                )


def _n_levels(contrast: Contrast) -> int:
    table: Any = contrast.matrix if contrast.positions is None else contrast.positions
    return np.shape(table)[-1]


def _is_full(contrast: Contrast | None) -> bool:
    """Whether a factor has a column for each level, and so spans the constant."""
    return contrast is not None and contrast.width == _n_levels(contrast)


def _ones(contrast: Any) -> Array:
    """The coefficients by which a full contrast gives the constant, as a column."""
    ones = np.ones((contrast.width, 1))
    return ones if contrast.matrix is None else np.linalg.lstsq(contrast.matrix.T, ones)[0]


def _pieces(term: CodedTerm, coding: Coding) -> list[Piece]:
    return [p for p in coding.pieces if p.width and term.start <= p.start < term.stop]


def _numeric(pieces: Sequence[Piece]) -> set[int]:
    return {v for p in pieces for v, c in zip(p.variables, p.contrasts, strict=True) if c is None}


def _cell_dummies(coding: Coding, term: CodedTerm) -> Array:
    """For each cell of a term, the coefficients that give its dummy, times the numeric factors."""
    own = _pieces(term, coding)
    levels = {
        v: _n_levels(c) for p in own for v, c in zip(p.variables, p.contrasts, strict=True) if c
    }
    numeric, widths = _numeric(own), _widths(coding, term, own[0])
    width = math.prod(widths[variable] for variable in numeric)
    margins = [
        piece
        for piece in coding.pieces
        if piece.width
        and _numeric([piece]) == numeric
        and set(piece.variables) <= {*levels, *numeric}
    ]
    grid = np.indices((width, *levels.values())).reshape(len(levels) + 1, -1)
    values: Any = dict(zip(levels, grid[1:], strict=True))
    values |= dict.fromkeys(numeric, np.ones(grid.shape[1]))
    if width > 1:
        values[max(numeric, key=widths.__getitem__)] = np.eye(width)[:, grid[0]]
    design = [np.broadcast_to(p.dense(values), (p.width, grid.shape[1])) for p in margins]
    if not any(all(c is None or _is_full(c) for c in piece.contrasts) for piece in margins):
        # Absorbed effects, or another term, hold the margin in which no factor varies.
        bare = Piece(0, width, tuple(numeric), (None,) * len(numeric))
        design.append(np.broadcast_to(bare.dense(values), (width, grid.shape[1])))
    if (
        sum(map(len, design)) != grid.shape[1]
        or not np.linalg.slogdet(np.vstack(design) * 1.0).sign
    ):
        raise FitError(
            f"Type III tests need every margin of {term.name} in the model, with a full set of "
            "contrasts. Write the factors as 'a * b', or use typ=2."
        )
    columns = np.concatenate([np.arange(p.start, p.start + p.width) for p in margins])
    dummies = np.zeros((len(coding.names), grid.shape[1]))
    dummies[columns] = np.linalg.inv(np.vstack(design).T.astype(float))[: len(columns)]
    return dummies


def _widths(coding: Coding, term: CodedTerm, piece: Piece) -> dict[int, int]:
    """How many columns each variable brings to a piece, which knows only the numbers' product."""
    widths = {v: c.width if c else 1 for v, c in zip(piece.variables, piece.contrasts, strict=True)}
    if (width := piece.width // math.prod(widths.values())) == 1:
        return widths
    narrow = {v for each in coding.pieces if each.width == 1 for v in each.variables}
    if len(wide := _numeric([piece]) - narrow) != 1:
        raise FitError(f"This test cannot split the columns of {term.name}. Compare two fits.")
    return widths | {wide.pop(): width}


def estimable_part(fit: Fit, columns: Array) -> Array:
    """Independent rows that span the estimable combinations of some of the user's coefficients."""
    coordinates, rows = fit.coordinates, np.eye(len(columns))
    if not fit.null.size:
        return rows
    null = coordinates.to_user(fit.null)
    moved = np.abs(coordinates.constant.T) @ (np.abs(coordinates.shift) @ np.abs(fit.null))
    null = np.where(np.abs(null) > 1e-11 * moved, null, 0)[columns]
    tied = null.any(axis=1)
    if not tied.any():
        return rows
    null = null[np.ix_(tied, null.any(axis=0))]
    null /= np.abs(null).max(axis=0)
    scales = np.abs(null).max(axis=1, keepdims=True)
    vectors, values, _ = np.linalg.svd(null / scales)
    free = (vectors[:, np.count_nonzero(values > 1e-8) :] / scales).T
    return np.vstack([rows[~tied], free @ rows[tied]])


class TermTests(ReportFrame):
    """A Wald test for each term: `statistic`, `pvalue`, `df_constraint`, and for F `df_denom`."""

    @property
    def table(self) -> pd.DataFrame:
        """The same numbers as a plain frame."""
        return pd.DataFrame(self)

    def summary_frame(self) -> pd.DataFrame:
        """The same numbers, headed by the distribution's name."""
        name = "F" if "df_denom" in self.columns else "chi2"
        headings = [name, f"P>{name}", "df constraint", "df denom"]
        return self.table.set_axis(headings[: self.shape[1]], axis=1)


def term_tests(
    coefficients: Coefficients,
    coding: Coding,
    use_f: bool,
    skip_single: bool,
    extra: Sequence[tuple[str, Any]],
    combined: Sequence[str],
) -> TermTests:
    """Test each term, each set of terms that share a variable, and some `extra` hypotheses."""
    terms = sorted(coding.terms, key=lambda term: term.start)
    sets: dict[str, list[CodedTerm]] = {}
    for term in terms:
        if term.stop - term.start > skip_single and len(_positions(coefficients.fit, [term])):
            sets.setdefault(term.name, []).append(term)
    for name in [combined] if isinstance(combined, str) else combined:
        label = f"{name} (all terms)" if name in sets else name
        sets[label] = [term for term in terms if _involves(term, name)]
        if not sets[label]:
            raise FormulaError(
                f"No term involves {name!r}. They are {listing(list(sets)[:-1], 10)}."
            )
    size = len(coefficients.fit.theta)
    hypotheses = {}
    for name, members in sets.items():
        columns = _positions(coefficients.fit, members)
        part = _own_part(coefficients.fit, coding, members)
        matrix = np.zeros((len(part), size))
        matrix[:, columns] = part
        hypotheses[name] = Restrictions(matrix, np.zeros(len(part)), [name])
    for name, given in extra:
        hypotheses[name] = restrictions(given, coefficients.names)
        coefficients.check_estimable(hypotheses[name])
    rows: list[list[Any]] = []
    notes = []
    for name, hypothesis in hypotheses.items():
        rows.append([np.nan, np.nan, len(hypothesis.matrix), np.nan])
        try:
            if len(hypothesis.matrix):
                test = coefficients.wald(hypothesis, use_f)
                rows[-1] = [test.statistic, test.pvalue, test.df_num, test.df_denom]
        except FitError as error:
            notes.append(f"{name}: {error}")
    headings = ["statistic", "pvalue", "df_constraint", "df_denom"]
    frame = pd.DataFrame(rows, list(hypotheses), headings).iloc[:, : 3 + use_f]
    if any(_containing(term, coding) for term in terms if term.factors):
        notes.append(
            "A term inside an interaction is tested where the other factors are at zero or at "
            "their reference levels. anova_lm gives tests that do not depend on the coding."
        )
    title = f"Wald Tests of Terms ({'F' if use_f else 'chi2'})"
    return TermTests.of(frame, title, [*notes, *coefficients.covariance.notes])


def _involves(term: CodedTerm, name: str) -> bool:
    """Whether a factor is, or mentions, a name; `x` is in `I(x ** 2)` but not in `x2`."""
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", code) for code in term.factors)
