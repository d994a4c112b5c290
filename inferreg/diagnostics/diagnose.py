"""Run every check that applies to a fit, and report what matters."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inferreg.diagnostics.checks import clusters, confounders, counts, design, errors, order, shape
from inferreg.diagnostics.checks.table import Unused
from inferreg.diagnostics.findings import SEVERITIES, Diagnosis, Finding
from inferreg.diagnostics.fitted import Fitted, in_memory, with_errors
from inferreg.diagnostics.influence import Influence
from inferreg.diagnostics.refits import covariance_options, refit
from inferreg.diagnostics.working import Working
from inferreg.errors import InferregError
from inferreg.parallel import one_blas_thread

_FEWEST_DF = 8
_SEVERAL = "which need one predictor; diagnose a logit of each class, or a GLM of the mean"
_DEPENDENT = {"survey", "cluster", "CR2", "HAC", "DK", "hac-panel", "hac-groupsum"}
_MISSHAPEN = ("curvature", "interaction", "sign reversal")
_LATE = ("unequal variance", "influence", "outliers", "non-normality")

_Check = Callable[[Working], list[Finding]]


class _Examination:
    """What has been found so far."""

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.remarks: list[str] = []
        self.unchecked: list[str] = []

    def run(self, check: Callable[..., Iterable[Finding | str]], *args: Any) -> None:
        for item in check(*args):
            if isinstance(item, str):
                self.remarks.append(item)
            else:
                self.findings.append(item)

    def skip(self, what: str, why: str) -> None:
        self.unchecked.append(f"Not checked: {what}, {why}.")

    def found(self, *kinds: str) -> bool:
        return any(finding.kind in kinds for finding in self.findings)


def diagnose(result: Fitted) -> Diagnosis:
    """Say what is wrong with a fit, most serious first.

    A finding needs both a test that allows for the number of tests made, and an effect large
    enough to change a conclusion. So a right model is usually left in peace at any size.

    Examples
    --------
    >>> import inferreg as ir
    >>> ir.ols("foodexp ~ income", ir.datasets.load("engel")).fit().diagnose().kinds[:2]
    ['unequal variance', 'influence']
    """
    in_memory(result, "diagnose")
    name, result = result.model_name, with_errors(result, "diagnose")._most_general()
    exam = _Examination()
    with one_blas_thread():
        exam.run(design.collinear, result)
        exam.run(result._own_checks)
        if result.fit.single_index:
            _examine(exam, Working(result, "diagnose", rough=True))
        else:
            exam.skip("the residuals", _SEVERAL)
    findings = sorted(exam.findings, key=lambda finding: SEVERITIES.index(finding.severity))
    title = f"Diagnosis of the {name} fit of {result.schema.endog_name}"
    return Diagnosis(title, findings, exam.remarks, exam.unchecked)


def _examine(exam: _Examination, working: Working) -> None:
    """The checks of the residuals. Causes come before their symptoms."""
    result = working.result
    influence = Influence(working) if working.closed_form else None
    checked = not working.exact and working.fit.df_resid >= _FEWEST_DF
    row = errors.dominant_row(influence, working) if influence and checked else None
    if working.linear and row is None:
        exam.run(design.reversed_by_controls, working)
    if working.exact:
        exam.skip("the residuals", "since the fit is exact")
        return
    if not checked:
        exam.skip("the residuals", f"which need at least {_FEWEST_DF} degrees of freedom")
        return
    unused, independent = Unused(working), result.cov_type not in _DEPENDENT
    grouping = clusters.clustering(unused) if independent else None
    serial = None
    if independent and working.counts is not None:
        exam.skip("autocorrelation", "since frequency weights give the rows no order")
    elif independent and not grouping:
        serial = order.serial_correlation(working)
    covariance: dict[str, Any] = {"cov_type": "HC3"} if independent else covariance_options(result)
    if grouping and grouping.size >= clusters.ENOUGH_GROUPS:
        covariance = {"cov_kwds": {"groups": working.design.placed(grouping.codes)}}
    symptoms = partial(_symptoms, covariance, serial.correlation if serial else 0.0)
    found, confounded = symptoms(working), confounders.confounded(unused)
    if confounded and confounded.finding.severity == "serious":
        found = _surviving(found, symptoms, lambda: confounded.adjusted)
    found = [confounded.finding, *found] if confounded else found
    first = ["collinearity"]
    if row is not None:
        others = working.design.at(np.delete(np.arange(working.n), row))
        left = _surviving(found, partial(_with_causes, symptoms), partial(refit, result, others))
        first += ["influence"] * (left != found)
        found = left
    exam.findings += found
    if grouping:
        exam.findings.append(clusters.dependent(working, grouping))
    if serial:
        exam.findings.append(order.autocorrelated(working, serial, exam.found(*_MISSHAPEN)))
    if influence is None:
        exam.skip("variance, outliers and normality", f"which {result.model_name} does not rest on")
        return
    if result.cov_type == "nonrobust" and working.known_scale:
        exam.run(counts.miscounted, working)
    # A wrong mean or variance fattens the residuals' tails, and is the thing to mend first.
    explained = exam.found(*_MISSHAPEN, "unequal variance", "overdispersion")
    exam.run(errors.wild_rows, working, influence, explained)
    exam.findings.sort(key=lambda each: (each.kind not in first, each.kind in _LATE))


def _symptoms(covariance: dict[str, Any], correlation: float, working: Working) -> list[Finding]:
    """A wrong form and unequal variance, which an omitted column or a wild row can mimic."""
    result = working.result
    found = list(shape.misshapen(working, covariance, correlation))
    if working.closed_form and result.cov_type == "nonrobust" and not working.known_scale:
        found += errors.unequal_variance(working, bool(found))
    return found


def _with_causes(symptoms: _Check, working: Working) -> list[Finding]:
    confounded = confounders.confounded(Unused(working))
    return [*([confounded.finding] if confounded else []), *symptoms(working)]


def _surviving(found: list[Finding], check: _Check, mended: Callable[[], Any]) -> list[Finding]:
    """Those findings that a `mended` fit has too, unless minor there, and graded by the milder."""
    if not found:
        return found
    try:
        working = Working(mended(), "diagnose", rough=True)
    except InferregError:
        return found
    left = {} if working.exact else {_subject(each): each.severity for each in check(working)}
    return [
        replace(each, severity=max(each.severity, left[_subject(each)], key=SEVERITIES.index))
        for each in found
        if left.get(_subject(each), "minor") != "minor"
    ]


def _subject(finding: Finding) -> tuple[str, frozenset[str]]:
    """What a finding is about. Unequal variance is the same fault along any variable."""
    return finding.kind, frozenset(() if finding.kind == "unequal variance" else finding.variables)
