"""The regression of the response on every column and instrument, from which all else follows.

Its triangular factor gives each variable's coordinates in one orthonormal basis: first that of the
exogenous columns, then what the excluded instruments add, then the rest. Every estimator and test
is a small problem in those coordinates. Only a robust covariance reads the rows again.
"""

from collections.abc import Callable
from dataclasses import field
from functools import partial

import numpy as np

from inferreg.core.factorise import Factorisation, by_qr, invert_upper
from inferreg.core.least_squares import LinearFit
from inferreg.core.scores import Scores
from inferreg.covariance.specification import Specification
from inferreg.covariance.standard import WITH_T
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.instruments import Instrumentation
from inferreg.data.rows import SHIFT_ROWS, Rows, rough_means
from inferreg.errors import silenced
from inferreg.inference.coefficients import Coefficients
from inferreg.records import Array, frozen

_ROUNDING, _DERIVED = 1e-14, 1e-9
"""The relative error of a column that has a direction of its own, and of one made from others."""


@frozen
class Auxiliary(LinearFit):
    """A regression among the joint one's variables, whose `residual` is a combination of them."""

    residual: Array = field(kw_only=True)

    def scores(self, block: Block) -> Scores:
        seen = self.projection(block)
        residuals = seen.dot(self.residual[:-1]) + self.residual[-1] * seen.target
        return Scores(seen, block.weighted(residuals), block.weights)


@frozen
class Joint:
    """The design's `size` columns, the excluded instruments and the response, in one basis.

    Attributes
    ----------
    widened, fit
        What adds the instruments to a block, and the regression on such blocks.
    table
        A column of coordinates for each of those variables.
    endogenous, order
        The positions of the endogenous columns; and of all `size`, with those last.
    n_exogenous, n_instruments
        The rank of the exogenous columns, and what the excluded instruments add to it.
    """

    widened: Callable[[Block], Block]
    fit: LinearFit
    table: Array
    size: int
    endogenous: Array
    order: Array
    n_exogenous: int
    n_instruments: int

    @classmethod
    def of(cls, rows: Rows, given: Instrumentation, solver: Callable[[Rows], LinearFit]) -> "Joint":
        """Run the regression with a `solver` that absorbs any effects."""
        size, order = len(rows.shift), given.coding.priority
        shift = np.pad(rows.shift, (0, len(order) - size))
        if given.coding.constant is not None:
            shift[size:] = rough_means(given.widened(shift, rows.sample(SHIFT_ROWS)))[0][size:]
        widened = partial(given.widened, shift)
        fit = solver(rows.mapped(widened))
        kept = order[~fit.aliased[order]]
        triangle = invert_upper(np.triu(fit.root[kept]))
        table = np.zeros((fit.rank + 1, len(order) + 1))
        table[:-1, kept] = triangle
        table[:-1, np.flatnonzero(fit.aliased)] = -triangle @ fit.null[kept]
        table[:, -1] = *(triangle @ fit.centred[kept]), fit.rss**0.5
        excluded = int(np.sum(kept >= size))
        exogenous = int(np.sum(~np.isin(kept, given.endogenous))) - excluded
        return cls(
            widened, fit, table, size, given.endogenous, order[order < size], exogenous, excluded
        )

    @property
    def excluded(self) -> slice:
        """The coordinates that the excluded instruments add."""
        return slice(self.n_exogenous, self.n_exogenous + self.n_instruments)

    @property
    def instruments(self) -> Array:
        """An orthonormal basis of all the instruments, in coordinates."""
        return np.eye(len(self.table), self.excluded.stop)

    def unaliased(self, aliased: Array) -> Array:
        """The positions of those endogenous columns that are not `aliased`."""
        return self.endogenous[~aliased[self.endogenous]]

    def df_resid(self, rank: int) -> float:
        """The residual degrees of freedom of a regression of this rank."""
        return self.fit.df_resid + self.fit.rank - rank

    def residual(self, theta: Array) -> Array:
        """The combination of the variables that is y − Xθ."""
        return np.append(np.pad(-theta, (0, self.table.shape[1] - 1 - self.size)), 1)

    def as_columns(self, coordinates: Array) -> Array:
        """The combinations of the columns and instruments that have these coordinates."""
        return self.fit.root @ coordinates[:-1]

    def regress(self, basis: Array | None = None, added: Array | None = None) -> Factorisation:
        """Least squares on the design, after projection on a `basis` or with columns `added`."""
        columns, response = self.table[:, : self.size], self.table[:, -1]
        errors = np.where(self.fit.aliased[: self.size], _DERIVED, _ROUNDING)
        if added is not None:
            columns = np.hstack([columns, added])
            errors = np.append(errors, [_DERIVED] * len(added.T))
        lengths = np.linalg.norm(columns, axis=0)
        if basis is not None:
            columns = basis.T @ columns
            response = response @ basis
            errors[self.endogenous] = _DERIVED / 10
        order = np.append(self.order, np.arange(self.size, len(errors)))
        return by_qr(np.column_stack([columns, response]), errors * lengths, order)

    def auxiliary(
        self, design: Design, asked: Specification, basis: Array, residual: Array
    ) -> Coefficients:
        """A regression on an orthonormal `basis` that leaves a `residual`, with its covariance."""
        left, df_resid = self.table @ residual, self.df_resid(basis.shape[1])
        fit = Auxiliary.like(
            self.fit,
            root=self.as_columns(basis),
            residual=residual,
            df_resid=df_resid,
            dispersion=float(left @ left) / df_resid,
        )
        wide = design.viewed(lambda rows: rows.mapped(self.widened))
        with silenced():
            return Coefficients((), fit, WITH_T.covariance(fit, wide, asked))

    def unexplained(self, combination: Array, basis: Array) -> Array:
        """What a regression on an orthonormal `basis` leaves of a combination of the variables."""
        fitted = self.as_columns(basis @ (self.table @ combination @ basis))
        return combination - np.append(fitted, 0)
