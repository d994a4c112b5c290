"""The results of ordinal regression."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from inferreg.arguments import Labelled
from inferreg.covariance.specification import Specification
from inferreg.diagnostics.findings import LEVEL, Finding, p_text, severity
from inferreg.errors import FitError, check_choice
from inferreg.inference.coefficients import Coefficients
from inferreg.inference.hypotheses.restrictions import Restrictions
from inferreg.inference.hypotheses.significance import JointTest
from inferreg.models.categorical.classes import with_probabilities
from inferreg.models.categorical.cumulative import NonParallel, ordinal_blocks
from inferreg.models.multi_index.fit import MultiIndexFit
from inferreg.models.multi_index.objective import MultiIndex
from inferreg.models.multi_index.results import SeveralIndices
from inferreg.models.multi_index.solver import least_deviance
from inferreg.parallel import one_blas_thread
from inferreg.records import record
from inferreg.results.classifier import Classifier
from inferreg.results.inferential import InferentialResults
from inferreg.results.likelihood import MaximumLikelihood

_PARALLEL = "each slope is the same at every cut point"


@record("ordinal")
class OrderedResults(SeveralIndices, MaximumLikelihood, Classifier, InferentialResults):
    """An ordinal regression.

    `params` has the slopes, and then the cut points, each named by the two classes that it divides.
    `predict` gives the probability of each class.
    """

    fit: MultiIndexFit

    @property
    def thresholds(self) -> Labelled:
        """The cut points."""
        return self.params[self.fit.blocks[0].stop :]

    augment = with_probabilities

    def test_parallel(self, method: str | None = None) -> JointTest:
        """Test that the slopes are the same at every cut point, against a set for each.

        Parameters
        ----------
        method
            "lr" for the likelihood ratio, which is the default under the classical covariance; or
            "wald", which uses the fit's kind of covariance and is the default under any other.

        Returns
        -------
        The test. A small p-value speaks against parallel slopes: consider `mnlogit`.
        """
        check_choice("method", method, (None, "lr", "wald"))
        fit, density = self.fit, self.fit.response
        slopes, *cuts = fit.blocks
        if len(cuts) < 2 or not self.df_model:
            raise FitError(
                "A test of parallel slopes needs a predictor and at least three classes."
            )
        names = [each.name for each in cuts]
        blocks = ordinal_blocks(slopes.used(np.arange(len(self.schema.shift))), names, names)
        general = NonParallel(**vars(density))
        if method == "wald" or (method is None and self.cov_type != "nonrobust"):
            return self._wald_parallel(general, blocks)
        self._require_classical("A likelihood-ratio test", "method='wald'")
        with one_blas_thread():
            deviance = least_deviance(MultiIndex.of(self.design.rows, general, blocks))
        if np.isnan(deviance):
            raise FitError("The model with unequal slopes did not converge. Merge rare classes.")
        statistic, df = max(self.deviance - deviance, 0.0), (len(cuts) - 1) * self.df_model
        return JointTest("Likelihood-Ratio Test of Parallel Slopes", _PARALLEL, statistic, df)

    def _wald_parallel(self, general: NonParallel, blocks: tuple[Any, ...]) -> JointTest:
        try:
            fit = MultiIndexFit.of(self.design.rows, general, blocks)
        except FitError as error:
            raise FitError(f"With a set of slopes for each cut point: {error}") from None
        asked = Specification.repeating(self.covariance)
        covariance = self._offer(fit).covariance(fit, self.design, asked)
        known, cuts = ~fit.aliased[blocks[0].span], len(fit.predictors)
        matrix = np.kron(np.diff(np.eye(cuts), axis=0), np.eye(len(known))[known])
        equal = Restrictions(np.pad(matrix, [(0, 0), (0, cuts)]), np.zeros(len(matrix)), [])
        test = Coefficients((), fit, covariance).wald(equal, self.use_t)
        return replace(test, title="Wald Test of Parallel Slopes", null=_PARALLEL)

    def _own_checks(self) -> Iterator[Finding | str]:
        if len(self.classes) < 3 or not self.df_model:
            return
        try:
            test = self.test_parallel()
        except FitError as error:
            yield f"Parallel slopes could not be tested. {error}"
            return
        # A large sample rejects for a trifle, so the chi-squared must also be large for each row.
        excess = (test.fvalue - 1) * test.df_num
        if test.pvalue < LEVEL and (gain := excess / self.nobs) > 0.005:
            yield Finding(
                "unequal slopes",
                severity(gain, 0.02, 0.1),
                "Unequal slopes: an effect differs from one cut point to another",
                f"The test of parallel slopes rejects ({p_text(test.pvalue)}).",
                "Each coefficient is a blend of several effects, and the probabilities are biased.",
                "Another link, or mnlogit; compare their aic.",
            )

    def _notes(self) -> list[str]:
        order = " < ".join(map(str, self.classes if len(self.classes) < 9 else self.classes[:7]))
        more = "" if len(self.classes) < 9 else f" < ... < {self.classes[-1]}"
        return [f"A positive slope favours later classes: {order}{more}.", *super()._notes()]
