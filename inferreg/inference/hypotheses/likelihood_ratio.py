"""Analysis of deviance: likelihood-ratio tests between nested models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from inferreg.core.factorise import complement
from inferreg.errors import FitError, InferregError, check_choice
from inferreg.inference import reference
from inferreg.inference.frames import ReportFrame
from inferreg.progress import progress
from inferreg.records import Array

_TITLE = "Analysis of Deviance"


@dataclass(frozen=True)
class DevianceTest:
    """How a fall in deviance is judged: over the `scale`, by χ², or by F if `df` is finite."""

    scale: float
    df: float

    @classmethod
    def chosen(
        cls, dispersion: float, df: float | None, test: str | None, scale: float | None
    ) -> "DevianceTest":
        """From the options of `anova_lm`. `df` is that of the dispersion, if it was estimated."""
        if scale is not None:
            if not 0 < scale < np.inf:
                raise InferregError(f"scale is a dispersion and must be positive, not {scale}.")
            dispersion, df = scale, None
        check_choice("test", test, (None, "Chisq", "LRT", "LR", "F"))
        if test == "F" and df is None:
            raise InferregError(
                "test='F' needs an estimated dispersion. Fit with scale='X2', or use test='Chisq'."
            )
        return cls(dispersion, df if df is not None and test in (None, "F") else np.inf)

    def columns(self, falls: Array, dfs: Array) -> dict[str, Array]:
        """The statistic and the p-value of each fall in deviance."""
        dfs = np.where(dfs == 0, np.nan, dfs)
        ratios = np.maximum(falls / dfs, 0) / self.scale
        tails = [reference.f_tail(f, abs(df), self.df) for f, df in zip(ratios, dfs, strict=True)]
        if self.df < np.inf:
            return {"F": ratios, "Pr(>F)": np.array(tails)}
        return {"chi2": ratios * np.abs(dfs), "Pr(>Chi)": np.array(tails)}


def term_table(
    hypotheses: Sequence[Any],
    within: Callable[[Array], float],
    rank: Callable[[Array], int],
    nobs: int,
    typ: int,
    test: DevianceTest,
    notes: Sequence[str],
) -> ReportFrame:
    """A test of each `TermHypothesis`.

    `within` gives the least deviance among some orthonormal columns of the fit's basis, and `rank`
    the number of parameters there.
    """
    rows: list[tuple[float, ...]] = []
    for each in progress(hypotheses, "Refitting"):
        larger, smaller = map(complement, (each.omitted, np.vstack([each.omitted, each.tested])))
        left, size = within(larger), rank(larger)
        df = size - rank(smaller)
        before = rows[-1][-1] if typ == 1 and rows else within(smaller) if df else left
        rows.append((df, max(before - left, 0), nobs - size, left))
    names = ["df", "deviance", "df_resid", "resid_deviance"]
    frame = pd.DataFrame(rows, [each.name for each in hypotheses], names, dtype=float)
    tests = test.columns(frame["deviance"].to_numpy(), frame["df"].to_numpy())
    frame = frame[names if typ == 1 else names[:2]].assign(**tests)
    if frame["deviance"].isna().any():
        notes = [*notes, "A term has no test if no fit without it keeps the means in range."]
    return ReportFrame.of(frame, f"{_TITLE}, Type {'I' * typ}", notes)


def model_table(
    df_resid: Array, deviances: Array, test: DevianceTest, notes: Sequence[str]
) -> ReportFrame:
    """A test of each model against the one before it."""
    dfs, falls = (-np.diff(each, prepend=np.nan) for each in (df_resid, deviances))
    columns = {"df_resid": df_resid, "resid_deviance": deviances, "df": dfs, "deviance": falls}
    return ReportFrame.of(pd.DataFrame(columns | test.columns(falls, dfs)), _TITLE, notes)


def alpha_table(df_resid: Array, alphas: Array, free: Array, llfs: Array) -> ReportFrame:
    """A likelihood-ratio test of each count model against the one before it.

    A Poisson model has α = 0, which is the edge of the range of a `free` α.
    """
    tests, notes, sizes = np.full((len(llfs), 3), np.nan), [], free - df_resid
    for i in range(1, len(llfs)):
        small, large = sorted((i - 1, i), key=lambda j: (-df_resid[j], free[j]))
        if not free[large] and (free[small] or alphas[small] != alphas[large]):
            raise FitError(
                "The models are not nested: the one with more terms does not allow the other's "
                "alpha. Fit it with NegativeBinomial(), or compare their aic."
            )
        df, statistic = sizes[large] - sizes[small], max(2 * (llfs[large] - llfs[small]), 0.0)
        pvalue = reference.chi2_tail(statistic, df) if df else np.nan
        if free[large] and not free[small] and not alphas[small]:
            pvalue = reference.edge_tail(statistic, df) if df > 1 or alphas[large] else 1.0
            notes = ["Against a Poisson fit, the p-value allows for alpha being at its edge, 0."]
        tests[i] = sizes[i] - sizes[i - 1], statistic if df else np.nan, pvalue
    return ratio_table({"df_resid": df_resid, "alpha": alphas, "llf": llfs}, tests, notes)


def ratio_table(columns: dict[str, Array], tests: Array, notes: Sequence[str]) -> ReportFrame:
    """Some `columns` about each model, beside the df, χ² and p-value of its test."""
    columns = columns | dict(zip(("df", "chi2", "Pr(>Chi)"), tests.T, strict=True))
    return ReportFrame.of(pd.DataFrame(columns), "Likelihood-Ratio Tests", notes)
