"""A fit as a regression of its residuals on its design, to which columns can be added.

For least squares, the test of the added columns is the exact F test. For any other fit the
residuals are its scores over its weights, and the test is the score test.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from inferreg.core.least_squares import least_squares
from inferreg.covariance.specification import Specification
from inferreg.covariance.standard import WITH_T
from inferreg.data.block import Block
from inferreg.data.design import MemoryDesign
from inferreg.data.rows import MemoryRows
from inferreg.diagnostics.columns import extended, numeric_variables
from inferreg.diagnostics.fitted import Fitted, in_memory, inferential, is_plain
from inferreg.diagnostics.refits import covariance_options, refit
from inferreg.errors import FitError
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.records import Array

Span = slice | Array
AddedColumns = Callable[[Span], Array]
"""Gives some new columns on some of the rows, as the rows of an array."""

_SPANNED = 1e-9
"""The share of an added column's sum of squares below which the design explains it fully."""


class Gains(NamedTuple):
    """For each set of added columns: the fall in the sum of squares, its degrees of freedom,
    the columns' coefficients, and the change that they bring to the model's own."""

    gain: Array
    df: Array
    coefficients: Array
    changes: Array


class Working:
    """A fit's residuals, weights and design, in memory.

    Attributes
    ----------
    data
        All the rows, as the user gave them.
    rows
        The regression: its columns are those that the solver saw, its response is the working
        residual, and its weights are the information's.
    rough
        Whether the leverage due to several large absorbed factors may be approximate.
    linear, closed_form
        Whether the regression is the fit itself; and whether it is at least its last step.
    """

    def __init__(self, result: Fitted, job: str, rough: bool = False) -> None:
        self.result: Any = inferential(result, job)
        self.job, self.fit, self.design = job, result.fit, in_memory(result, job)
        self.data = self.design.rows.collect(job)
        self.n, self.counts, self.rough = self.data.n, self.data.counts, rough
        self.linear, self.closed_form = self.fit.quadratic, self.fit.reweighted
        self._seen, scores, information = self.fit.expected.scores(self.data)
        self._own, self.weights = MemoryRows(self.data), self._seen.weights
        if self.family:
            self.weights = np.maximum(information, 1e-300)
        self.residuals = scores if self.weights is None else scores / self.weights
        self.rows = MemoryRows(
            self._seen.with_(y=self.residuals, y_shift=0.0, offset=None).reweighted(self.weights)
        ).numbered()

    @property
    def family(self) -> bool:
        """Whether the weights come from a family's variance."""
        return self.closed_form and not self.linear

    @cached_property
    def root(self) -> Array:
        """B such that BBᵀ inverts the expected information, with any penalty."""
        return self.fit.root if self.fit.expected is self.fit else self._projection

    @cached_property
    def _projection(self) -> Array:
        """B such that ZB has orthonormal columns under the regression's weights."""
        if is_plain(self.fit) and self.fit.expected is self.fit:
            return self.fit.root
        return least_squares(self.rows).root

    @property
    def precision(self) -> Array | float:
        """The weight of one copy of each row."""
        if self.weights is None:
            return 1.0
        return self.weights if self.counts is None else self.weights / self.counts

    @cached_property
    def pearson(self) -> Array:
        """The residuals, scaled to have one variance if the model is right."""
        if self.family:
            return self._own.per_row(partial(self.fit.residuals, kind="pearson"))
        sampling = 1.0 if self.data.sampling is None else self.data.sampling
        return self.residuals * np.sqrt(self.precision / sampling)

    @cached_property
    def rss(self) -> float:
        """The weighted sum of squared residuals."""
        return self.total(self.pearson**2)

    @property
    def known_scale(self) -> bool:
        """Whether the dispersion is fixed, as a binomial or Poisson model's is."""
        return self.family and self.fit.dispersion == 1

    @property
    def exact(self) -> bool:
        """Whether the residuals are only rounding error."""
        return self.fit.exact or self.rss == 0

    @cached_property
    def predictor(self) -> Array:
        """The linear predictor, offset included."""
        return self._own.per_row(self.fit.predictor)

    @cached_property
    def variables(self) -> dict[str, Array]:
        """The numeric predictors."""
        return numeric_variables(self.result, self.data)

    @cached_property
    def leverage(self) -> Array:
        """The diagonal of the hat matrix; with frequency weights, that of one copy of the row."""
        leverage = self.rows.per_row(partial(_leverage, self.root))
        leverage += self.fit.projection.leverage(self.data, self.weights, self.rough)
        return np.minimum(leverage if self.counts is None else leverage / self.counts, 1)

    def along(self, coefficients: Array) -> Array:
        """The regression's columns times a vector or a matrix."""
        return self.rows.per_row(lambda block: block.dot(coefficients))

    def neighbour_leverage(self) -> float:
        """The sum of the hat matrix's entries beside its diagonal, all but one for each block."""
        return self.rows.reduce(partial(_neighbours, self.root))

    def total(self, values: Array) -> float:
        """The sum of a value for each row, counting frequency weights."""
        return float(values.sum() if self.counts is None else (values * self.counts).sum())

    def check_inexact(self) -> None:
        """Refuse a fit with no residuals to look at."""
        if self.exact:
            raise FitError(f"The fit is exact, so {self.job} has no residuals to examine.")

    def test_added(
        self, columns: AddedColumns, title: str, null: str, covariance: dict[str, Any] | None = None
    ) -> JointTest:
        """Test that some more columns add nothing, under the result's `covariance` options or others."""
        self.check_inexact()
        options = dict(covariance or covariance_options(self.result))
        if not self.closed_form and "groups" not in options.get("cov_kwds", ()) and not covariance:
            # The result's own kind of covariance has no meaning for a regression of its scores.
            options = options if options["cov_type"] == "survey" else {"cov_type": "HC0"}
        options["use_t"] = not self.known_scale or "groups" in options.get("cov_kwds", ())
        larger = (self._refitted if self.linear else self._scored)(columns, options)
        fit, added = larger.fit, larger.fit.rank - self._projection.shape[1]
        if added <= 0:
            raise FitError(
                f"There is no {title}: the model already spans the columns that it would add, "
                "as a model of group means does."
            )
        if fit.dispersion == 0:
            return JointTest(title, null, np.inf, added, fit.df_resid)
        # Columns claim their place in order, so the new ones own the end of the basis.
        effects = np.linalg.solve(fit.root[~fit.aliased], fit.centred[~fit.aliased])[-added:]
        test = larger.wald_in_basis(np.eye(fit.rank)[-added:], effects, null, options["use_t"])
        return replace(test, title=title)

    def _with(self, columns: AddedColumns) -> MemoryDesign:
        return self.design.with_rows(append_columns(self.design.memory.numbered(), columns))

    def _refitted(self, columns: AddedColumns, options: dict[str, Any]) -> Any:
        return refit(self.result, self._with(columns), options).coefficients

    def _scored(self, columns: AddedColumns, options: dict[str, Any]) -> Any:
        rows = append_columns(self.rows, columns)
        fit = least_squares(rows)
        if fit.df_resid <= 0:
            raise FitError(f"{self.job} needs more rows than its {fit.rank} columns.")
        if self.known_scale:
            fit = replace(fit, dispersion=1.0)
        design = replace(self.design, memory=rows, source=self.design.frame(self.job), kept=None)
        return Coefficients(
            rows.coding.names, fit, WITH_T.covariance(fit, design, Specification.of(**options))
        )

    def as_seen(self, columns: AddedColumns) -> AddedColumns:
        """New columns as the solver would see them: less any absorbed effects, or whitened."""
        if self._seen is self.data:
            return columns
        whole = columns(slice(None))
        seen = self.fit.projection.applied(self.data, whole)
        if self.fit.projection.rank:
            # What is left of a column that the effects explain is rounding error.
            seen[np.vecdot(seen, seen) < 1e-18 * np.vecdot(whole, whole)] = 0
        return lambda rows: seen[:, rows]

    def gains(self, columns: AddedColumns, width: int) -> Gains:
        """Add each run of `width` columns, `as_seen`, by itself, all in one pass over the rows."""
        return gains(self.rows, self._projection, columns, width)

    def classical(self, gain: float, df: int) -> JointTest:
        """The test of one of the `gains`, if the errors are independent and equally spread."""
        if self.known_scale:
            return JointTest("", "", gain, df)
        df_resid = self.fit.df_resid - df
        scale = max(self.rss - gain, 1e-15 * self.rss) / df_resid
        return JointTest("", "", gain / df / scale, df, df_resid)


