"""Estimate the prediction error at each λ: by K folds, by leaving one out, or by a formula."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from inferreg.data.block import Block, as_proportions
from inferreg.data.design import Design
from inferreg.data.folds import fold_of
from inferreg.data.lockstep import in_step
from inferreg.data.rows import Rows
from inferreg.errors import FitError, InferregError, check_choice
from inferreg.families import Family
from inferreg.models.glm.mean import Mean
from inferreg.models.penalised.columns import ColumnProblem
from inferreg.models.penalised.fit import unit_deviances
from inferreg.models.penalised.path import Selection
from inferreg.models.penalised.problems import CrossProducts, Problem, Streamed
from inferreg.models.penalised.solver import Solver
from inferreg.parallel import parallel_map
from inferreg.progress import progress
from inferreg.records import Array

Dealer = Callable[[Block], Array]
"""Gives the fold of each of a block's rows."""

Task = tuple[int, Problem | None, CrossProducts | None]
"""A fold, the problem without it unless that is streamed, and its cross-products if known."""

_MEASURES = {"loo": "the leave-one-out squared error", "gcv": "GCV", "aic": "AIC", "bic": "BIC"}

_MOST_NUMBERS = 3e7
"""The room that the folds' cross-products may take together."""


def select_lam(
    design: Design,
    solver: Solver,
    lams: Array,
    criterion: str,
    rule: str,
    folds: Any,
    groups: Any,
    seed: Any,
) -> Selection:
    """The criterion at each of `lams`. The other arguments are those of `fit`."""
    check_choice("criterion", criterion, ("cv", *_MEASURES))
    check_choice("rule", rule, ("min", "1se"))
    if criterion != "cv":
        if folds is not None or groups is not None or rule != "min":
            raise InferregError("folds=, groups= and rule= are for criterion='cv' only.")
        values = by_formula(solver, criterion, lams)
        return Selection(criterion, rule, _MEASURES[criterion], lams, values)
    deal: Dealer
    if isinstance(folds, str) or np.ndim(folds):
        rows, sizes = design.grouped({"folds": folds})
        deal, folds = partial(_given_fold, "folds"), sizes["folds"]
        if groups is not None or folds < 2:
            raise InferregError("Give rows at least two different folds, and no groups= too.")
    else:
        if groups is None:
            rows, sizes = design.rows.numbered(), {"position": solver.rows.n}
        else:
            rows, sizes = design.grouped({"groups": groups})
        ((key, size),) = sizes.items()
        folds = max(min(10, size), 2) if folds is None else folds
        deal = partial(_dealt_fold, key, size, folds, seed)
        fold_of(np.arange(1), size, folds, seed)  # Refuses a bad number before any work.
    mean, se = cross_validate(solver, rows.mapped(as_proportions), deal, folds, lams)
    loss = Mean(solver.family).loss_name
    return Selection("cv", rule, f"the mean held-out {loss}", lams, mean, se, int(folds))


def _given_fold(key: str, block: Block) -> Array:
    return block.extras[key]


def _dealt_fold(key: str, size: int, folds: int, seed: int | None, block: Block) -> Array:
    return fold_of(block.extras[key], size, folds, seed)


def cross_validate(
    solver: Solver, rows: Rows, deal: Dealer, folds: int, lams: Array
) -> tuple[Array, Array]:
    """The mean held-out deviance at each λ, and its standard error between folds.

    `rows` are the solver's, with whatever `deal` needs. A fold's λ shrinks with its share of the
    weight, so that the penalty is as strong beside its deviance as in the fit to all rows.
    """
    total = solver.problem.moments.weight

    def held_out(rows: Rows, task: Task) -> Array:
        fold, training, test = task
        if training is None:
            training = Streamed(rows.mapped(partial(_without, deal, fold)).cached(), solver.family)
        weight = training.moments.weight
        if not weight > 0:
            raise FitError("One fold holds all the weight. Use other folds.")
        thetas = solver.path_on(training, lams * (weight / total)).thetas
        if test is not None:
            return np.append(test.evaluate(thetas)[0], test.weight)
        return rows.reduce(partial(_loss, solver.family, thetas + solver.level, deal, fold))

    if isinstance(solver.problem, Streamed):
        each = in_step(rows, held_out, [(fold, None, None) for fold in range(folds)])
    else:
        each = parallel_map(partial(held_out, rows), _tasks(solver, rows, deal, folds))
    sums = np.array(list(progress(each, "Cross-validating", folds)))
    sums = sums[sums[:, -1] > 0]
    shares, means = sums[:, -1] / sums[:, -1].sum(), sums[:, :-1] / sums[:, -1:]
    with np.errstate(invalid="ignore"):
        mean = shares @ means
        return mean, np.sqrt(shares @ (means - mean) ** 2 / (len(sums) - 1))


