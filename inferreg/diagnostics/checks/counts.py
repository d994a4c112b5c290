"""Findings about counts: more variance, or more zeros, than their family allows."""

from collections.abc import Iterator

import numpy as np

from inferreg.data.block import as_proportions
from inferreg.diagnostics.findings import LEVEL, Finding, p_text, severity
from inferreg.diagnostics.working import Working
from inferreg.inference import reference
from inferreg.records import Array

_OVERDISPERSED = 1.25
_EXCESS, _OF_ROWS = 0.1, 0.03
"""Surplus zeros matter from this share of those expected, and this share of the rows."""


def miscounted(working: Working) -> Iterator[Finding]:
    """Excess zeros and overdispersion. Single trials can show neither."""
    y, family = working.data.y, working.fit.family
    if ((y == 0) | (y == 1)).all() and not working.result.schema.responses[1:]:
        return
    mu = family.link.inverse(working.predictor)
    # Every family of counts has the variance μ + αμ², and the binomial's α is −1.
    alpha = float(family.variance(1.0)) - 1
    if family.discrete and alpha >= 0 and working.data.precision is None and not (y % 1).any():
        yield from _excess_zeros(working, mu, alpha)
    yield from _overdispersed(working, mu, alpha)


def _excess_zeros(working: Working, mu: Array, alpha: float) -> Iterator[Finding]:
    """More zeros than even a negative binomial gives, since overdispersion alone adds some."""
    y, total = working.data.y, working.total
    spread = max(alpha or total((y - mu) ** 2 - y) / total(mu * mu), 1e-9)
    chances = np.exp(-np.log1p(spread * mu) / spread)
    seen, expected = total(y == 0), total(chances)
    if seen - expected < max(_EXCESS * expected, _OF_ROWS * working.fit.nobs):
        return
    # The floor keeps one or two zeros among large counts from being a finding.
    z = (seen - expected - 0.5) / max(total(chances * (1 - chances)), 1) ** 0.5
    if (p := float(reference.two_sided(np.maximum(z, 0), np.inf)) / 2) < LEVEL:
        yield Finding(
            "excess zeros",
            severity(seen / max(expected, 1), 0, 1.2),
            "Too many zeros: more than a count with these means would have",
            f"There are {seen:,.0f} zeros, where {'the model' if alpha else 'a negative binomial'} "
            f"expects {expected:,.0f} ({p_text(p)}).",
            "Some rows may be unable to have any count. The coefficients then mix the chance of "
            "that with the size of the count, and predicted probabilities are wrong.",
            "Fit ir.zeroinfl or ir.hurdle.",
        )


def _overdispersed(working: Working, mu: Array, alpha: float) -> Iterator[Finding]:
    fit = working.fit
    squares, ratio = working.pearson**2, working.rss / fit.df_resid
    if ratio < _OVERDISPERSED:
        return
    variance = np.average((squares - ratio) ** 2, weights=working.counts)
    if fit.family.discrete:
        # Overdispersion itself inflates that estimate, and tiny means inflate the family's own.
        units = np.maximum(fit.family.variance(mu), 1e-100)
        kurtosis = (1 / units + 6 * alpha) / as_proportions(working.data).row_precision
        variance = min(variance, 2 + np.average(kurtosis, weights=working.counts))
    df = 2 * fit.df_resid / max(variance, 2)
    if (p := float(reference.chi2_tail(ratio * df, df))) < LEVEL or np.median(squares) > 2:
        yield Finding(
            "overdispersion",
            severity(ratio, 0, 2.25),
            "Overdispersion: the response varies more than its family allows",
            f"Pearson's chi-squared is {ratio:,.2f} times its degrees of freedom ({p_text(p)}).",
            f"The standard errors are too small by a factor of about {ratio**0.5:,.1f}, so the "
            "p-values overstate the evidence.",
            'Refit with fit(cov_type="HC3")'
            + " or ir.negativebinomial" * (alpha == 0 and fit.family.discrete)
            + ", or look for a missing predictor.",
        )
