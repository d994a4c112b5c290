"""Findings about the errors: their variance, their order, and their tails."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from inferreg.covariance.specification import Specification
from inferreg.covariance.standard import WITH_T
from inferreg.data.rows import spread
from inferreg.diagnostics.checks.shape import Bend, bends
from inferreg.diagnostics.findings import LEVEL, Finding, joined, p_text, severity
from inferreg.diagnostics.fitted import factors
from inferreg.diagnostics.influence import Influence
from inferreg.diagnostics.residuals import normality
from inferreg.diagnostics.working import Working
from inferreg.errors import count
from inferreg.inference import reference
from inferreg.inference.coefficients import Coefficients
from inferreg.records import Array

_UNEVEN = 0.11
"""The variation of the spread between groups, over its mean, from which it matters. Between
the thirds of a variable, it is a ratio of about 1.3."""

_ENOUGH_ROWS = 100_000
"""A sample of this size measures that variation to within about 0.003."""

_FEWEST_IN_LEVEL = 8
_OVERDISPERSED = 1.25
_CORRELATED = 0.1
_MOST_LAGS = 200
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
    numeric = working.variables | {"the fitted values": working.predictor}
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
    column, factor = _most_changed_error(working)
    yield Finding(
        "unequal variance",
        "minor" if misshapen else severity(max(factor, 1 / factor), 1.1, 1.5),
        f"Unequal variance (heteroskedasticity): the errors' spread changes with {name}",
        f"The residuals are {ratio:,.1f} times as large in one "
        f"{'level' if name in labels else 'third'} of {name} as in another ({p_text(adjusted)}).",
        "The coefficients are not biased, but their tests and the prediction intervals assume "
        f"equal spread. The robust standard error of {column} is {factor:.2f} times that reported."
        + " A wrong form can look the same, so mend that first."
        * misshapen,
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


def _most_changed_error(working: Working) -> tuple[str, float]:
    """The slope whose standard error HC3 changes most, and by what factor."""
    result = working.result
    robust = Coefficients(
        result.names,
        working.fit,
        WITH_T.covariance(working.fit, working.design, Specification.of("HC3")),
    )
    ratios = np.nan_to_num(robust.errors / result.coefficients.errors, nan=1.0)
    constant = result.schema.coding.constant
    if constant is not None and np.count_nonzero(constant) == 1 < len(ratios):
        ratios[constant != 0] = 1
    j = int(np.argmax(np.abs(np.log(np.maximum(ratios, 1e-9)))))
    return result.names[j], max(float(ratios[j]), 1e-9)


def overdispersed(working: Working) -> Iterator[Finding]:
    """Counts that vary more than their family allows. Single trials cannot."""
    y, fit = working.data.y, working.fit
    if ((y == 0) | (y == 1)).all() and not working.result.schema.responses[1:]:
        return
    squares, ratio = working.pearson**2, working.rss / fit.df_resid
    variance = max(np.average((squares - ratio) ** 2, weights=working.counts), 2)
    p = float(reference.two_sided((ratio - 1) * np.sqrt(fit.df_resid / variance), np.inf)) / 2
    if ratio >= _OVERDISPERSED and (p < LEVEL or np.median(squares) > 2):
        yield Finding(
            "overdispersion",
            severity(ratio, 0, 2.25),
            "Overdispersion: the response varies more than its family allows",
            f"Pearson's chi-squared is {ratio:,.2f} times its degrees of freedom ({p_text(p)}).",
            f"The standard errors are too small by a factor of about {ratio**0.5:,.1f}, so the "
            "p-values overstate the evidence.",
            'Refit with fit(cov_type="HC3"), or look for a missing predictor.',
        )


class Serial(NamedTuple):
    """The correlation of neighbouring residuals, its p-value, and the lags that HAC would need."""

    correlation: float
    pvalue: float
    lags: int


def serial_correlation(working: Working) -> Serial | None:
    """Correlation between the residuals of neighbouring rows, beyond what fitting induces."""
    steps = np.diff(working.data.y)
    if steps.min() >= 0 or steps.max() <= 0:
        # Rows sorted by the response have correlated residuals under any model.
        return None
    residuals, n = working.pearson, working.n
    products = residuals[1:] * residuals[:-1]
    correlation = products.sum() / working.rss
    # The larger of the classical and the robust error.
    error = max(np.sqrt(np.einsum("i,i", products, products)) / working.rss, n**-0.5)
    if abs(correlation) < max(_CORRELATED, 2 * error):
        return None
    # Absorbed effects make neighbours' residuals opposed, by an amount that is not counted here.
    if correlation < 0 and working.result.schema.absorbed:
        return None
    excess = correlation + working.neighbour_leverage() / working.fit.df_resid
    p = float(reference.two_sided(excess / error, np.inf))
    if abs(excess) < _CORRELATED or p >= LEVEL:
        return None
    # Andrews's bandwidth for the Bartlett kernel, if the errors are autoregressive.
    lags = 1.15 * (4 * n * correlation**2 / (1 - correlation**2) ** 2) ** (1 / 3)
    return Serial(correlation, p, min(int(lags) + 1, n // 4, _MOST_LAGS))


def autocorrelated(serial: Serial, misshapen: bool) -> Finding:
    """The finding for `serial_correlation`. A wrong form can cause it, and then comes first."""
    correlation, p, lags = serial
    factor = np.sqrt((1 + abs(correlation)) / (1 - abs(correlation)))
    return Finding(
        "autocorrelation",
        severity(correlation, 0.15, np.inf if misshapen else 0.4),
        "Autocorrelation: the errors of neighbouring rows are correlated",
        f"Each residual has a correlation of {correlation:.2f} with the one before ({p_text(p)}).",
        "If the rows are in order of time or group, they are not independent: standard errors may "
        f"be too {'small' if correlation > 0 else 'large'} by a factor of up to {factor:,.1f}."
        + " On sorted rows a wrong form looks the same, so mend that first."
        * misshapen,
        f'Refit with fit(cov_type="HAC", cov_kwds={{"maxlags": {lags}}}) for a series, or '
        "fit(cluster=...) for groups.",
    )


def wild_rows(working: Working, explained: bool) -> Iterator[Finding | str]:
    """Rows that move the fit, outliers that inflate its error, and tails that are not normal."""
    influence, fit = Influence(working), working.fit
    classical = working.result.cov_type == "nonrobust"
    statistics = np.nan_to_num(influence.resid_studentized_external)
    cook, df = np.nan_to_num(influence.cooks_d), influence.df_external
    # Cook's distance is in classical errors, and unequal variance alone can make it large.
    influential = np.flatnonzero(cook >= _COOK * (1 if classical else 4))
    if len(influential):
        # A row far out in x is given the benefit of the doubt unless it also misses the fit.
        clear = np.abs(statistics[influential]) >= reference.critical(LEVEL, df)
        influential = influential[clear | (cook[influential] >= 4 * _COOK)]
    if len(influential):
        yield _influence(working, influence, influential[np.argsort(-cook[influential])])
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


def _rows_text(working: Working, rows: Array) -> str:
    return f"row{'s' * (len(rows) > 1)} {joined(working.design.index[rows].tolist(), 5)}"


def _influence(working: Working, influence: Influence, rows: Array) -> Finding:
    worst, result = rows[0], working.result
    changes = influence.change_without(worst)
    errors = result.coefficients.errors
    moved = np.nan_to_num(np.abs(changes) / np.where(errors > 0, errors, np.nan))
    j = int(np.argmax(moved))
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
        f"Outliers: {count(len(rows), 'row')} far from the fit",
        f"The studentised residuals of {_rows_text(working, rows)} reach "
        f"{statistics[rows[0]]:,.1f}, and make up {share:.0%} of the residual sum of squares.",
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
