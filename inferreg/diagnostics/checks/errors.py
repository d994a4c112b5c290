"""Findings about the errors: their variance and their tails."""

from collections.abc import Iterator

import numpy as np

from inferreg.data.rows import spread
from inferreg.diagnostics.checks.shape import Bend, bends
from inferreg.diagnostics.columns import factors
from inferreg.diagnostics.findings import LEVEL, Finding, in_words, p_text, severity
from inferreg.diagnostics.fitted import slopes
from inferreg.diagnostics.influence import Influence
from inferreg.diagnostics.refits import error_ratios
from inferreg.diagnostics.residuals import normality
from inferreg.diagnostics.working import Working
from inferreg.errors import count
from inferreg.inference import reference
from inferreg.records import Array

_UNEVEN = 0.11
"""The variation of the spread between groups, over its mean, from which it matters. Between
the thirds of a variable, it is a ratio of about 1.3."""

_ENOUGH_ROWS = 100_000
"""A sample of this size measures that variation to within about 0.003."""

_FEWEST_IN_LEVEL = 8
_PINNING = 0.99
_COOK = 0.5
_OUTLYING_SHARE = 0.05
_SKEW, _EXCESS_KURTOSIS = 0.8, 2.0
_FLAT = -1.3
"""Short tails only make intervals cautious, unless they are so short as to suggest two groups."""

_SMALL_SAMPLE = 200


def unequal_variance(working: Working, misshapen: bool) -> Iterator[Finding]:
    """Levene's test across the thirds of each predictor and of the fit, and across each factor."""
    rows = slice(None) if working.n <= _ENOUGH_ROWS else spread(_ENOUGH_ROWS, working.n)
    slack = 1 - working.leverage[rows]
    weights = (slack > 1e-8) * (1.0 if working.counts is None else working.counts[rows])
    sizes = np.abs(working.pearson[rows]) / np.sqrt(np.maximum(slack, 1e-8))
    # The cap keeps one outlier from passing for a whole group of wide errors.
    sizes = np.minimum(sizes / np.average(sizes, weights=weights), 5)
    mean, n = np.average(sizes, weights=weights), weights.sum()
    weighted = sizes * weights
    total = np.einsum("i,i", weighted, sizes) - n * mean**2
    labels = {
        name: each.codes[rows] for name, each in factors(working.result, working.data).items()
    }
    numeric = dict(working.variables)
    if len(working.result.names) > 2 or working.result.schema.absorbed:
        numeric["the fitted values"] = working.predictor
    variables = bends({name: values[rows] for name, values in numeric.items()})
    tests, found = len(variables) + len(labels), []
    for name, groups in _groups(variables, labels):
        counts = np.bincount(groups, weights)
        means = np.bincount(groups, weighted)[counts > 0] / counts[counts > 0]
        counts, df = counts[counts > 0], len(means) - 1
        between = counts @ (means - mean) ** 2
        if not 0 < df < n - 1 or between >= total:
            continue
        noise = (total - between) / (n - df - 1)
        adjusted = tests * reference.f_tail(between / df / noise, df, n - df - 1)
        uneven = np.sqrt(max(between - df * noise, 0) / n) / mean
        if adjusted < LEVEL and uneven >= _UNEVEN:
            found.append((uneven, name, adjusted, means.max() / max(means.min(), 1e-9)))
    if not found:
        return
    _, name, adjusted, ratio = max(found, key=lambda each: each[0])
    ratios = error_ratios(working.result, cov_type="HC3")
    column = max(ratios, key=lambda each: abs(np.log(ratios[each])), default=None)
    factor = ratios.get(column, 1.0)
    yield Finding(
        "unequal variance",
        "minor" if misshapen else severity(max(factor, 1 / factor), 1.1, 1.5),
        f"Unequal variance (heteroskedasticity): the errors' spread changes with {name}",
        f"The residuals are {ratio:,.1f} times as large in one "
        f"{'level' if name in labels else 'third'} of {name} as in another ({p_text(adjusted)}).",
        "The coefficients are not biased, but their tests and the prediction intervals assume "
        "equal spread."
        + f" The robust standard error of {column} is {factor:.2f} times that reported."
        * bool(ratios)
        + " A wrong form can look the same, so mend that first." * misshapen,
        'Refit with fit(cov_type="HC3"); for prediction intervals, use weights or transform the '
        "response.",
        (name,) if name in labels or name in working.variables else (),
    )