def gains(rows: MemoryRows, root: Array, columns: AddedColumns, width: int) -> Gains:
    """`Working.gains` for any numbered rows, whose columns times `root` are orthonormal."""
    cross, squares, scores, own = rows.reduce(partial(_products, columns, width))
    explained = (cross @ root).reshape(len(squares), width, -1)
    sizes = np.sqrt(np.einsum("tii->ti", squares))
    sizes[sizes == 0] = 1
    left = squares - explained @ explained.transpose(0, 2, 1)
    values, vectors = np.linalg.eigh(left / sizes[:, :, None] / sizes[:, None])
    scores = (scores.reshape(-1, width) - explained @ (own @ root)) / sizes
    effects, new = np.einsum("tij,ti->tj", vectors, scores), values > _SPANNED
    solved = effects / np.where(new, values, np.inf)
    coefficients = np.einsum("tij,tj->ti", vectors, solved) / sizes
    changes = -np.einsum("ti,tir->tr", coefficients, explained) @ root.T
    return Gains((effects * solved).sum(axis=1), new.sum(axis=1), coefficients, changes)


def span(block: Block) -> Span:
    """Where a block of numbered rows lies among them all."""
    positions = block.extras["position"]
    start, stop = int(positions[0]), int(positions[-1]) + 1
    return slice(start, stop) if stop - start == block.n else positions


