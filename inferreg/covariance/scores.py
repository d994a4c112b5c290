"""Scores in the form u·z, which lets sums of them skip the product with the fit's root."""

from inferreg.core.absorption.effects import AbsorbedFit
from inferreg.core.fit import Fit
from inferreg.core.least_squares import LinearFit
from inferreg.data.block import Block
from inferreg.records import Array


def has_one_predictor(fit: Fit) -> bool:
    """Whether each row's score is a number times its regressors, as `Fit.working` says."""
    return fit.absorbs or type(fit).scores is Fit.scores


def score_parts(fit: Fit, block: Block) -> tuple[Block, Array, Array | None]:
    """The regressors z, and u and w as in `Fit.working`, transforming the block only once."""
    regressors = fit.regressors(block)
    if regressors is block or not isinstance(fit, LinearFit):
        return regressors, *fit.working(block)
    residuals, weights = regressors.target - regressors.dot(fit.centred), regressors.weights
    return regressors, residuals if weights is None else residuals * weights, weights


def scores_of(fit: Fit, block: Block) -> Array:
    """The first of `Fit.scores`, without the cost of leverages."""
    if not has_one_predictor(fit):
        return fit.scores(block)[0]
    regressors, residuals, _ = score_parts(fit, block)
    scores = regressors.dot(fit.root)
    scores *= residuals[:, None]
    return scores


def informative_rows(fit: Fit) -> int:
    """The n of small-sample factors. Singletons say nothing of the slopes, and do not count."""
    return fit.nobs - (fit.n_singletons if isinstance(fit, AbsorbedFit) else 0)
