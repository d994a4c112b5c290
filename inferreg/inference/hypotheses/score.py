"""Rao's score test, which needs only the fit of the smaller model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.core.fit import Fit
from inferreg.core.likelihood import LikelihoodFit
from inferreg.core.newton import inverse_root
from inferreg.core.parameters import Coordinates
from inferreg.core.scores import Scores
from inferreg.covariance.specification import Specification
from inferreg.covariance.standard import ASYMPTOTIC
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.mask import numbers
from inferreg.data.products import from_stacked
from inferreg.errors import DataError, FitError, silenced
from inferreg.formula.coding import Coding
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.records import Array, frozen

_JOB, _NULL = "A score test", "the added columns have no effect"
_SPANNED = 1e-9
"""The share of an added column's information below which the model explains it fully."""


@dataclass(frozen=True, eq=False, repr=False)
class ScoreTest(JointTest):
    """A score test. It also unpacks as its statistic and p-value."""

    @property
    def k_constraint(self) -> float:
        """The number of restrictions."""
        return self.df_num

    def __iter__(self) -> Iterator[float]:
        return iter((self.statistic, self.pvalue))

    def __getitem__(self, place: int) -> float:
        return tuple(iter(self))[place]


def read_columns(design: Design, given: Any) -> Array:
    """New columns on the rows used, each a row of the array. They may be given by name."""
    if isinstance(given, str):
        given = [given]
    if not (isinstance(given, list | tuple) and all(isinstance(each, str) for each in given)):
        labelled = isinstance(given, pd.DataFrame | pd.Series)
        given = [each if labelled else each.to_numpy() for _, each in pd.DataFrame(given).items()]
    found = [numbers(design.per_row(each, "exog_extra"), "exog_extra") for each in given]
    if not found or not np.isfinite(found).all():
        raise DataError(
            "exog_extra needs a finite number on every row of the fit. Fit the model without the "
            "rows where it has none."
        )
    return np.array(found)


def omitted(
    fit: LikelihoodFit, design: Design, columns: Array, asked: Specification, observed: bool | None
) -> ScoreTest:
    """Test that some more columns add nothing, under a covariance of the rows' scores."""
    scores = _efficient_scores(fit, design.rows.collect(_JOB), columns, observed)
    size = len(scores)
    viewed = design.viewed(lambda rows: rows.numbered().mapped(partial(_as_columns, scores)))
    total = _Total(
        coordinates=Coordinates.unshifted(viewed.rows),
        params=np.zeros(size),
        theta=np.zeros(size),
        root=np.eye(size),
        null=np.zeros((size, 0)),
        dispersion=fit.dispersion,
        nobs=fit.nobs,
        df_resid=fit.df_resid,
        constant=None,
    )
    with silenced():
        found = ASYMPTOTIC.covariance(total, viewed, _for_scores(asked))
    notes = () if found.name == "nonrobust" else (f"The scores have the {found.name} covariance.",)
    test = Coefficients(range(size), total, found).wald_in_basis(
        total.root, scores.sum(axis=1), _NULL, use_f=found.df < np.inf
    )
    return ScoreTest("Score Test", _NULL, test.statistic, size, test.df_denom, notes)


def at_restricted(
    fit: LikelihoodFit, design: Design, theta: Array, size: int, observed: bool | None
) -> ScoreTest:
    """The classical test of `size` restrictions, from the estimate θ under them."""
    expected = fit.expected is fit and fit.single_index if observed is None else not observed
    point = fit.objective(design).at(theta, expected)
    if not np.isfinite(point.value):
        raise FitError("params_constrained gives means outside the family's range.")
    scale = fit.dispersion
    if fit.estimated_scale:
        scale = fit.objective(design).at(theta, True).pearson / (fit.df_resid + size)
    statistic = np.sum((point.score @ _inverse_root(point.information)) ** 2) / scale
    return ScoreTest("Score Test", "the restrictions hold", float(statistic), size)


def _efficient_scores(
    fit: LikelihoodFit, block: Block, columns: Array, observed: bool | None
) -> Array:
    """The rows' scores for the new coefficients less their regression on the model's own.

    There is a row of the array for each direction that is new, and their information is I.
    """
    slopes, information = fit.predictor_terms(block, observed)
    if fit.k_constant:
        columns = columns - columns.mean(axis=1, keepdims=True)
    lengths = np.einsum("ttn,jn->tj", abs(information[:, : len(slopes)]), columns**2).ravel() ** 0.5
    lengths[lengths == 0] = 1
    columns = fit.projection.applied(block.reweighted(information[0, 0]), columns)
    root, by_row = fit.root, information.transpose(2, 0, 1)
    if fit.single_index:
        basis = fit.projection(block).dot(root)
        root = root @ _inverse_root(basis.T * information[0, 0] @ basis)
    cross = np.vstack([columns @ each for each in fit.jacobian(block, root, by_row)])
    own = np.block([[columns * w @ columns.T for w in each[: len(slopes)]] for each in information])
    values, vectors = np.linalg.eigh((own - cross @ cross.T) / np.outer(lengths, lengths))
    if values[0] < -_SPANNED:
        raise _indefinite()
    if not (new := values > _SPANNED).any():
        raise FitError("The model already spans the columns of exog_extra. Add others.")
    scores = np.vstack([columns * each for each in slopes])
    scores -= cross @ fit.scores(block).along(root).T
    return (vectors[:, new] / values[new] ** 0.5).T / lengths @ scores


def _inverse_root(information: Array) -> Array:
    if (root := inverse_root(information)) is None:
        raise _indefinite()
    return root


def _indefinite() -> FitError:
    return FitError(
        "The observed information is not positive under the null hypothesis, so there is no score "
        "test. Fit the larger model and use compare_lr_test; or, in a GLM, pass observed=False."
    )


def _for_scores(asked: Specification) -> Specification:
    """The plain form of a sandwich. Scores under the null hypothesis need no leverages."""
    kind = str(asked.kind).upper()
    if kind in ("CLUSTER", "CR2") or (asked.kind is None and asked.clustered):
        return Specification("cluster", {"groups": asked.options.get("groups")}, False)
    return replace(asked, kind="HC1") if kind in ("HC2", "HC3") else asked


def _as_columns(scores: Array, block: Block) -> Block:
    columns = np.vstack([scores[:, block.extras["position"]], np.zeros(block.n)])
    return from_stacked(columns, Coding.of_matrix(range(len(scores))), block)


@frozen
class _Total(Fit):
    """The sum of the columns of its rows, which are scores."""

    def scores(self, block: Block) -> Scores:
        return Scores(block, np.ones(block.n))
