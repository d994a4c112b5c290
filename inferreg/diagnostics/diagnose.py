"""Run every check that applies to a fit, and report what matters."""

from collections.abc import Callable, Iterable
from typing import Any

from inferreg.diagnostics.checks import design, errors, shape, units
from inferreg.diagnostics.findings import SEVERITIES, Diagnosis, Finding
from inferreg.diagnostics.fitted import Fitted, covariance_options, in_memory, with_errors
from inferreg.diagnostics.working import Working
from inferreg.parallel import one_blas_thread

_FEWEST_DF = 8
_DEPENDENT = {"survey", "cluster", "CR2", "HAC", "DK", "hac-panel", "hac-groupsum"}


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
        if result.fit.single_index:
            _examine(exam, Working(result, "diagnose", rough=True))
        else:
            exam.skip(
                "the residuals",
                "which need one predictor; diagnose a logit of each class, or a GLM of the mean",
            )
    findings = sorted(exam.findings, key=lambda finding: SEVERITIES.index(finding.severity))
    title = f"Diagnosis of the {name} fit of {result.schema.endog_name}"
    return Diagnosis(title, findings, exam.remarks, exam.unchecked)


def _examine(exam: _Examination, working: Working) -> None:
    """The checks of the residuals. Causes come before their symptoms."""
    result = working.result
    if working.linear:
        exam.run(design.reversed_by_controls, working)
    if working.exact:
        exam.skip("the residuals", "since the fit is exact")
        return
    if working.fit.df_resid < _FEWEST_DF:
        exam.skip("the residuals", f"which need at least {_FEWEST_DF} degrees of freedom")
        return
    exam.run(design.reversed_by_groups, working)
    serial = None
    covariance: dict[str, Any] = {"cov_type": "HC3"}
    if result.cov_type in _DEPENDENT:
        covariance = covariance_options(result)
    elif finding := units.correlated_within(result):
        exam.findings.append(finding)
    elif working.counts is not None:
        exam.skip("autocorrelation", "since frequency weights give the rows no order")
    else:
        serial = errors.serial_correlation(working)
    exam.run(shape.misshapen, working, covariance, serial.correlation if serial else 0.0)
    misshapen = exam.found("curvature", "interaction", "sign reversal")
    if serial:
        exam.findings.append(errors.autocorrelated(serial, misshapen))
    if not working.closed_form:
        exam.skip("variance, outliers and normality", f"which {result.model_name} does not rest on")
        return
    if result.cov_type == "nonrobust":
        if working.known_scale:
            exam.run(errors.overdispersed, working)
        else:
            exam.run(errors.unequal_variance, working, misshapen)
    # A wrong mean or variance fattens the residuals' tails, and is the thing to mend first.
    explained = misshapen or exam.found("unequal variance", "overdispersion")
    exam.run(errors.wild_rows, working, explained)
