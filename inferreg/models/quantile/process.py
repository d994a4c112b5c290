"""The results of quantile regression at several quantiles."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.covariance.base import Covariance
from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.errors import FitError
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.models.quantile.results import QuantRegResults, uniqueness_notes
from inferreg.models.quantile.sandwich import joint_covariance, stacked
from inferreg.models.quantile.solver import QuantileFit, check_loss, quantile_text
from inferreg.records import UNSAVED, Array, record, stored
from inferreg.report import Table
from inferreg.results.base import Facts, Results
from inferreg.results.lazy import lazy_on_dask


@record("quantile-process")
class QuantileProcess(Results):
    """Fits at several quantiles. Tables have a column for each, and ``[q]`` is one's result.

    Attributes
    ----------
    fits
        The solver's records, in the order asked for. They share the rows and the rank of `fit`.
    find_covariances
        Gives their covariances, which take twice as long as they did, when first needed.
    """

    fit: QuantileFit
    fits: tuple[QuantileFit, ...]
    find_covariances: Callable[[Design], list[Covariance]] | None = field(
        default=None, metadata=UNSAVED
    )

    @property
    def q(self) -> Array:
        """The quantiles."""
        return np.array([fit.q for fit in self.fits])

    @stored
    def results(self) -> tuple[QuantRegResults, ...]:
        """The result at each quantile."""
        assert self.find_covariances is not None
        return tuple(
            QuantRegResults(self.model, self.model_name, fit, covariance, fit_options={"q": fit.q})
            for fit, covariance in zip(self.fits, self.find_covariances(self.design), strict=True)
        )

    def __getitem__(self, q: float) -> QuantRegResults:
        matches = np.flatnonzero(np.abs(self.q - q) < 1e-14)
        if not len(matches):
            raise KeyError(f"q = {q} was not fitted. The quantiles are {self._listed}.")
        return self.results[matches[0]]

    def __iter__(self) -> Iterator[QuantRegResults]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.fits)

    @property
    def _listed(self) -> str:
        return quantile_text(self.q)

    @property
    def _columns(self) -> pd.Index:
        return pd.Index(self.q, name="q")

    def _side_by_side(self, name: str) -> Any:
        values = np.column_stack([getattr(result, name) for result in self.results])
        return self._by_name(values, self._columns)

    @property
    def k_constant(self) -> int:
        """1 if the columns span a constant, even without an intercept, and otherwise 0."""
        return int(self.fit.constant is not None)

    @property
    def params(self) -> Any:
        """The coefficients, with a column for each quantile."""
        return self._by_name(np.column_stack([fit.params for fit in self.fits]), self._columns)

    @property
    def bse(self) -> Any:
        """Their standard errors."""
        return self._side_by_side("bse")

    @property
    def tvalues(self) -> Any:
        """Each coefficient over its standard error."""
        return self._side_by_side("tvalues")

    @property
    def pvalues(self) -> Any:
        """Two-sided p-values for each coefficient being zero."""
        return self._side_by_side("pvalues")

    @property
    def prsquared(self) -> pd.Series:
        """The pseudo-R¹ at each quantile."""
        return pd.Series([result.prsquared for result in self.results], self._columns)

    @property
    def cov_type(self) -> str:
        """The kind of covariance."""
        return self.results[0].cov_type

    @cached_property
    def _joint(self) -> Coefficients:
        covariance = joint_covariance(self.q.tolist(), [each.covariance for each in self.results])
        names = [(fit.q, name) for fit in self.fits for name in self.names]
        return Coefficients(names, stacked(self.fits), covariance)

    def _by_pair(self, values: Array, square: bool = False) -> Any:
        if not self.schema.labelled:
            return values
        index = pd.MultiIndex.from_tuples(self._joint.names, names=["q", "term"])
        return pd.DataFrame(values, index, index if square else None)

    def conf_int(self, alpha: float = 0.05) -> Any:
        """Intervals, with a row for each quantile and coefficient: columns 0 and 1 are the limits."""
        return self._by_pair(np.vstack([result.conf_int(alpha) for result in self.results]))

    def cov_params(self) -> Any:
        """The joint covariance, with a row and a column for each quantile and coefficient."""
        return self._by_pair(self._joint.spread @ self._joint.spread.T, square=True)

    def test_equal_slopes(self, names: Any = None) -> JointTest:
        """The F test that slopes are the same at every quantile, as they are if spread is equal.

        Parameters
        ----------
        names
            One coefficient or a list of them; by default all but the intercept.

        Examples
        --------
        >>> import inferreg as ir
        >>> model = ir.quantreg("foodexp ~ income", ir.datasets.load("engel"))
        >>> print(f"{model.fit(q=[0.25, 0.5, 0.75]).test_equal_slopes().statistic:.2f}")
        15.56
        """
        kept, size = ~self.fit.aliased, len(self.fits)
        in_basis = partial(np.linalg.solve, self.fit.root[kept])
        if names is not None:
            first = self.results[0].coefficients
            slopes = np.linalg.qr(first.loadings[first.chosen(np.atleast_1d(names).tolist())].T)[0]
        elif self.fit.constant is None:
            slopes = np.eye(self.fit.rank)
        else:
            slopes = np.linalg.qr(in_basis(self.fit.constant[kept, None]), "complete")[0][:, 1:]
        if size < 2 or not slopes.size:
            raise FitError("A test of equal slopes needs at least two quantiles and one slope.")
        contrasts = np.linalg.qr(np.ones((size, 1)), "complete")[0][:, 1:]
        loadings = np.kron(contrasts, slopes).T
        apart = in_basis(np.column_stack([fit.theta - self.fit.theta for fit in self.fits])[kept])
        null = f"the slopes are equal at q = {self._listed}"
        test = self._joint.wald_in_basis(loadings, loadings @ apart.T.ravel(), null, use_f=True)
        if test.df_denom == self.df_resid:
            return replace(test, df_denom=size * self.nobs - test.df_num)
        return test

    @property
    def fittedvalues(self) -> Any:
        """The predicted quantiles for each row used, which do not cross."""
        return self.predict()

    @property
    def resid(self) -> Any:
        """The response less `fittedvalues`."""
        return self._per_row(partial(_residuals, self.fits), self._columns)

    @lazy_on_dask
    def predict(
        self,
        exog: Any = None,
        transform: bool = True,
        *,
        offset: Any = None,
        exposure: Any = None,
        rearrange: bool = True,
    ) -> Any:
        """Predict each quantile: a row for each row given, and a column for each quantile.

        Planes with unequal slopes cross somewhere. Each row's predictions are therefore sorted,
        which never takes them farther from the true quantiles, unless `rearrange` is False.
        The other arguments are those of a single result's `predict`.
        """
        function = partial(_quantiles, self.fits, rearrange)
        if exog is None:
            return self._per_row(function, self._columns)
        new = self.schema.encode(exog, offset=offset, exposure=exposure, transform=transform)
        return new.wrap(self._on_new(new, function), self._columns)

    @property
    def _loss_name(self) -> str:
        return f"mean check loss at {self._listed}"

    def _loss(self, block: Block) -> Array:
        return check_loss(self.q, _residuals(self.fits, block)).mean(axis=1)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A frame with a row for each quantile and coefficient."""
        frame = pd.concat([result.tidy(alpha) for result in self.results], ignore_index=True)
        frame.insert(0, "q", np.repeat(self.q, len(self.names)))
        return frame

    def glance(self) -> pd.DataFrame:
        """A frame with a row of statistics for each quantile."""
        return pd.DataFrame([result._statistics() for result in self.results])

    def augment(self, data: Any = None) -> pd.DataFrame:
        """The model's columns on the rows used, or all of `data`, with each predicted quantile."""
        fitted = self.predict(data)
        columns = getattr(fitted, "iloc", fitted)
        return self._beside(
            data, {f"fitted_{quantile_text([q])}": columns[:, j] for j, q in enumerate(self.q)}
        )

    def _facts(self) -> tuple[Facts, Facts]:
        return [("Covariance Type", self.cov_type)], super()._facts()[0]

    def _tables(self, names: Sequence[Any], alpha: float) -> list[Table]:
        """One table, in which each coefficient has a row for each quantile."""
        tables = [result.coefficients.estimates.table(alpha) for result in self.results]
        rows = [
            ["" if i else str(name), quantile_text([fit.q]), *table.rows[j][1:]]
            for j, name in enumerate(names)
            for i, (fit, table) in enumerate(zip(self.fits, tables, strict=True))
        ]
        return [Table(rows, ["", "q", *tables[0].header[1:]])]

    def _notes(self) -> list[str]:
        errors = dict.fromkeys(note for each in self.results for note in each.covariance.notes)
        return [*super()._notes(), *errors, *uniqueness_notes(self.fits)]

    def diagnose(self) -> Any:
        """What is wrong with the fit nearest the median, most serious first, in plain words."""
        return self.results[np.argmin(np.abs(self.q - 0.5))].diagnose()


def _quantiles(fits: Sequence[QuantileFit], rearrange: bool, block: Block) -> Array:
    values = block.dot(np.column_stack([fit.theta for fit in fits]))
    if block.offset is not None:
        values += block.offset[:, None]
    if rearrange:
        values[:, np.argsort([fit.q for fit in fits])] = np.sort(values, axis=1)
    return values


def _residuals(fits: Sequence[QuantileFit], block: Block) -> Array:
    return block.y[:, None] - _quantiles(fits, True, block)
