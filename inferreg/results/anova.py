"""The analysis of variance or deviance, for whichever kind of result is given."""

from itertools import pairwise

from inferreg.diagnostics.fitted import with_errors
from inferreg.errors import InferregError, check_choice
from inferreg.inference.frames import ReportFrame
from inferreg.limits import within_memory
from inferreg.results.base import Results

_TYPES = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}


@within_memory
def anova_lm(
    *results: Results,
    typ: int | str = 1,
    test: str | None = None,
    scale: float | None = None,
    robust: str | None = None,
) -> ReportFrame:
    """Test the terms of one model, or compare each of some nested models with the one before.

    Parameters
    ----------
    *results
        Fitted linear models; or likelihood models, for the analysis of deviance.
    typ
        For one model. 1 tests each term after those typed before it, 2 after all that do not
        contain it, and 3 after all others, with equal weight on the levels of factors. None of
        them depends on how factors are coded.
    test
        "F" for linear models; several can also be compared by "Chisq".
    scale
        The errors' variance, in place of the largest model's estimate.
    robust
        For one model, a covariance such as "HC3" to test under. By default, the fit's own.

    Returns
    -------
    A frame, which also has `as_text`, `as_latex`, `as_html` and `as_markdown`.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.ols("child ~ parent", ir.datasets.load("galton")).fit()
    >>> print(f"{ir.anova_lm(res).loc['parent', 'F']:.1f}")
    246.8
    """
    check_choice("typ", typ, _TYPES)
    if not results:
        raise InferregError("anova_lm takes fitted models, as in anova_lm(res, typ=2).")
    fitted = tuple(with_errors(each, "anova_lm") for each in results)
    options = {"test": test, "scale": scale, "robust": robust}
    given = {name: value for name, value in options.items() if value is not None}
    first, *others = fitted
    if not others:
        return first._anova(_TYPES[typ], **given)
    if _TYPES[typ] != 1 or robust is not None:
        raise InferregError(
            "typ= and robust= are for the terms of one model. Pass only that model."
        )
    if not any(each._comparison(fitted) for each in fitted):
        fitted = tuple(each._most_general() for each in fitted)
    if not (compare := next(filter(None, (each._comparison(fitted) for each in fitted)), None)):
        raise InferregError("These models are of different kinds, so they cannot be compared.")
    for one, other in pairwise(fitted):
        one._check_nested(other)
    return compare(**given)