def _tasks(solver: Solver, rows: Rows, deal: Dealer, folds: int) -> Iterator[Task]:
    problem = solver.problem
    if isinstance(problem, ColumnProblem):
        labels = rows.per_row(deal)
        for fold in range(folds):
            weights = (labels != fold) * (1.0 if problem.weights is None else problem.weights)
            yield fold, replace(problem, weights=weights), None
    elif folds * len(rows.shift) ** 2 <= _MOST_NUMBERS and folds <= 100:
        parts = rows.reduce(partial(_products_by_fold, deal, folds))
        # Sums are exact for a column that only one fold has, which differences would not be.
        for fold, part in enumerate(parts):
            yield fold, reduce(add, parts[:fold] + parts[fold + 1 :]), part
    else:
        for fold in range(folds):
            yield fold, rows.reduce(partial(_products_without, deal, fold)), None


def _products_without(deal: Dealer, fold: int, block: Block) -> CrossProducts:
    return CrossProducts.of(block.take(np.flatnonzero(deal(block) != fold)))


def _products_by_fold(deal: Dealer, folds: int, block: Block) -> tuple[CrossProducts, ...]:
    labels = deal(block)
    return tuple(CrossProducts.of(block.take(np.flatnonzero(labels == k))) for k in range(folds))


def _without(deal: Dealer, fold: int, block: Block) -> Block:
    weights = (deal(block) != fold) * (1.0 if block.weights is None else block.weights)
    return block.reweighted(weights)


def _loss(family: Family, thetas: Array, deal: Dealer, fold: int, block: Block) -> Array:
    """The fold's deviance under each row of `thetas`, and then its weight."""
    block = block.take(np.flatnonzero(deal(block) == fold))
    weights = block.row_weights
    return np.append(np.dot(unit_deviances(family, thetas, block), weights), weights.sum())


def by_formula(solver: Solver, criterion: str, lams: Array) -> Array:
    """The criterion at each λ: "loo", "gcv", "aic" or "bic"."""
    problem, penalty = solver.problem, solver.penalty
    nobs, weight, *_ = problem.moments
    if criterion in ("loo", "gcv") and (penalty.l1_ratio or not problem.linear):
        raise InferregError(
            f"criterion={criterion!r} is for ridge with a Gaussian response, whose fitted values "
            "are linear in it. Use 'cv', 'aic' or 'bic'."
        )
    if criterion == "loo":
        return solver.spectrum.press(solver.rows, lams) / weight
    if criterion != "gcv" and not solver.family.discrete and np.sum(~penalty.held) >= nobs:
        raise FitError(
            f"{criterion.upper()} needs more rows than columns: a fit with no error left would "
            "always win. Use criterion='cv'."
        )
    _, thetas, deviances, _ = solver.path(lams)
    edf = solver.edf(lams, thetas)
    if np.isnan(edf).any():
        raise FitError("The design is too large for its degrees of freedom. Use criterion='cv'.")
    with np.errstate(divide="ignore"):
        if criterion == "gcv":
            return deviances / weight / (1 - edf / nobs) ** 2
        misfit = deviances if solver.family.discrete else nobs * np.log(deviances / nobs)
    return misfit + edf * (2 if criterion == "aic" else np.log(nobs))