def _groups(variables: list[Bend], labels: dict[str, Array]) -> Iterator[tuple[str, Array]]:
    for bend in variables:
        yield bend.name, bend.thirds().astype(np.intp)
    for name, codes in labels.items():
        # The residuals in a tiny level are tied to each other, so such levels are pooled.
        sizable = np.bincount(codes) >= _FEWEST_IN_LEVEL
        yield name, np.where(sizable, np.cumsum(sizable), 0)[codes]


def _excess(working: Working) -> float:
    """The variance that the residuals show over that which the fit assumes, if it is more."""
    return max(working.rss / working.fit.df_resid, 1) if working.known_scale else 1.0


def dominant_row(influence: Influence, working: Working) -> int | None:
    """A row that both moves the fit and lies far from it, and so can distort every check."""
    row = int(np.argmax(np.nan_to_num(influence.cooks_d)))
    if not influence.cooks_d[row] >= 2 * _COOK * _excess(working):
        return None
    critical = reference.critical(LEVEL / working.fit.nobs, influence.df_external)
    return row if abs(influence.resid_studentized_external[row]) >= critical else None


def wild_rows(working: Working, influence: Influence, explained: bool) -> Iterator[Finding | str]:
    """Rows that move the fit, outliers that inflate its error, and tails that are not normal."""
    fit, classical = working.fit, working.result.cov_type == "nonrobust"
    statistics = np.nan_to_num(influence.resid_studentized_external)
    cook, df = np.nan_to_num(influence.cooks_d), influence.df_external
    if working.known_scale and explained:
        # Among overdispersed counts, every row is far out by the family's own measure.
        statistics, cook = statistics / _excess(working) ** 0.5, cook / _excess(working)
    # Cook's distance is in classical errors, and unequal variance alone can make it large.
    influential = np.flatnonzero(cook >= _COOK * (1 if classical else 4))
    if len(influential):
        # A row far out in x is given the benefit of the doubt unless it also misses the fit.
        clear = np.abs(statistics[influential]) >= reference.critical(LEVEL, df)
        influential = influential[clear | (cook[influential] >= 4 * _COOK)]
    if len(influential):
        yield _influence(working, influence, influential[np.argsort(-cook[influential])])
    elif pinned := _pinned(working):
        yield pinned
    elif _COOK < (top := working.leverage.max()) < 1 - 1e-8 and top > 5 * fit.rank / fit.nobs:
        row = working.design.index[np.argmax(working.leverage)]
        yield f"Row {row} has a leverage of {top:.2f}: the fit there rests mostly on that one row."
    if not working.linear or explained or not classical:
        return
    # Many outliers hide each other by inflating s. The median size is then far below the normal's.
    sizes = np.abs(statistics)
    scale = np.clip(2.2 * np.median(sizes[:: working.n // 5_000 | 1]), 0.05, 1)
    outlying = sizes >= scale * reference.critical(LEVEL / fit.nobs, df)
    if not _non_normal(working, ~outlying) and outlying.any():
        outlying[influential] = False
        share = working.total(working.pearson**2 * outlying) / working.rss
        if share >= _OUTLYING_SHARE:
            yield _outliers(working, statistics, np.flatnonzero(outlying), share)
            return
        if len(influential) or outlying.sum() <= 3:
            return
    if finding := _non_normal(working, working.leverage < 1 - 1e-8):
        yield finding


def _pinned(working: Working) -> Finding | None:
    """A row that alone sets a numeric predictor's slope, and so has no residual to betray it."""
    rows = np.flatnonzero(working.leverage >= _PINNING)
    names = list(map(str, working.result.names))
    # An indicator of one row, like a level with one row, is meant to fit it exactly.
    columns = [
        names.index(name)
        for name, values in working.variables.items()
        if len(rows) and name in names and not np.isin(values, (0, 1)).all()
    ]
    columns = [j for j in columns if not working.fit.aliased[j]]
    if not columns:
        return None
    loadings, block = working.root[columns], working.rows.collect("diagnose").take(rows)
    shares = block.dot(working.root @ loadings.T) ** 2 * block.row_weights[:, None]
    shares /= np.vecdot(loadings, loadings)
    i, j = np.unravel_index(np.argmax(shares), shares.shape)
    if shares[i, j] < 0.9:
        return None
    row, name = working.design.index[rows[i]], names[columns[j]]
    return Finding(
        "influence",
        "serious",
        f"Influential row: row {row} alone sets the slope of {name}",
        f"Its leverage is {working.leverage[rows[i]]:.2f}, so the fit passes through it whatever "
        "its response is.",
        f"The other rows say next to nothing about {name}. Nothing can check that row, or the "
        "straight line drawn to it.",
        f"Check it for an error of entry, and collect more values of {name}.",
        (name,),
    )


def _rows_text(working: Working, rows: Array) -> str:
    return f"row{'s' * (len(rows) > 1)} {in_words(working.design.index[rows].tolist(), 5)}"


def _influence(working: Working, influence: Influence, rows: Array) -> Finding:
    worst, result = rows[0], working.result
    changes = influence.change_without(worst)
    errors = result.coefficients.errors
    moved = np.nan_to_num(np.abs(changes) / np.where(errors > 0, errors, np.nan))
    j = int(np.argmax(moved * slopes(result)))
    before = working.fit.params[j]
    return Finding(
        "influence",
        severity(influence.cooks_d[worst], 0, 1),
        f"Influential {'outlier' if len(rows) == 1 else 'outliers'}: the fit depends on "
        f"{_rows_text(working, rows)}",
        f"Row {working.design.index[worst]} has a Cook's distance of "
        f"{influence.cooks_d[worst]:,.2f}, a leverage of {working.leverage[worst]:.2g} and a "
        f"studentised residual of {influence.resid_studentized_external[worst]:,.1f}.",
        f"Without it the coefficient of {result.names[j]} goes from {before:.4g} to "
        f"{before - changes[j]:.4g}, a move of {moved[j]:,.1f} standard errors.",
        "Check it for an error of entry; res.get_influence().summary_frame()"
        + ('; ir.rlm(...).fit(method="MM") resists such rows.' if working.linear else "."),
    )


def _outliers(working: Working, statistics: Array, rows: Array, share: float) -> Finding:
    rows = rows[np.argsort(-np.abs(statistics[rows]))]
    return Finding(
        "outliers",
        severity(share, 0.2, 0.6),
        f"Outliers: {_rows_text(working, rows)} {'lie' if len(rows) > 1 else 'lies'} far from the fit",
        f"Row {working.design.index[rows[0]]} has a studentised residual of "
        f"{statistics[rows[0]]:,.1f}. {share:.0%} of the residual sum of squares comes from "
        f"{count(len(rows), 'row')}.",
        "They widen every interval. They may be slips, other kinds of case, or heavy, non-normal tails.",
        "res.outlier_test(order=True); ir.rlm or ir.quantreg resists them.",
    )


def _non_normal(working: Working, rows: Array) -> Finding | None:
    counts = None if working.counts is None else working.counts[rows]
    values = working.pearson[rows]
    if not np.ptp(values):
        return None
    test = normality(values, counts)
    excess = test.kurtosis - 3
    # The statistic's own tail is much heavier than that of χ² in small samples.
    if test.pvalue > LEVEL**2 or (abs(test.skew) < _SKEW and _FLAT < excess < _EXCESS_KURTOSIS):
        return None
    shape = "heavy-tailed" if excess > 0 else "in two clumps"
    if abs(test.skew) >= _SKEW:
        shape = f"skewed to the {'right' if test.skew > 0 else 'left'}"
    small = working.fit.df_resid < _SMALL_SAMPLE
    return Finding(
        "non-normality",
        "moderate" if small else "minor",
        f"Non-normal errors: the residuals are {shape}",
        f"Their skew is {test.skew:.2f} and their kurtosis {test.kurtosis:,.1f}, where the normal "
        f"has 0 and 3 (Jarque-Bera {p_text(test.pvalue)}).",
        "Prediction intervals will not have their stated coverage. Tests of the coefficients "
        + ("are only approximate with so few rows." if small else "hold, with this many rows."),
        "ir.plots.residuals(res); res.bootstrap() for intervals; ir.quantreg for predictions.",
    )
