"""The coefficients of orthogonal polynomials, turned into those of x, x², and so on."""

import numpy as np

from inferreg.data.schema import Schema
from inferreg.data.selection import SelectedSchema
from inferreg.errors import FitError
from inferreg.formula.bases import Occurrence, argument_of, basis_of, occurrences
from inferreg.formula.series import Polynomial
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.estimates import Estimates
from inferreg.records import Array


def power_coefficients(coefficients: Coefficients, schema: Schema) -> Estimates:
    """The coefficients and errors that the model would have with ``raw=True`` in each `poly`."""
    names, fit = list(schema.coding.names), coefficients.fit
    variables = [each for each in schema.variables if isinstance(basis_of(each), Polynomial)]
    if not variables or len(names) != len(fit.params):
        raise FitError("Power coefficients need one equation with a term such as poly(x, 3).")
    left_out = {*schema.whole.coding.names} - {*names} if isinstance(schema, SelectedSchema) else ()
    if any(each.code in name for each in variables for name in left_out):
        raise FitError("The refit lacks some of a polynomial's columns. Fit its degree with ols.")
    matrix = np.eye(len(names))
    for variable in variables:
        powers, x = basis_of(variable).in_powers(), argument_of(variable)
        base = x if x.isidentifier() else f"({x})"
        for found in occurrences(names, variable.code, len(powers)):
            own = matrix[found.columns]
            matrix[found.columns] = powers[:, 1:].T @ own
            level = _level(schema, names, found)
            matrix[level != 0] += np.outer(level[level != 0], powers[:, 0] @ own)
            for power, column in enumerate(found.columns, 1):
                names[column] = found.named(x if power == 1 else f"I({base} ** {power})")
    estimates = coefficients.linear(
        matrix, names, title="Coefficients of Powers", notes=coefficients.covariance.notes
    )
    estimates.effect[fit.aliased] = estimates.sd[fit.aliased] = np.nan
    return estimates


def _level(schema: Schema, names: list[str], found: Occurrence) -> Array:
    """Coefficients that give what the polynomial is multiplied by, which takes up its constant."""
    rest = found.named("")
    if not rest and schema.coding.constant is not None:
        return schema.coding.constant
    level = np.array([sorted(name.split(":")) == sorted(rest.split(":")) for name in names], float)
    if not level.any() and (rest or not schema.absorbed):
        raise FitError(
            f"Powers would need a column for {rest or 'the intercept'}, which the model lacks. "
            "Add it, or fit with poly(..., raw=True)."
        )
    return level
