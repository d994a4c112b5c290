"""Ridge, the lasso and the elastic net."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from inferreg.arguments import Data, Missing, PanelColumns, PerRow
from inferreg.data.build import from_arrays
from inferreg.data.design import Design, Request
from inferreg.data.matrix import is_sparse
from inferreg.data.seal import steady
from inferreg.data.selection import columns_of
from inferreg.data.sparse import from_sparse
from inferreg.errors import FitError, InferregError, check_fraction
from inferreg.families import Family
from inferreg.families.glm import Gaussian, as_family
from inferreg.families.response import read_response
from inferreg.models.base import Model
from inferreg.models.glm.overdispersion import with_alpha
from inferreg.models.penalised.descent import Solutions
from inferreg.models.penalised.fit import PenalisedFit
from inferreg.models.penalised.path import Selection, ShrinkagePath
from inferreg.models.penalised.results import (
    PenalisedResults,
    RidgeResults,
)
from inferreg.models.penalised.solver import Solver
from inferreg.models.penalised.tuning import select_lam
from inferreg.records import Array


def elastic_net(
    formula: str,
    data: Data,
    *,
    l1_ratio: float | None = None,
    standardize: bool = True,
    family: Family | None = None,
    unpenalized: Sequence[str | int] | str | None = (),
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> ElasticNet:
    """The elastic net from a formula: minimise RSS + λ Σ[(1 − r)βⱼ² + r|βⱼ|].

    The intercept is never penalised. For another family, the deviance stands in for RSS.

    Parameters
    ----------
    l1_ratio
        r, by default 0.5. Ridge has 0 and the lasso 1.
    standardize
        Whether the penalty sees each coefficient times its column's standard deviation (with
        divisor n), which is the default. Coefficients are always reported in the data's units.
    family
        Such as ``ir.families.Binomial()``; by default Gaussian.
    unpenalized
        Terms or columns that are always in the model, and are not shrunk.
    formula, data, weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
        As for `ols`.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.elastic_net("child ~ parent", ir.datasets.load("galton")).fit(bound=0.375)
    >>> print(f"{res.params['parent']:.3f}")
    0.280
    """
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    return ElasticNet._of_formula(
        formula,
        data,
        request,
        l1_ratio=l1_ratio,
        standardize=standardize,
        family=family,
        unpenalized=unpenalized,
    )


class ElasticNet(Model):
    """The elastic net on arrays: minimise RSS + λ Σ[(1 − r)βⱼ² + r|βⱼ|].

    Parameters
    ----------
    endog, exog
        The response, and the design: an array, a frame or a SciPy sparse matrix. No intercept is
        added: see `add_constant`. A constant column is not penalised.
    l1_ratio, standardize, family, unpenalized
        As for `elastic_net`.
    weights, freq_weights, sampling_weights, offset, exposure, missing
        As for `elastic_net`.

    Examples
    --------
    >>> import inferreg as ir
    >>> exog = ir.add_constant([0, 1, 2, 3])
    >>> ir.ElasticNet([1.0, 3.0, 4.0, 8.0], exog, standardize=False).fit(lam=4).params.round(3)
    array([1.857, 1.429])
    """

    from_formula = staticmethod(elastic_net)

    classes = True
    fixed_ratio: ClassVar[float | None] = None

    def __init__(
        self,
        endog: ArrayLike,
        exog: ArrayLike | None = None,
        *,
        l1_ratio: float | None = None,
        standardize: bool = True,
        family: Family | None = None,
        unpenalized: Sequence[str | int] | str | None = (),
        weights: PerRow = None,
        freq_weights: PerRow = None,
        sampling_weights: PerRow = None,
        offset: PerRow = None,
        exposure: PerRow = None,
        missing: Missing = "drop",
    ) -> None:
        request = self._request(
            Request(weights, freq_weights, sampling_weights, offset, exposure, missing=missing),
            l1_ratio=l1_ratio,
            standardize=standardize,
            family=family,
            unpenalized=unpenalized,
        )
        self._adopt((from_sparse if is_sparse(exog) else from_arrays)(endog, exog, request))

    def _configure(
        self,
        request: Request,
        l1_ratio: float | None = None,
        standardize: bool = True,
        family: Any = None,
        unpenalized: Any = (),
    ) -> Request:
        default = 0.5 if self.fixed_ratio is None else self.fixed_ratio
        self.l1_ratio = as_number("l1_ratio", default if l1_ratio is None else l1_ratio, 1)
        if self.fixed_ratio not in (None, self.l1_ratio):
            raise InferregError(
                f"Here l1_ratio is always {default:g}. For another, use elastic_net."
            )
        self.standardize, self.family = bool(standardize), as_family(family)
        self.unpenalized = () if unpenalized is None else unpenalized
        return request

    def _adopt(self, design: Design) -> None:
        super()._adopt(design)
        self._factors = np.ones(len(design.schema.shift))
        self._factors[columns_of(design.schema.coding, self.unpenalized)] = 0

    @property
    def _name(self) -> str:
        return {0.0: "Ridge", 1.0: "Lasso"}.get(self.l1_ratio, "Elastic Net")

    def _solver(self) -> Solver:
        rows, responses, family = self.design.rows, self.schema.responses, self.family
        # Least squares on plain numbers needs no pass over the rows to check them.
        if self.family != Gaussian() or " + " in self.endog_names or responses[0].levels:
            response = read_response(self.design, family)
            rows, family = response.rows, with_alpha(family, response)
        return Solver(rows, family, self.l1_ratio, self.standardize, self._factors)

    def fit(
        self,
        lam: float | None = None,
        *,
        shrinkage: float | None = None,
        bound: float | None = None,
        criterion: str | None = None,
        folds: PerRow = None,
        groups: PerRow = None,
        rule: str | None = None,
        seed: int | None = 0,
        lams: ArrayLike | None = None,
    ) -> PenalisedResults:
        """Fit at a given strength of the penalty, or choose one: by default by cross-validation.

        Parameters
        ----------
        lam
            λ, which multiplies the penalty beside the whole RSS or deviance.
        bound
            t: find the best fit with Σ[(1 − r)βⱼ² + r|βⱼ|] ≤ t, on the penalty's scale.
        shrinkage
            s: the bound, as a share of that sum in the fit without a penalty.
        criterion
            How to choose λ: "cv" (the default), "aic" or "bic"; for ridge also "loo" or "gcv".
        folds
            The number of folds, by default 10; or each row's fold, as a column's name or an array.
        groups
            Rows of one group stay in one fold: a column's name, a Series or an array.
        rule
            "min" (the default) for the least error, or "1se" for the largest λ within one
            standard error of it.
        seed
            Decides the folds.
        lams
            The values to choose from; by default those of `path`.

        Returns
        -------
        The result.
        """
        strengths = {"lam": lam, "shrinkage": shrinkage, "bound": bound}
        choices = {
            "criterion": criterion,
            "folds": folds,
            "groups": groups,
            "rule": rule,
            "lams": lams,
        }
        given = [name for name, value in (strengths | choices).items() if value is not None]
        if len(given) > 1 and given[0] in strengths:
            raise InferregError(f"{given[0]}= already fixes the penalty. Leave out {given[1]}=.")
        solver, selection = self._solver(), None
        if lam is not None:
            lam = as_number("lam", lam)
        elif bound is not None:
            lam = solver.lam_for(as_number("bound", bound))
        elif shrinkage is not None:
            share = as_number("shrinkage", shrinkage, 1)
            try:
                lam = solver.lam_for(share * float(solver.penalty.size(solver.unpenalised.theta)))
            except FitError as error:
                raise FitError(
                    f"There is no shrinkage factor. {error} Use lam= or bound=."
                ) from None
        else:
            if self.schema.sampled and criterion in ("aic", "bic", "gcv"):
                raise FitError(
                    f"{criterion.upper()} does not hold under sampling weights. Use 'cv'."
                )
            grid = solver.grid() if lams is None else np.unique(as_lams(lams))[::-1].copy()
            selection = select_lam(
                self.design, solver, grid, criterion or "cv", rule or "min", folds, groups, seed
            )
            lam = selection.lam
        return self._results(solver.fit(lam), selection)

    def _keeping_whole(self, groups: Array, options: Mapping[str, Any]) -> Mapping[str, Any]:
        given = {name: value for name, value in options.items() if value is not None}
        folds, size = given.get("folds", 10), len(np.unique(groups))
        if given.keys() & {"lam", "shrinkage", "bound", "groups"} or not isinstance(
            folds, Integral
        ):
            return options
        if given.get("criterion", "cv") != "cv" or size < 2:
            return options
        return {**options, "groups": groups, "folds": min(int(folds), size)}

    def _results(self, fit: PenalisedFit, selection: Selection | None = None) -> PenalisedResults:
        self._warn_of_aliasing(fit)
        kind = PenalisedResults if self.l1_ratio else RidgeResults
        return kind(self, self._name, fit, selection)

    @steady()
    def path(
        self, lams: ArrayLike | None = None, *, n_lams: int = 100, lam_ratio: float | None = None
    ) -> ShrinkagePath:
        """Fit at many values of λ.

        Parameters
        ----------
        lams
            The values, in any order. By default they fall evenly in the logarithm, from the
            least at which every penalised coefficient is zero.
        n_lams, lam_ratio
            How many there are by default, and the last over the first. For the lasso that ratio
            is 1e-4, or 0.01 if there are no more rows than columns. Collinear columns lower it,
            so that the path ends near least squares.

        Returns
        -------
        The coefficients at each λ.

        Examples
        --------
        >>> import inferreg as ir
        >>> path = ir.lasso("child ~ parent", ir.datasets.load("galton")).path([3000, 1000, 0])
        >>> path.shrinkage.round(2), path.df
        (array([0.  , 0.53, 1.  ]), array([0., 1., 1.]))
        """
        if lam_ratio is not None:
            check_fraction("lam_ratio", lam_ratio)
        if not isinstance(n_lams, int | np.integer) or n_lams < 1:
            raise InferregError(f"n_lams must be a whole number of at least 1, not {n_lams!r}.")
        solver = self._solver()
        values = solver.grid(n_lams, lam_ratio) if lams is None else as_lams(lams)
        order = np.argsort(-values, kind="stable")
        solutions = solver.path(values[order])
        if (np.diff(order) < 0).any():
            solutions = Solutions(*(part[np.argsort(order)] for part in solutions))
        return ShrinkagePath(self._name, self.schema, solver, solutions)

    def _without_penalty(self, design: Design) -> Model:
        """Least squares, or the GLM of this family, on a design."""
        from inferreg.models.glm.model import GLM
        from inferreg.models.linear.model import OLS

        if self.family == Gaussian():
            return OLS._of_design(design)
        return GLM._of_design(design, family=self.family)


def lasso(
    formula: str,
    data: Data,
    *,
    l1_ratio: float | None = None,
    standardize: bool = True,
    family: Family | None = None,
    unpenalized: Sequence[str | int] | str | None = (),
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> Lasso:
    """The lasso from a formula: minimise RSS + λ Σ|βⱼ|.

    Parameters
    ----------
    formula, data, l1_ratio, standardize, family, unpenalized, weights, freq_weights
        As for `elastic_net`.
    sampling_weights, offset, exposure, subset, missing, panel
        As for `elastic_net`.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.lasso("child ~ parent", ir.datasets.load("galton")).fit(lam=1000).selected
    ['parent']
    """
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    return Lasso._of_formula(
        formula,
        data,
        request,
        l1_ratio=l1_ratio,
        standardize=standardize,
        family=family,
        unpenalized=unpenalized,
    )


class Lasso(ElasticNet):
    """The lasso on arrays: minimise RSS + λ Σ|βⱼ|.

    Parameters
    ----------
    endog, exog, l1_ratio, standardize, family, unpenalized, weights, freq_weights
        As for `ElasticNet`.
    sampling_weights, offset, exposure, missing
        As for `ElasticNet`.
    """

    from_formula = staticmethod(lasso)

    fixed_ratio = 1.0


def ridge(
    formula: str,
    data: Data,
    *,
    l1_ratio: float | None = None,
    standardize: bool = True,
    family: Family | None = None,
    unpenalized: Sequence[str | int] | str | None = (),
    weights: PerRow = None,
    freq_weights: PerRow = None,
    sampling_weights: PerRow = None,
    offset: PerRow = None,
    exposure: PerRow = None,
    subset: PerRow = None,
    missing: Missing = "drop",
    panel: PanelColumns = None,
) -> Ridge:
    """Ridge from a formula: minimise RSS + λ Σβⱼ².

    Parameters
    ----------
    formula, data, l1_ratio, standardize, family, unpenalized, weights, freq_weights
        As for `elastic_net`.
    sampling_weights, offset, exposure, subset, missing, panel
        As for `elastic_net`.

    Returns
    -------
    The model, ready to fit.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ridge("child ~ parent", ir.datasets.load("galton")).fit(lam=928)
    >>> print(f"{res.params['parent']:.3f} on {res.df_model:.1f} degrees of freedom")
    0.323 on 0.5 degrees of freedom
    """
    request = Request(
        weights, freq_weights, sampling_weights, offset, exposure, subset, missing, panel
    )
    return Ridge._of_formula(
        formula,
        data,
        request,
        l1_ratio=l1_ratio,
        standardize=standardize,
        family=family,
        unpenalized=unpenalized,
    )


class Ridge(ElasticNet):
    """Ridge on arrays: minimise RSS + λ Σβⱼ².

    Parameters
    ----------
    endog, exog, l1_ratio, standardize, family, unpenalized, weights, freq_weights
        As for `ElasticNet`.
    sampling_weights, offset, exposure, missing
        As for `ElasticNet`.
    """

    from_formula = staticmethod(ridge)

    fixed_ratio = 0.0


def as_number(name: str, value: Any, most: float = math.inf) -> float:
    """An argument that must be one number from zero to `most`."""
    if not (isinstance(value, int | float | np.integer | np.floating) and 0 <= value <= most):
        limits = "zero or more" if most == math.inf else f"from 0 to {most}"
        hint = " For several, use path()." if name == "lam" and np.ndim(value) else ""
        raise InferregError(f"{name} must be one number, {limits}, not {value!r}.{hint}")
    return float(value)


def as_lams(lams: Any, name: str = "lams") -> Array:
    """An argument that must hold strengths of the penalty."""
    values = np.atleast_1d(lams)
    numeric = values.dtype.kind in "fiu" and values.ndim == 1 and values.size
    if not numeric or not (np.isfinite(values) & (values >= 0)).all():
        raise InferregError(f"{name} must hold finite numbers, each zero or more.")
    return values.astype(float)