def append_columns(rows: MemoryRows, columns: AddedColumns) -> MemoryRows:
    """Numbered rows with more columns, which are made a block at a time."""
    return rows.mapped(partial(_extend, columns))


def standardised(values: Array) -> Array:
    """Values with mean 0 and, unless they are all equal, variance 1."""
    centred = values - values.mean()
    spread = np.sqrt(np.einsum("i,i", centred, centred) / len(values))
    return centred / spread if spread > 1e-14 * abs(values[0]) else np.zeros(len(values))


def _leverage(root: Array, block: Block) -> Array:
    basis = block.dot(root)
    return block.weighted(np.einsum("ij,ij->i", basis, basis))


def _neighbours(root: Array, block: Block) -> float:
    basis = block.dot(root)
    if block.weights is not None:
        basis *= np.sqrt(block.weights)[:, None]
    return float(np.einsum("ij,ij", basis[1:], basis[:-1]))


def _extend(columns: AddedColumns, block: Block) -> Block:
    return extended(block, columns(span(block)))


def _products(columns: AddedColumns, width: int, block: Block) -> tuple[Array, Array, Array, Array]:
    """Weighted products of new columns C: CᵀZ, CᵀC within each run, Cᵀr; and Zᵀr."""
    added = columns(span(block))
    weighted = block.weighted(added)
    if block.coding.sparse_pieces:
        cross = np.array([block.tdot(column) for column in weighted])
    else:
        cross = np.dot(weighted, block.matrix())
    runs = (-1, width, block.n)
    squares = np.einsum("tin,tjn->tij", weighted.reshape(runs), added.reshape(runs))
    own = block.tdot(block.weighted(block.y))
    return cross, squares, np.dot(weighted, block.y), own
