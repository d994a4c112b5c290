"""What to use in place of the members of statsmodels' models and results that are not here."""

from typing import Any

_INSTEAD = {
    "loglike loglikeobs score score_obs score_factor hessian hessian_factor information": (
        "the result's llf, cov_params() and score_test()"
    ),
    "wexog wendog whiten pinv_wexog": "exog, endog and weights; or fit(cov_type=) for a sandwich",
    "normalized_cov_params cov_params_default bcov_scaled bcov_unscaled": "the result's cov_params()",
    "fit_constrained": "an offset() for the fixed terms, or wald_test to test the constraint",
    "fit_regularized": "lasso, ridge or elastic_net, if the response is one of a GLM's",
    "offset exposure": "the columns that you passed, or the result's predict(which='linear')",
    "cdf pdf link": "get_distribution, or family.link",
    "_results": "the result itself, with numpy.asarray for values without labels",
    "load remove_data": "save(), which writes no rows, and inferreg.load",
    "info_criteria bic_deviance": "aic or bic, if the fit has a likelihood",
    "eigenvals": "condition_number, or inferreg.diagnostics.vif",
    "compare_lm_test compare_score_test": "wald_test on the larger model, or anova_lm of both",
    "el_test conf_int_el": "bootstrap()",
    "get_diagnostic": "diagnose()",
    "get_hat_matrix_diag": "get_influence().hat_matrix_diag",
    "resid_anscombe resid_anscombe_scaled resid_anscombe_unscaled": "resid_deviance",
    "resid_generalized resid_prob resid_misclassified": "resid, or classify() for the classes",
    "plot_added_variable plot_partial_residuals plot_ceres_residuals": "inferreg.plots",
    "null set_null_options": "llnull and null_deviance, or a fit of 'y ~ 1'",
    "fit_history mle_settings history iterations": "converged and mle_retvals, where the fit has them",
    "predict_prob": "predict(which='prob')",
    "lnalpha lnalpha_std_err": "alpha, and the last row of conf_int()",
    "sparsity bandwidth": "bse, with cov_type='iid' for one density",
    "vcomp bse_re cov_re_unscaled profile_re": "variance_components",
    "random_effects_cov": "group_effects()",
    "cov_naive cov_robust cov_robust_bc standard_errors": "get_robustcov_results(cov_type)",
}


def explain_absence(owner: object, name: str) -> Any:
    """A `__getattr__` that names what takes a member's place, and leaves other errors as they are."""
    instead = next((use for names, use in _INSTEAD.items() if name in names.split()), None)
    if instead is None or hasattr(type(owner), name):
        return object.__getattribute__(owner, name)
    raise AttributeError(f"{type(owner).__name__} has no {name}. Use {instead}.")
