"""The smooths of an additive model: where they are, their curves, and a test of each."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from inferreg.data.block import Block
from inferreg.data.design import Design, MemoryDesign
from inferreg.data.rows import Rows
from inferreg.data.schema import Schema
from inferreg.errors import FormulaError
from inferreg.formula.bases import argument_of, basis_of, occurrences
from inferreg.formula.series import Powers
from inferreg.formula.smooth import Smooth
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.estimates import Estimates
from inferreg.models.gam.solver import GAMFit
from inferreg.records import Array


class SmoothTerm(NamedTuple):
    """One curve with a smoothing parameter of its own.

    Attributes
    ----------
    name, argument
        Such as "s(x)" or "s(x):g[a]", and "x".
    variable, basis, columns
        The position of its variable in the schema, that one's basis, and its design columns.
    """

    name: str
    argument: str
    variable: int
    basis: Smooth
    columns: Array

    @property
    def penalised(self) -> Array:
        return self.columns[: self.basis.n_penalised]

    def curve(self, coefficients: Coefficients, x: Array) -> Estimates:
        """Its values at some points, with their errors."""
        matrix = np.zeros((len(x), len(coefficients.names)))
        matrix[:, self.columns] = self.basis(x)
        return coefficients.linear(matrix, x.tolist())

    def arguments(self, design: Design) -> Array:
        """The values that it is applied to, on the rows kept."""
        assert isinstance(design, MemoryDesign)
        variable = design.schema.variables[self.variable]
        bare = replace(variable, state=variable.state | {0: Powers(1)})
        values = np.asarray(bare.evaluate(design.source, quiet=True).values)
        return values if design.kept is None else values[design.kept]


def smooth_terms(schema: Schema) -> list[SmoothTerm]:
    """The smooths, in the order of the formula. A product with a factor has one for each column."""
    terms: list[SmoothTerm] = []
    for variable in schema.every_variable:
        basis = basis_of(variable) if variable in schema.variables else None
        if any(isinstance(each, Smooth) and each is not basis for each in variable.state.values()):
            raise FormulaError(
                f"In {variable.code}, s() is not a predictor of its own. Write '+ s(x)', with any "
                "arithmetic inside it: s(log(x))."
            )
        if isinstance(basis, Smooth):
            x, position = argument_of(variable), schema.variables.index(variable)
            for found in occurrences(schema.coding.names, variable.code, basis.cubics.width):
                terms.append(
                    SmoothTerm(found.named(variable.code), x, position, basis, found.columns)
                )
    columns = [column for term in terms for column in term.columns.tolist()]
    if len(set(columns)) < len(columns):
        raise FormulaError("Two smooths cannot be multiplied. Add them: s(x) + s(z).")
    return terms


def partial_residuals(fit: GAMFit, term: SmoothTerm, block: Block) -> Array:
    """The curve plus the working residual; NaN on the rows where the smooth is multiplied by 0."""
    basis, columns = block.values[term.variable], block.raw().T[term.columns]
    factor = np.sum(basis * columns, axis=0) / np.sum(basis * basis, axis=0)
    residuals = fit.residuals(block, kind="working") / np.where(factor == 0, np.nan, factor)
    return fit.theta[term.columns] @ basis + residuals


def smooth_grams(fit: GAMFit, rows: Rows, terms: Sequence[SmoothTerm]) -> list[Array]:
    """XᵀWX for the columns of each smooth."""
    gram = rows.reduce(partial(_gram, fit))
    return [gram[np.ix_(term.columns, term.columns)] for term in terms]


def _gram(fit: GAMFit, block: Block) -> Array:
    return block.with_(shift=np.zeros_like(block.shift)).gram(fit.scores(block).weights)


def smooth_test(
    coefficients: Coefficients, fit: GAMFit, term: SmoothTerm, gram: Array
) -> tuple[float, float, float]:
    """Wood's (2013) test that a smooth is zero: its reference df, Wald statistic and p-value.

    The covariance of the curve's values is inverted at the rank r = tr(2F − F²), where F has the
    effective degrees of freedom on its diagonal. That leaves out what the penalty has flattened.
    """
    used = ~fit.aliased[term.columns]
    columns, covariance = term.columns[used], coefficients.covariance
    cov_factor = coefficients.cov_factor[columns]
    inverse = fit.root[columns] @ fit.root.T
    rank = max(len(columns) - float(inverse**2 @ fit.penalty @ fit.penalty[columns]), 1.0)
    if np.isnan(cov_factor).any():
        return rank, np.nan, np.nan
    gram = gram[np.ix_(used, used)]
    norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    values, vectors = np.linalg.eigh(gram / norms / norms[:, None])
    curve = (vectors * np.sqrt(np.maximum(values, 0))).T * norms
    axes, errors, _ = np.linalg.svd(curve @ cov_factor, full_matrices=False)
    rank = min(rank, float(np.sum(errors > 1e-7 * errors[0])))
    if not rank:
        return 1.0, np.nan, np.nan
    whole, part = int(rank), rank % 1
    size = whole + (part > 0)
    z = (curve @ fit.params[columns]) @ axes[:, :size] / errors[:size]
    statistic, cross = float(z[:whole] @ z[:whole]), 0.0
    if part:
        statistic += part * z[-1] ** 2
        cross = (2 * part * (1 - part)) ** 0.5 * z[-1] * z[-2]
    # The cross term's sign is arbitrary, so both are tried.
    tails = [fractional_tail(statistic + each, rank, covariance.df) for each in (cross, -cross)]
    return rank, statistic, float(np.mean(tails))


def fractional_tail(statistic: float, rank: float, df: float) -> float:
    """P(Q/(χ²_df/df) ≥ statistic), for Q = χ²ₖ₋₁ + aχ²₁ + bχ²₁ with mean r and variance 2r.

    Here k is the whole part of the `rank` r. Q is χ²ₖ₊₁ times a mean of 1, a and b under
    independent Dirichlet weights, over which the tail is integrated by quadrature.
    """
    from scipy import special

    whole, part = int(rank), rank % 1
    nodes, weights = np.polynomial.legendre.leggauss(48)
    nodes = (nodes + 1) / 2
    smaller = (1 + part - (1 - part**2) ** 0.5) / 2
    # The last two terms' share is 1 − v², where v has the density (k − 1)vᵏ⁻², at any angle.
    pair = smaller + (1 + part - 2 * smaller) * np.sin(nodes * np.pi / 2) ** 2
    rest = nodes[:, None] ** 2 if whole > 1 else np.zeros((1, 1))
    density = weights * nodes ** (whole - 2) if whole > 1 else np.ones(1)
    scaled = max(statistic, 0.0) / (rest + (1 - rest) * pair)
    if df < np.inf:
        tails = special.fdtrc(whole + 1, df, scaled / (whole + 1))
    else:
        tails = special.chdtrc(whole + 1, scaled)
    return float(density @ tails @ weights / (density.sum() * weights.sum()))
