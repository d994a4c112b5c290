"""What each row does to a fit, in closed form: nothing is refitted."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arguments import Labelled
from inferreg.data.block import Block
from inferreg.diagnostics.fitted import Fitted
from inferreg.diagnostics.influence_plots import InfluencePlots
from inferreg.diagnostics.working import Working, span
from inferreg.errors import FitError, InferregError, check_fraction
from inferreg.inference import reference
from inferreg.inference.hypotheses.multiplicity import adjusted
from inferreg.limits import require_memory
from inferreg.records import Array
from inferreg.report import Displayable, Report, Table

_PINNED = 1e-10
_SHOWN_ROWS = 10


class Influence(InfluencePlots, Displayable):
    """Leverage, studentised residuals, Cook's distance, DFFITS and DFBETAS.

    Below, e is a row's residual times the root of its weight (for a GLM, its Pearson residual),
    h its leverage, s² the dispersion, and s₍ᵢ₎² the dispersion without the row. The measures are
    exact for least squares, and one Newton step from the fit for a GLM. With frequency weights
    they are for deleting one copy of a row. A row of leverage 1 has NaN.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("foodexp ~ income", ir.datasets.load("engel")).fit()
    >>> res.get_influence().summary_frame()["cooks_d"].nlargest(2).round(2)
    137    9.28
    58     0.67
    Name: cooks_d, dtype: float64
    """

    def __init__(self, result: Fitted | Working) -> None:
        working = result if isinstance(result, Working) else Working(result, "get_influence")
        if not working.closed_form:
            raise FitError(
                f"Influence has a closed form for least squares and GLMs, not for "
                f"{working.result.model_name}. Fit the same formula by ols to see leverages."
            )
        self._working, self._fit = working, working.fit
        self._rank = self._fit.nobs - self._fit.df_resid
        self._scale = self._fit.dispersion or np.nan

    @property
    def hat_matrix_diag(self) -> Array:
        """The leverages h. They add up to the number of parameters."""
        return self._working.leverage

    @cached_property
    def _slack(self) -> Array:
        slack = 1 - self.hat_matrix_diag
        slack[slack < _PINNED] = np.nan
        return slack

    @cached_property
    def resid_studentized_internal(self) -> Array:
        """e / (s√(1 − h))."""
        return self._working.pearson / self.resid_std

    @property
    def resid_studentized(self) -> Array:
        """The same as `resid_studentized_internal`."""
        return self.resid_studentized_internal

    @cached_property
    def _deviance_residuals(self) -> Array:
        working = self._working
        return working.pearson if working.linear else np.asarray(working.result.resid_deviance)

    @property
    def resid_deviance_standardized(self) -> Array:
        """`resid_studentized_internal` with a GLM's deviance residuals, which are nearer normal."""
        return self._deviance_residuals / self.resid_std

    @cached_property
    def sigma2_not_obsi(self) -> Array:
        """s₍ᵢ₎², which is 1 if the family fixes the dispersion."""
        working = self._working
        if working.known_scale:
            return np.ones(working.n)
        if self._fit.df_resid <= 1 or working.exact:
            return np.full(working.n, np.nan)
        squares = self._deviance_residuals**2
        left = np.maximum(working.total(squares) - squares / self._slack, 0)
        return left / (self._fit.df_resid - 1)

    @cached_property
    def _deleted_sigma(self) -> Array:
        # If the other rows fit exactly, the floor gives a huge t in place of a division by zero.
        return np.sqrt(np.maximum(self.sigma2_not_obsi, 1e-30 * self._scale))

    @cached_property
    def resid_studentized_external(self) -> Array:
        """e / (s₍ᵢ₎√(1 − h)), the t statistic of a dummy for the row.

        For a GLM it is Williams's approximation to the signed root of that dummy's deviance.
        """
        deviance, odds = self._deviance_residuals, self.hat_matrix_diag / self._slack
        size = np.sqrt(deviance**2 + odds * self._working.pearson**2)
        return np.copysign(size, deviance) / self._deleted_sigma

    @property
    def resid_std(self) -> Array:
        """s√(1 − h), the standard deviation of e."""
        return np.sqrt(self._scale * self._slack)

    @property
    def influence(self) -> Array:
        """The change in a row's own fit when it is added: `resid_press` times h."""
        return self.resid_press * self.hat_matrix_diag

    @property
    def resid_press(self) -> Array:
        """Each row's residual from the fit without it; for a GLM, its working residual."""
        return self._working.residuals / self._slack

    @property
    def ess_press(self) -> float:
        """The weighted sum of the squares of `resid_press`."""
        return self._working.total((self._working.pearson / self._slack) ** 2)

    @cached_property
    def cooks_d(self) -> Array:
        """Cook's distance, e²h / (p s² (1 − h)²)."""
        return self.dffits_internal[0] ** 2 / (self._rank or np.nan)

    @property
    def cooks_distance(self) -> tuple[Array, Array]:
        """`cooks_d`, and the area of F(p, n − p) above each, as statsmodels pairs them."""
        from scipy.special import fdtrc

        return self.cooks_d, fdtrc(self._rank, self._fit.df_resid, self.cooks_d)

    @property
    def dffits_internal(self) -> tuple[Array, float]:
        """`dffits` with s for s₍ᵢ₎."""
        sampling = self._working.data.sampling
        odds = self.hat_matrix_diag / self._slack * (1.0 if sampling is None else sampling)
        shift = self.resid_studentized_internal * np.sqrt(odds)
        return shift, 2 * (self._rank / self._fit.nobs) ** 0.5

    @property
    def dffits(self) -> tuple[Array, float]:
        """The change in a row's own fit, e√h / (s₍ᵢ₎(1 − h)), and the usual cut-off 2√(p/n)."""
        shift, cutoff = self.dffits_internal
        return shift * (self._scale**0.5 / self._deleted_sigma), cutoff

    @property
    def cov_ratio(self) -> Array:
        """The determinant of the coefficients' covariance without a row, over that with it."""
        return (self.sigma2_not_obsi / self._scale) ** self._rank / self._slack

    @cached_property
    def _loadings(self) -> Array:
        loadings = self._fit.coordinates.to_user(self._working.root)
        return np.where(self._fit.aliased[:, None], np.nan, loadings)

    @cached_property
    def _steps(self) -> Array:
        """w·e/(1 − h): times (XᵀWX)⁻¹x, the change that a row makes to the coefficients."""
        return self._working.residuals * self._working.precision / self._slack

    def change_without(self, position: int) -> Array:
        """One row of `dfbeta`, without computing the others.

        Parameters
        ----------
        position
            The row's place among those used.

        Returns
        -------
        The change in each coefficient.
        """
        row = self._working.rows.collect("DFBETA").take(slice(position, position + 1))
        return self._loadings @ row.dot(self._working.root)[0] * self._steps[position]

    def _changes(self, by_row: Array | float, by_column: Array) -> Array:
        """Each row's change to the coefficients, over a scale for the row and for the column."""
        working, steps = self._working, self._steps / by_row
        require_memory(2 * working.n * len(self._loadings), "DFBETAS", "Use cooks_d.")
        directions = self._working.root @ self._loadings.T / by_column
        changes = np.empty((len(directions.T), working.n))

        def fill(block: Block) -> int:
            np.multiply(block.dot(directions).T, steps[span(block)], out=changes[:, span(block)])
            return 0

        working.rows.reduce(fill)
        return changes.T

    @cached_property
    def dfbeta(self) -> Array:
        """The coefficients less those without each row: n × p."""
        return self._changes(1.0, np.where(self._fit.aliased, np.nan, 1.0))

    @cached_property
    def dfbetas(self) -> Array:
        """`dfbeta` over each coefficient's classical standard error, with s₍ᵢ₎ for s."""
        errors = np.where(self._fit.aliased, np.nan, np.linalg.norm(self._loadings, axis=1))
        return self._changes(self._deleted_sigma, errors)

    @property
    def params_not_obsi(self) -> Array:
        """The coefficients without each row: n × p."""
        return self._fit.params - self.dfbeta

    # The names that statsmodels uses for a GLM.
    d_params = property(lambda self: self.dfbeta, doc="Another name for `dfbeta`.")
    params_one = params_not_obsi

    def _measures(self) -> dict[str, Array]:
        return {
            "cooks_d": self.cooks_d,
            "standard_resid": self.resid_studentized_internal,
            "hat_diag": self.hat_matrix_diag,
            "dffits_internal": self.dffits_internal[0],
            "student_resid": self.resid_studentized_external,
            "dffits": self.dffits[0],
        }

    def summary_frame(self) -> pd.DataFrame:
        """A row for each row used: DFBETAS as ``dfb_<name>``, and then the other measures."""
        measures = self._measures()
        names = [*(f"dfb_{name}" for name in self._working.result.names), *measures]
        values = np.vstack([self.dfbetas.T, *measures.values()])
        return pd.DataFrame(values.T, self._working.design.index, names, copy=False)

    def summary(self) -> Report:
        """The rows with the largest Cook's distances."""
        worst = np.argsort(-self.cooks_d, kind="stable")[:_SHOWN_ROWS]
        measures = self._measures()
        shown = {k: measures[k][worst] for k in ("cooks_d", "hat_diag", "student_resid", "dffits")}
        table = Table.from_frame(pd.DataFrame(shown, self._working.design.index[worst]))
        return Report("Most Influential Rows", [table], ["summary_frame() has every row."])

    def summary_table(self) -> Table:
        """The measures for every row used, as a table to print."""
        return Table.from_frame(pd.DataFrame(self._measures(), self._working.design.index))

    @property
    def df_external(self) -> float:
        """The degrees of freedom of `resid_studentized_external`."""
        return np.inf if self._working.known_scale else self._fit.df_resid - 1


