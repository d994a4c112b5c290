"""Tests of smooths when rows come in clusters.

REML takes the rows as independent, so a smooth of something that varies between clusters bends to
their shocks and hides them from the residuals. These tests do not depend on λ: they are of the
smoothest directions of each curve, in a fit without a penalty.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from inferreg.core.fit import Fit
from inferreg.core.scores import Scores
from inferreg.covariance.base import square_root
from inferreg.covariance.few_clusters import by_default
from inferreg.covariance.leverage import Totals
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.errors import FitError
from inferreg.inference.coefficients import Coefficients
from inferreg.models.gam.smooths import SmoothTerm
from inferreg.models.gam.solver import GAMFit
from inferreg.records import Array, frozen

_CLUSTERS_FOR_A_COLUMN = 5


@frozen
class _Unpenalised(Fit):
    """One Newton step from a `penalised` fit."""

    penalised: GAMFit

    def scores(self, block: Block) -> Scores:
        regressors, residuals, weights = self.penalised.scores(block)
        moves = block.dot(self.theta - self.penalised.theta)
        return Scores(
            regressors, residuals - (moves if weights is None else moves * weights), weights
        )


def clustered_tests(
    fit: GAMFit, terms: Sequence[SmoothTerm], rows: Rows, sizes: dict[str, int]
) -> Array:
    """For each smooth: the rank and Wald statistic of its strongest test, and the p-value of all."""
    gram = rows.reduce(partial(_gram, fit))
    spans = _smoothest(fit, terms, gram, rows, sizes)
    smoothed = np.isin(range(len(gram)), [j for term in terms for j in term.columns])
    parametric = np.eye(len(gram))[:, ~smoothed & ~fit.aliased]
    tests = np.full((len(terms), 3), np.nan)
    # Where one cluster decides part of a curve, a stiffer curve may still have a test.
    for most in (None, 4, 2, 1):
        if (lacking := np.isnan(tests[:, 2])).any():
            stiffer = [span[:, :most] for span in spans]
            tests[lacking] = _tests(fit, [*stiffer, parametric], gram, rows, sizes)[lacking]
    return tests


def _tests(
    fit: GAMFit, spans: list[Array], gram: Array, rows: Rows, sizes: dict[str, int]
) -> Array:
    """The same in the fit on some `spans`, the last of which is not tested."""
    spans = [each / np.sqrt(np.vecdot(each.T @ gram, each.T)) for each in spans]
    directions = np.hstack(spans)
    axes = square_root(directions.T @ gram @ directions)[0]
    root = directions @ axes / np.sum(axes**2, axis=0)
    effects = root.T @ (gram @ fit.theta + fit.penalty * fit.theta)
    if (df_resid := fit.nobs - len(effects)) < 1:
        return np.full((len(spans) - 1, 3), np.nan)
    free = _Unpenalised.like(fit, theta=root @ effects, root=root, df_resid=df_resid, penalised=fit)
    names = rows.coding.names
    coefficients = Coefficients(names, free, by_default(free, rows, sizes, names))
    spans, tests = [root.T @ gram @ each for each in spans], []
    for j, own in enumerate(spans[:-1]):
        others = np.hstack(spans[:j] + spans[j + 1 :])
        loadings = np.linalg.qr(np.hstack([others, own]))[0][:, others.shape[1] :].T
        tests.append(_combined(coefficients, loadings, effects))
    return np.array(tests)


def _gram(fit: GAMFit, block: Block) -> Array:
    return block.gram(fit.scores(block).weights)[:-1, :-1]


def _smoothest(
    fit: GAMFit, terms: Sequence[SmoothTerm], gram: Array, rows: Rows, sizes: dict[str, int]
) -> list[Array]:
    """Each smooth's directions, the smoothest first, as many as the clusters can bear."""
    name = min(sizes, key=sizes.__getitem__)
    means, spans, between = Totals.of(fit, rows, name, sizes[name]).means, [], []
    for term in terms:
        line = np.setdiff1d(term.columns[~fit.aliased[term.columns]], term.penalised)
        bends = np.eye(len(gram))[:, term.penalised]
        bends[line] -= np.linalg.solve(gram[np.ix_(line, line)], gram[line] @ bends)
        values, vectors = np.linalg.eigh(bends.T @ gram @ bends)
        bends = bends @ vectors[:, values > 1e-10 * values[-1]]
        spans.append(span := np.hstack([np.eye(len(gram))[:, line], bends[:, ::-1]]))
        between.append(2 * np.sum((means @ span) ** 2) > np.trace(span.T @ gram @ span))
    most = max(sizes[name] // (_CLUSTERS_FOR_A_COLUMN * max(sum(between), 1)), 2)
    return [span[:, :most] if coarse else span for span, coarse in zip(spans, between, strict=True)]


def _combined(coefficients: Coefficients, loadings: Array, effects: Array) -> tuple[float, ...]:
    """Tests of the first 1, 2, 4, … directions, joined by Liu and Xie's Cauchy combination."""
    tests, size = [], len(loadings)
    for rank in [*(2**k for k in range(size) if 1.5 * 2**k <= size), size][:size]:
        with suppress(FitError):
            first = loadings[:rank]
            tests.append(coefficients.wald_in_basis(first, first @ effects, "", use_f=True))
    if not tests:
        return 1.0, np.nan, np.nan
    # A p-value near 1 would otherwise cancel any evidence from the others.
    pvalues = np.clip([test.pvalue for test in tests], 1e-300, 0.9)
    best = tests[int(pvalues.argmin())]
    combined = np.arctan2(1, np.mean(1 / np.tan(np.pi * pvalues))) / np.pi
    return best.df_num, best.statistic * best.df_num, float(combined)
