"""What can be asked of a result, in the groups by which a case declares what it supports.

Each question takes the result and some new rows. No answer holds a NaN.
"""

import numpy as np

import inferreg as ir


def names(text):
    return frozenset(text.split())


def attributes(text):
    return {name: lambda r, new, name=name: getattr(r, name) for name in text.split()}


def estimates(found):
    return {"effect": found.effect, "sd": found.sd, "conf_int": found.conf_int()}


def means(found):
    """The standard errors are those of contrasts, from which any absorbed effects cancel."""
    return {"means": found.effect, **estimates(found.contrast(adjust="none"))}


def joint(test):
    return {"statistic": test.statistic, "df": test.df}


def two_rows(result):
    """Restrictions on the last two coefficients."""
    return np.eye(result.params.size)[-2:]


def influence(found):
    return {"leverage": found.hat_matrix_diag, "cook": found.cooks_distance[0]}


QUESTIONS = attributes("""
    params nobs n_dropped df_model df_resid bse tvalues pvalues llf aic bic llnull llr prsquared
    rsquared rsquared_adj rsquared_within ssr fvalue deviance null_deviance pearson_chi2
    lam bound edf smoothing loss
""") | {
    "predict": lambda r, new: r.predict(new),
    "tidy": lambda r, new: r.tidy(),
    "conf_int": lambda r, new: r.conf_int(),
    "cov_params": lambda r, new: r.cov_params(),
    "get_prediction": lambda r, new: r.get_prediction(new).summary_frame(),
    "t_test": lambda r, new: estimates(r.t_test(two_rows(r))),
    "f_test": lambda r, new: joint(r.f_test(two_rows(r))),
    "wald_test_terms": lambda r, new: r.wald_test_terms()["statistic"],
    "t_test_pairwise": lambda r, new: r.t_test_pairwise("g").iloc[:, :3],
    "delta_method": lambda r, new: estimates(r.delta_method(lambda b: np.exp(np.ravel(b)[-1]))),
    "classify": lambda r, new: r.classify(new),
    "smooth": lambda r, new: r.smooth("x", x=[-1, 0, 1]),
    "test_equal_slopes": lambda r, new: joint(r.test_equal_slopes()),
}  # fmt: skip
"""Answered without the rows of the fit, and so by a loaded result too."""

FOLLOW_UPS = attributes("fittedvalues resid resid_pearson resid_deviance") | {
    "augment": lambda r, new: r.augment().filter(regex="fitted|resid").dropna(),
    "anova_lm": lambda r, new: ir.anova_lm(r, typ=2).drop("Residual", errors="ignore"),
    "profile": lambda r, new: r.conf_int(method="profile"),
    "get_margeff": lambda r, new: estimates(r.get_margeff()),
    "means": lambda r, new: means(r.means("g")),
    "get_influence": lambda r, new: influence(r.get_influence()),
    "diagnose": lambda r, new: r.diagnose().kinds,
    "bootstrap": lambda r, new: r.bootstrap(reps=20).bse,
    "wild_cluster_test": lambda r, new: r.wild_cluster_test("x = 0.5", "firm", reps=99).pvalue,
    "confusion": lambda r, new: r.confusion(),
    "roc": lambda r, new: r.roc().auc,
    "debiased": lambda r, new: r.debiased().tidy(),
    "refit": lambda r, new: r.refit().tidy(),
    "cross_validate": lambda r, new: ir.cross_validate({"": r.model}, folds=3).loss,
}
"""These go back to the rows."""

MEMBERS = QUESTIONS | FOLLOW_UPS

REFUSED = {
    **dict.fromkeys(["augment", "get_influence", "diagnose", "roc", "cross_validate"], ("dask",)),
    "bootstrap": ("dask", "two-way"),
    **dict.fromkeys(
        ["f_test", "wald_test_terms", "t_test_pairwise", "get_prediction"], ("loaded CR2",)
    ),
}
"""The levels of `cross.AXES` under which every model refuses a member."""

BASICS = names("""
    params nobs n_dropped df_model df_resid predict tidy fittedvalues resid augment cross_validate
""")
ERRORS = BASICS | names("bse tvalues pvalues conf_int cov_params diagnose")
TESTS = ERRORS | names("""
    t_test f_test wald_test_terms t_test_pairwise delta_method get_prediction get_margeff means
    bootstrap
""")
DEVIANCE = names("llf aic bic deviance null_deviance pearson_chi2 resid_pearson resid_deviance")
LIKELIHOOD = TESTS | DEVIANCE | names("llnull llr prsquared anova_lm profile get_influence")
BINARY = names("classify confusion roc")
