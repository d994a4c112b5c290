"""The results of quantile regression at several quantiles."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from inferreg.arguments import Labelled, Names, NewRows, PerRow
from inferreg.core.fit import Fit
from inferreg.covariance.base import Covariance
from inferreg.data.block import Block
from inferreg.data.model_data import ModelData
from inferreg.errors import FitError, NoRows, check_choice
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.models.quantile.results import QuantRegResults
from inferreg.models.quantile.sandwich import joint_covariance, stacked
from inferreg.models.quantile.solver import QuantileFit, check_loss, quantile_text, uniqueness_notes
from inferreg.records import UNSAVED, Array, frozen, record, stored
from inferreg.report import Table
from inferreg.results.base import Results
from inferreg.results.lazy import lazy_on_dask
from inferreg.results.statistics import Statistic, TableColumn

if TYPE_CHECKING:
    from inferreg.diagnostics.diagnose import Diagnosis


@frozen
class ProcessFit(Fit):
    """The fit at the first of some `quantiles`, which predicts at them all.

    `thetas` and `estimates` are `theta` and `params` with a column for each.
    """

    quantiles: Array
    thetas: Array
    estimates: Array
    rearrange: bool = field(default=True, metadata=UNSAVED)

    def predict(self, block: Block, theta: Array | None = None) -> Array:
        values = block.dot(self.thetas)
        if block.offset is not None:
            values += block.offset[:, None]
        if self.rearrange:
            values[:, np.argsort(self.quantiles)] = np.sort(values, axis=1)
        return values

    def residuals(self, block: Block, kind: str = "response") -> Array:
        return block.y[:, None] - self.predict(block)

    def loss(self, block: Block) -> Array:
        return check_loss(self.quantiles, self.residuals(block)).mean(axis=1)

    @property
    def loss_name(self) -> str:
        return f"mean check loss at {quantile_text(self.quantiles)}"


@record("quantile-process")
class QuantileProcess(Results):
    """Fits at several quantiles. Tables have a column for each, and ``[q]`` is one's result.

    Attributes
    ----------
    slopes_factor
        The small-sample factor in the statistic of `test_equal_slopes`.
    """

    fit: ProcessFit
    _pending: tuple[Sequence[QuantileFit], Callable[[], list[Covariance]]] | None = field(
        default=None, metadata=UNSAVED
    )

    slopes_factor: float = field(default=1.0, kw_only=True)

    @classmethod
    def of(
        cls,
        model: ModelData,
        fits: Sequence[QuantileFit],
        covariances: Callable[[], list[Covariance]],
        calibrated: bool,
    ) -> Self:
        """The process of some fits. Their covariances take longer, and wait until they are needed."""
        thetas, estimates = (
            np.array(each).T for each in zip(*((f.theta, f.params) for f in fits), strict=True)
        )
        quantiles = np.array([each.q for each in fits])
        fit = ProcessFit.like(fits[0], quantiles=quantiles, thetas=thetas, estimates=estimates)
        # Fits with few rows between them share rows, and differ less than in large samples.
        crowding = fit.rank * (len(fits) - 1) / (fit.nobs * np.ptp(quantiles) or 1)
        factor = 1 + calibrated * 0.4 * min(float(crowding), 0.2)
        return cls(model, "QuantReg", fit, (fits, covariances), slopes_factor=factor)

    @property
    def q(self) -> Array:
        """The quantiles."""
        return self.fit.quantiles.copy()

    @stored
    def results(self) -> tuple[QuantRegResults, ...]:
        """The result at each quantile."""
        if self._pending is None:
            raise NoRows("The file lacks the fits at each quantile. Fit the model again.")
        fits, covariances = self._pending
        return tuple(
            QuantRegResults(self.model, self.model_name, fit, covariance, fit_options={"q": fit.q})
            for fit, covariance in zip(fits, covariances(), strict=True)
        )

    @property
    def _fits(self) -> list[QuantileFit]:
        return [each.fit for each in self.results]

    def __getitem__(self, q: float) -> QuantRegResults:
        matches = np.flatnonzero(np.abs(self.q - q) < 1e-14)
        if not len(matches):
            raise KeyError(f"q = {q} was not fitted. The quantiles are {self._listed}.")
        return self.results[matches[0]]

    def __iter__(self) -> Iterator[QuantRegResults]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.q)

    @property
    def _listed(self) -> str:
        return quantile_text(self.q)

    @property
    def _outcomes(self) -> pd.Index:
        return pd.Index(self.q, name="q")

    def _side_by_side(self, name: str) -> Any:
        values = np.column_stack([getattr(result, name) for result in self.results])
        return self._by_name(values, self._outcomes)

    @property
    def params(self) -> Labelled:
        """The coefficients, with a column for each quantile."""
        return self._by_name(self.fit.estimates, self._outcomes)

    @property
    def bse(self) -> Labelled:
        """Their standard errors."""
        return self._side_by_side("bse")

    @property
    def tvalues(self) -> Labelled:
        """Each coefficient over its standard error."""
        return self._side_by_side("tvalues")

    @property
    def pvalues(self) -> Labelled:
        """Two-sided p-values for each coefficient being zero."""
        return self._side_by_side("pvalues")

    @property
    def prsquared(self) -> pd.Series:
        """The pseudo-R¹ at each quantile."""
        return pd.Series([result.prsquared for result in self.results], self._outcomes)

    @property
    def cov_type(self) -> str:
        """The kind of covariance."""
        return self.results[0].cov_type

    @cached_property
    def _joint(self) -> Coefficients:
        covariance = joint_covariance(self.q.tolist(), [each.covariance for each in self.results])
        names = [(fit.q, name) for fit in self._fits for name in self.names]
        return Coefficients(names, stacked(self._fits), covariance)

    def _by_pair(self, values: Array, square: bool = False) -> Any:
        if not self.schema.labelled:
            return values
        index = pd.MultiIndex.from_tuples(self._joint.names, names=["q", "term"])
        return pd.DataFrame(values, index, index if square else None)

    def conf_int(self, alpha: float = 0.05) -> Labelled:
        """Intervals, with a row for each quantile and coefficient.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        The lower and upper limits, as columns 0 and 1.
        """
        return self._by_pair(np.vstack([result.conf_int(alpha) for result in self.results]))

    def cov_params(self) -> Labelled:
        """The joint covariance, with a row and a column for each quantile and coefficient."""
        return self._by_pair(self._joint.cov_factor @ self._joint.cov_factor.T, square=True)

    def test_equal_slopes(self, names: Names | None = None) -> JointTest:
        """The F test that slopes are the same at every quantile, as they are if spread is equal.

        Parameters
        ----------
        names
            One coefficient or a list of them; by default all but the intercept.

        Returns
        -------
        The test, with its `statistic` and `pvalue`.

        Examples
        --------
        >>> import inferreg as ir
        >>> model = ir.quantreg("foodexp ~ income", ir.datasets.load("engel"))
        >>> print(f"{model.fit(q=[0.25, 0.5, 0.75]).test_equal_slopes().statistic:.2f}")
        11.07
        """
        kept, size = ~self.fit.aliased, len(self._fits)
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
        apart = in_basis(np.column_stack([fit.theta - self.fit.theta for fit in self._fits])[kept])
        null = f"the slopes are equal at q = {self._listed}"
        test = self._joint.wald_in_basis(loadings, loadings @ apart.T.ravel(), null, use_f=True)
        test = replace(test, statistic=test.statistic * self.slopes_factor)
        if test.df_denom == self.df_resid:
            return replace(test, df_denom=size * self.nobs - test.df_num)
        return test

    @lazy_on_dask
    def predict(
        self,
        exog: NewRows = None,
        transform: bool = True,
        *,
        which: str = "mean",
        offset: PerRow = None,
        exposure: PerRow = None,
        rearrange: bool = True,
    ) -> Labelled:
        """Predict each quantile: a row for each row given, and a column for each quantile.

        Fits with unequal slopes cross somewhere. Each row's predictions are therefore sorted,
        which never takes them farther from the true quantiles, unless `rearrange` is False.

        Parameters
        ----------
        exog, transform, which, offset, exposure
            As for a single result's `predict`.
        rearrange
            False leaves each row's predictions unsorted.

        Returns
        -------
        The predictions, with the rows' index if they have one.
        """
        check_choice("which", which, ("mean", "linear"))
        fit, new = (
            replace(self.fit, rearrange=rearrange),
            self._encode(exog, transform, offset, exposure),
        )
        return self._on_rows(new, fit, fit.predict, self._outcomes)

    def tidy(self, alpha: float = 0.05, *, exponentiate: bool = False) -> pd.DataFrame:
        """A frame with a row for each quantile and coefficient.

        Parameters
        ----------
        alpha
            One less the level of the intervals.
        exponentiate
            Give odds ratios or rate ratios, exp(coef).

        Returns
        -------
        The estimates with their standard errors, tests and intervals, where those exist.
        """
        frame = pd.concat(
            [result.tidy(alpha, exponentiate=exponentiate) for result in self.results],
            ignore_index=True,
        )
        frame.insert(0, "q", np.repeat(self.q, len(self.names)))
        return frame

    def glance(self) -> pd.DataFrame:
        """A frame with a row of statistics for each quantile."""
        return pd.concat([result.glance() for result in self.results], ignore_index=True)

    def augment(self, data: NewRows = None) -> pd.DataFrame:
        """The model's columns on the rows used, or all of `data`, with each predicted quantile.

        Parameters
        ----------
        data
            A table to predict for. By default, the rows used in the fit.

        Returns
        -------
        A new frame.
        """
        fitted = self.predict(data)
        columns = getattr(fitted, "iloc", fitted)
        return self._beside(
            data, {f"fitted_{quantile_text([q])}": columns[:, j] for j, q in enumerate(self.q)}
        )

    def _statistics(self) -> Iterator[Statistic]:
        yield Statistic.fact("Covariance Type", self.cov_type, left=True)
        yield from (each.but(left=False) for each in super()._statistics())

    def _table_columns(self, alpha: float) -> Iterator[TableColumn]:
        return (column for each in self.results for column in each._table_columns(alpha))

    def _tables(self, names: Sequence[Any], alpha: float, exponentiate: bool) -> list[Table]:
        """One table, in which each coefficient has a row for each quantile."""
        tables = [result._tables(names, alpha, exponentiate)[0] for result in self.results]
        rows = [
            ["" if i else str(name), quantile_text([fit.q]), *table.rows[j][1:]]
            for j, name in enumerate(names)
            for i, (fit, table) in enumerate(zip(self._fits, tables, strict=True))
        ]
        return [Table(rows, ["", "q", *tables[0].header[1:]])]

    def _notes(self) -> list[str]:
        errors = dict.fromkeys(note for each in self.results for note in each.covariance.notes)
        return [*super()._notes(), *errors, *uniqueness_notes(self._fits)]

    def _consistent(self) -> bool:
        fit, shapes = self.fit, {np.shape(each.covariance.factor) for each in self.results}
        return (
            [each.q for each in self.results] == fit.quantiles.tolist()
            and [shape[:1] for shape in shapes] == [(fit.rank,)]
            and fit.thetas.shape == fit.estimates.shape == (len(fit.theta), len(self))
        )

    def _with_errors(self, job: str) -> Any:
        raise FitError(f"{job} needs one fit with standard errors. Use res[q] for one quantile.")

    def diagnose(self) -> "Diagnosis":
        """What is wrong with the fit nearest the median, most serious first, in plain words."""
        return self.results[np.argmin(np.abs(self.q - 0.5))].diagnose()