def outlier_test(
    result: Fitted,
    method: str = "bonf",
    alpha: float = 0.05,
    *,
    labels: Sequence[Any] | None = None,
    order: bool = False,
    cutoff: float | None = None,
) -> Labelled:
    """Test each row's externally studentised residual, allowing for the number of rows.

    Parameters
    ----------
    result
        A fitted model.
    method
        "bonf", "sidak", "holm", "hs", "fdr_bh" or "fdr_by".
    alpha
        Accepted as statsmodels scripts pass it. No adjusted p-value depends on it.
    labels
        An index for the table, in place of the data's.
    order
        Put the largest residuals first.
    cutoff
        Keep only the rows whose adjusted p-value is below this.

    Returns
    -------
    The columns `student_resid`, `unadj_p` and ``<method>(p)``; an array if the data were arrays.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("foodexp ~ income", ir.datasets.load("engel")).fit()
    >>> res.outlier_test(order=True, cutoff=0.05).index.tolist()
    [137, 104, 58]
    """
    check_fraction("alpha", alpha)
    working = Working(result, "outlier_test")
    working.check_inexact()
    if labels is not None and len(labels) != working.n:
        raise InferregError(f"labels needs one label for each of the {working.n:,} rows used.")
    influence = Influence(working)
    statistics = influence.resid_studentized_external
    plain = reference.two_sided(statistics, influence.df_external)
    table = pd.DataFrame(
        {
            "student_resid": statistics,
            "unadj_p": plain,
            f"{method}(p)": adjusted(plain, method, working.counts),
        },
        working.design.index if labels is None else labels,
    )
    if order:
        table = table.iloc[np.argsort(-np.abs(statistics), kind="stable")]
    if cutoff is not None:
        table = table[table.iloc[:, 2].to_numpy() < cutoff]
    return table if result.schema.labelled or labels is not None else table.to_numpy()
