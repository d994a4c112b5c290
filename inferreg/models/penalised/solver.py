"""One model's penalised fits: by λ, along a path, or under a bound."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from inferreg.core.fit import Fit
from inferreg.core.newton import inverse_root
from inferreg.core.parameters import Coordinates
from inferreg.data.rows import Rows
from inferreg.data.selection import select
from inferreg.errors import DataError, FitError, listing
from inferreg.families import Family, Gaussian
from inferreg.families.response import response_totals
from inferreg.models.glm.mean import Mean
from inferreg.models.penalised.columns import problem_of
from inferreg.models.penalised.descent import TOLERANCE, Descent, Solutions, fit_within
from inferreg.models.penalised.fit import PenalisedFit, pearson, unique_unpenalised, unpenalised
from inferreg.models.penalised.penalty import Penalty, PenaltySpecification
from inferreg.models.penalised.problems import Problem
from inferreg.models.penalised.spectrum import Spectrum
from inferreg.parallel import one_blas_thread
from inferreg.records import Array, unlocked

_MOST_TO_FADE = 200


class Solver:
    """Penalised fits to some rows, whose response must suit the family.

    Parameters
    ----------
    factors
        Each column's share of the penalty. Those that make up the constant get none.
    """

    def __init__(
        self, rows: Rows, family: Family, l1_ratio: float, standardize: bool, factors: Array
    ) -> None:
        constant = rows.coding.constant
        self.rows, self.family = rows, family
        self._constant = np.zeros(len(factors)) if constant is None else constant
        # Least squares fits the blocks' target, which lacks this part of θ.
        self.level = self._constant * (rows.y_shift if family == Gaussian() else 0.0)
        factors = np.where(self._constant == 0, factors, 0.0)
        self._start, aliased, self._null = self._on_free(np.flatnonzero(factors == 0))
        self.specification = PenaltySpecification(
            l1_ratio, standardize, factors, aliased, rows.shift, constant is not None
        )
        with one_blas_thread():
            self.problem = problem_of(rows, family, l1_ratio > 0)
            squares = self.problem.moments.squares
        if (
            extreme := np.flatnonzero(~(squares < 1e280) | (squares > 0) & (squares < 1e-280))
        ).size:
            names = [rows.coding.names[j] for j in extreme]
            raise DataError(f"{listing(names)}: too large or small to square. Change the unit.")
        self.penalty = self.specification.learn(self.problem.moments)
        self.descent = Descent(self.problem, self.penalty, self._start)
        typical = np.array(rows.y_shift if self.problem.linear else self._mean)
        noise = (1e-15 * typical) ** 2 / family.variance(typical)
        if self.descent.null.deviance <= self.problem.moments.weight * noise:
            raise FitError(
                "The response is constant on the rows used, or the unpenalised terms fit it "
                "exactly, so there is nothing to explain. Check the column and any filter."
            )

    def _on_free(self, free: Array) -> tuple[Array, Array, Array]:
        """A start, and the aliased columns with their directions, from the free columns alone."""
        size = len(self._constant)
        aliased = np.zeros(size, dtype=bool)
        if len(free) <= 1 and len(free) == np.count_nonzero(self._constant):
            return self._flat_start(), aliased, np.zeros((size, 0))
        fit = unpenalised(select(self.rows, free), self.family)
        theta, null = np.zeros(size), np.zeros((size, fit.null.shape[1]))
        theta[free], aliased[free], null[free] = fit.theta, fit.aliased, fit.null
        return theta - self.level, aliased, null

    @unlocked
    def _mean(self) -> float:
        return response_totals(self.rows).mean

    def _flat_start(self) -> Array:
        if self.family == Gaussian():
            return np.zeros(len(self._constant))
        offset = self.rows.sample(1_000).offset
        level = self.family.link(self._mean) - (0 if offset is None else offset.mean())
        return self._constant * level

    def grid(self, size: int = 100, ratio: float | None = None) -> Array:
        """Values of λ that fall evenly in the logarithm, from where every coefficient is zero."""
        penalty, descent = self.penalty, self.descent
        if not penalty.shrunk.any():
            raise FitError("No column is penalised, so there is no lam to choose. Add a predictor.")
        ridged, top = penalty.l1_ratio < 1, descent.lam_max
        if ridged:
            # At these λ, each column alone would be shrunk by half.
            halving = descent.curvatures()[penalty.shrunk] / penalty.squared[penalty.shrunk]
            top = top if 0 < top < np.inf else 100 * halving.sum()
        if not top:
            raise FitError("The unpenalised terms leave nothing that the others could explain.")
        if ratio is not None:
            return top * np.geomspace(1, ratio, size)
        ratio = 1e-4 if self.rows.n > np.count_nonzero(~penalty.held) else 1e-2
        if ridged:
            # The ridge part must fade too, whatever the response's unit. Only n columns count.
            weakest = np.sort(halving)[-self.rows.n :][0] * (10 if penalty.l1_ratio else 1)
            ratio *= min(1, weakest / top)
        return top * np.geomspace(1, np.clip(self._faded() / top, ratio / 100, ratio), size)

    def _faded(self) -> float:
        """About the λ at which s is 0.99, from its slope at 0; infinite if that is dear to find."""
        penalty, used = self.penalty, np.flatnonzero(~self.penalty.held)
        if not self.problem.linear or len(used) > min(_MOST_TO_FADE, self.rows.n - 1):
            return math.inf
        theta = np.zeros(len(penalty.held))
        with one_blas_thread():
            root = inverse_root(self.problem.hessian(theta)[np.ix_(used, used)])
        if root is None:
            return math.inf
        theta[used] = root @ (self.problem.products_with_y[used] @ root)
        pull = (penalty.absolute * np.sign(theta) + penalty.squared * theta)[used] @ root
        return float(0.01 * penalty.size(theta) / (2 * pull @ pull)) if pull.any() else math.inf

    def path(self, lams: Array) -> Solutions:
        """The solutions at `lams`, in falling order. Least squares' θ lack the `level`."""
        if lams[-1] == 0:
            self.unpenalised  # noqa: B018
        return trace(self.descent, lams, self.spectrum)

    def path_on(self, problem: Problem, lams: Array) -> Solutions:
        """The same for a problem on some of the rows, which has its own standardisation."""
        penalty = self.specification.learn(problem.moments)
        descent = Descent(problem, penalty, self.descent.null.theta * penalty.free)
        return trace(descent, lams, Spectrum(problem, penalty, descent.null.theta))

    @unlocked
    def spectrum(self) -> Spectrum:
        """That of ridge."""
        return Spectrum(self.problem, self.penalty, self.descent.null.theta)

    @unlocked
    def unpenalised(self) -> Fit:
        """The fit at λ = 0, or an error if it is not unique."""
        return unique_unpenalised(self.rows, self.family, self.penalty)

    def params(self, thetas: Array) -> Array:
        """The user's coefficients for each row of `thetas`, or for a vector."""
        params = thetas + self.level
        for j in np.flatnonzero(self._constant):
            params[..., j] -= self._constant[j] * np.einsum("...j,j", thetas, self.rows.shift)
        params[..., self.specification.aliased] = np.nan
        return params

    def edf(self, lams: Array, thetas: Array) -> Array:
        """The effective degrees of freedom of each solution, with the intercept."""
        penalty = self.penalty
        if penalty.l1_ratio == 1:
            return np.count_nonzero((thetas != 0) | penalty.free, axis=1).astype(float)
        with one_blas_thread():
            if self.problem.linear and not penalty.l1_ratio:
                return self.spectrum.edf(lams)
            spectra = (Spectrum(self.problem, penalty, theta) for theta in thetas)
            return np.concatenate([each.edf(lams[[i]]) for i, each in enumerate(spectra)])

    def lam_for(self, bound: float) -> float:
        """The λ at which the penalty's size is `bound`; zero if even that does not reach it."""
        from scipy.optimize import brentq

        @cache
        def excess(lam: float) -> float:
            theta = self.descent.solve(np.array([lam])).thetas[0]
            return float(self.penalty.size(theta)) / bound - 1

        if bound == 0 or not self.descent.pull:
            return self.descent.lam_max
        try:
            if bound >= self.penalty.size(self.unpenalised.theta):
                return 0.0
            failure = None
        except FitError as error:
            failure = error
        high, floor = self.grid(2) * [1, 1e-7]
        while excess(high) > 0:
            high *= 100
        while excess(low := high / 3) < 0:
            high = low
            if low < floor and failure is None:
                return 0.0
            if low < floor:
                raise FitError(
                    f"The bound does not bind: the size stops at {(excess(low) + 1) * bound:.6g}. "
                    f"{failure} Use a smaller bound."
                )
        return float(brentq(excess, low, high, xtol=1e-14 * low, rtol=1e-13))

    def fit(self, lam: float) -> PenalisedFit:
        """The fit at one λ."""
        if lam == 0:
            return self.without_penalty(self.unpenalised.theta, ~self.penalty.held)
        # The degrees of freedom need ridge's spectrum anyway.
        lams, fewest = np.array([lam]), 1 if lam < math.inf else 2
        with one_blas_thread():
            _, thetas, deviances, violations = trace(self.descent, lams, self.spectrum, fewest)
        edf = self.edf(lams, thetas)[0]
        return self._record(self.penalty, lam, thetas[0], deviances[0], edf, violations[0])

    def without_penalty(self, theta: Array, used: Array) -> PenalisedFit:
        """The record of θ, which was fitted on the `used` columns without a penalty."""
        penalty, theta = replace(self.penalty, held=~used), theta - self.level
        deviance, score = self.problem.evaluate(theta)
        misses = penalty.misses(0.0, theta, score) / penalty.scales
        violation = 2 * misses.max() / (self.descent.pull or np.inf)
        return self._record(penalty, 0.0, theta, deviance, int(used.sum()), violation)

    def _record(
        self, penalty: Penalty, lam: float, theta: Array, deviance: float, edf: float, miss: float
    ) -> PenalisedFit:
        nobs, null = round(self.problem.moments.nobs), self.descent.null
        if (self.penalty.free != (self._constant != 0)).any():
            null = fit_within(self.problem, self.penalty, self._constant != 0, self._flat_start())
        if self.problem.linear and deviance < 1e-6 * null.deviance:
            # Cross-products lose the digits of a residual sum of squares that is this small.
            deviance = pearson(self.family, theta + self.level, self.rows)
        if self.family.discrete:
            dispersion = 1.0
        else:
            squares = deviance if self.problem.linear else pearson(self.family, theta, self.rows)
            dispersion = squares / (nobs - edf) if nobs > edf else math.nan
        return PenalisedFit(
            coordinates=Coordinates.of(self.rows),
            params=self.params(theta),
            theta=theta + self.level,
            root=np.zeros((len(theta), 0)),
            null=self._null,
            dispersion=float(dispersion),
            nobs=nobs,
            df_resid=float(nobs - edf),
            constant=self.rows.coding.constant,
            response=Mean(self.family),
            penalty=penalty,
            lam=float(lam),
            deviance=float(deviance),
            null_deviance=float(null.deviance),
            edf=float(edf),
            violation=float(miss),
        )


def trace(descent: Descent, lams: Array, spectrum: Spectrum, fewest: int = 5) -> Solutions:
    """The solutions at `lams`.

    Ridge's come from its `spectrum` where that is accurate enough, if the `fewest` repay it.
    """
    problem, penalty = descent.problem, descent.penalty
    if penalty.l1_ratio or not problem.linear or len(lams) < fewest or not spectrum.affordable:
        return descent.solve(lams)
    thetas = spectrum.thetas(lams)
    deviances, scores = problem.evaluate(thetas)
    violations = descent.violations(slice(None), lams, thetas, scores)
    # Ridge's λ has no unit, so its violations are in the response's.
    spread = math.sqrt(descent.null.deviance / problem.moments.weight)
    units = np.maximum(np.abs(thetas * penalty.scales).max(axis=1), min(spread, 1))
    if (poor := ~(violations <= TOLERANCE / 10 * units)).any():
        _, thetas[poor], deviances[poor], violations[poor] = descent.solve(lams[poor])
    return Solutions(lams, thetas, deviances, violations)
