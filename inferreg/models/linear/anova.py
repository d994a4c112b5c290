"""Tables of the analysis of variance, for one linear model or for a nested sequence."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from inferreg.core.least_squares import LinearFit
from inferreg.covariance.base import Covariance
from inferreg.errors import FitError, InferregError, check_choice
from inferreg.formula.coding import Coding
from inferreg.inference import reference
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.frames import ReportFrame
from inferreg.inference.hypotheses.nested import Comparison
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.inference.hypotheses.terms import TermHypothesis, term_hypotheses
from inferreg.models.linear import welch
from inferreg.records import Array

NULL = "the smaller model holds"
MEANINGS = {
    1: "Each term is tested after those above it.",
    2: "Each term is tested after all the others that do not contain it.",
    3: "Each term is tested after all the others, with equal weight on the levels of factors.",
}


def term_table(
    coefficients: Coefficients,
    coding: Coding,
    typ: int,
    spreads: Array | None,
    test: str = "F",
    scale: float | None = None,
) -> ReportFrame:
    """Sums of squares of a type, with Wald tests under the coefficients' covariance.

    `spreads` are the terms' own, as `welch.spreads` gives them, under a covariance that has any.
    """
    check_choice("test", test, ("F",))
    fit, covariance = coefficients.fit, coefficients.covariance
    assert isinstance(fit, LinearFit)
    if scale is not None:
        covariance = Covariance("nonrobust", _checked(scale) ** 0.5, fit.df_resid)
        coefficients, spreads = Coefficients(coefficients.names, fit, covariance), None
    effects, rows, notes = coefficients.effects, {}, [MEANINGS[typ]]
    for j, hypothesis in enumerate(term_hypotheses(fit, coding, typ)):
        name, tested, _ = hypothesis
        rows[name] = [len(tested), np.sum((tested @ effects) ** 2), np.nan, np.nan]
        if not len(tested):
            continue
        if typ == 2 and np.ndim(covariance.factor):
            tested = _uncorrelated(hypothesis, covariance)
        try:
            joint = coefficients.wald_in_basis(tested, tested @ effects, name, use_f=True)
            judged = joint if spreads is None else welch.calibrated(joint, *spreads[j])
            rows[name][2:] = joint.statistic, judged.pvalue
            notes += [f"{name}: {note}" for note in judged.notes if note not in covariance.notes]
        except FitError as error:
            notes.append(f"{name}: {error}")
    residual = [fit.df_resid, fit.rss, np.nan, np.nan]
    frame = pd.DataFrame(
        [*rows.values(), residual], [*rows, "Residual"], ["df", "sum_sq", "F", "PR(>F)"], float
    )
    if typ == 1:
        frame.insert(2, "mean_sq", frame.sum_sq / frame.df.where(frame.df > 0))
    else:
        frame.insert(0, "sum_sq", frame.pop("sum_sq"))
    if fit.null.size:
        notes.append("Some columns are aliased: each line tests only what can be estimated.")
    if fit.projection.rank:
        notes.append(f"Every term is tested after {fit.projection.description}.")
    if covariance.name != "nonrobust":
        notes += ["F is the Wald statistic, not a ratio of mean squares.", *covariance.notes]
    return ReportFrame.of(frame, f"Analysis of Variance (Type {'I' * typ})", notes)


def _uncorrelated(hypothesis: TermHypothesis, covariance: Covariance) -> Array:
    """The tested rows, moved so that their estimates are uncorrelated with the omitted ones'."""
    _, tested, omitted = hypothesis
    own, others = covariance.factor_of(tested), covariance.factor_of(omitted)
    if not len(omitted) or np.isnan(own).any() or np.isnan(others).any():
        return tested
    return np.linalg.qr(tested.T - omitted.T @ np.linalg.lstsq(others.T, own.T)[0])[0].T


def _checked(scale: float) -> float:
    if not 0 < scale < np.inf:
        raise InferregError(f"scale is the errors' variance and must be positive, not {scale}.")
    return scale


def model_table(
    fits: Sequence[LinearFit],
    formulas: Sequence[str | None],
    wald: Callable[[int], JointTest] | None,
    test: str = "F",
    scale: float | None = None,
) -> ReportFrame:
    """Each model against the one before it, with the largest model's estimate of σ².

    Under another covariance, `wald` gives the test of a model against the one before it.
    """
    check_choice("test", test, ("F", "Chisq"))
    wald = wald if scale is None else None
    largest = min(fits, key=lambda fit: fit.df_resid)
    scale = (largest.dispersion or np.nan) if scale is None else _checked(scale)
    df_resid, ssr = np.array([(fit.df_resid, fit.rss) for fit in fits]).T
    df_diff, ss_diff = -np.diff([df_resid, ssr], prepend=np.nan) + 0.0
    df_diff[0] = 0
    sizes = np.where(df_diff == 0, np.nan, df_diff)
    ratios = np.maximum(ss_diff / sizes / scale, 0)
    dfs = np.full(len(fits), largest.df_resid if test == "F" else np.inf, dtype=float)
    notes = [f"Model {i}: {formula}" for i, formula in enumerate(formulas) if formula]
    if wald:
        notes.append("Each test is Wald's, in the larger model, and not one of sums of squares.")
        for i in np.flatnonzero(df_diff).tolist():
            joint = wald(i)
            ratios[i], dfs[i] = joint.fvalue, joint.df_denom or np.inf
            notes += [note for note in joint.notes if note not in notes]
    columns = {"df_resid": df_resid, "ssr": ssr, "df_diff": df_diff, "ss_diff": ss_diff}
    columns[test] = ratios if test == "F" else ratios * np.abs(sizes)
    columns[f"Pr(>{test})"] = [*map(reference.f_tail, ratios, np.abs(sizes), dfs)]
    return ReportFrame.of(pd.DataFrame(columns), "Analysis of Variance", notes)


def f_test(large: LinearFit, small: LinearFit) -> Comparison:
    """The F test of the restrictions that turn one fit into the other."""
    size = small.df_resid - large.df_resid
    statistic = _gain(large, small) * large.df_resid / size
    return Comparison("F Test", NULL, statistic, size, large.df_resid)


def likelihood_ratio_test(large: LinearFit, small: LinearFit) -> Comparison:
    """Their likelihood-ratio test, under normal errors."""
    statistic = large.nobs * math.log1p(_gain(large, small))
    return Comparison("Likelihood-Ratio Test", NULL, statistic, small.df_resid - large.df_resid)


def _gain(large: LinearFit, small: LinearFit) -> float:
    if large.rss == 0:
        raise FitError("The larger fit is exact: with no error left, there is nothing to test.")
    return max(small.rss - large.rss, 0.0) / large.rss
