"""What is asked of a loaded result, and its answers as JSON data."""

import functools
import operator

import numpy as np
import pandas as pd

import inferreg as ir
from tests.contract.saved.rows import hinge, new_rows

NEW = new_rows()
FEW = NEW[:4]

MEMBERS = """
    params bse tvalues pvalues names aliased nobs n_dropped df_model df_resid df_resid_inference
    k_constant scale cov_type use_t n_groups llf aic bic bic_llf converged method
    rsquared rsquared_adj rsquared_within ssr ess centered_tss uncentered_tss mse_model mse_resid
    mse_total fvalue f_pvalue scale_mle condition_number normalized_cov_params press
    df_absorbed n_singletons fixed_effects
    deviance null_deviance deviance_explained pearson_chi2 llnull llr llr_pvalue prsquared alpha_se
    classes family.alpha family.link.power q loss unique edf smoothing
    lam l1_ratio bound shrinkage selected kkt_violation
    cv.lams cv.mean cv.se cv.lam_min cv.lam_1se cv.table
    model.formula model.endog_names model.exog_names
""".split()  # noqa: SIM905


def contrasts(result):
    """Restrictions on the first two coefficients."""
    rows = np.eye(np.size(result.params))[:2]
    return rows + 0.5 * rows[-1]


def estimates(test):
    return {name: getattr(test, name) for name in ("effect", "sd", "pvalue", "df_denom")} | {
        "conf_int": test.conf_int()
    }


def joint(test):
    return {name: getattr(test, name) for name in ("statistic", "pvalue", "df_num", "df_denom")}


def exog(result, rows):
    """The `rows` as the result takes them: a model made from arrays has a matrix."""
    if result.model.formula:
        return rows
    names = result.model.exog_names
    matrix = ir.add_constant(rows[["x", "z"]]) if "const" in names else rows[["x", "z"]]
    return matrix.to_numpy() if "x1" in names else matrix


def predict(result, rows=FEW, **options):
    return result.predict(exog(result, rows), **options)


def intervals(result, **options):
    return result.get_prediction(exog(result, FEW), **options).summary_frame(alpha=0.1)


QUESTIONS = {name: operator.attrgetter(name) for name in MEMBERS} | {
    "summary": lambda r: r.summary().as_text().splitlines(),
    "summary, exponentiated": lambda r: r.summary(exponentiate=True).as_text().splitlines(),
    "glance": lambda r: r.glance(),
    "tidy": lambda r: r.tidy(),
    "family": lambda r: [type(r.family).__name__, type(r.family.link).__name__],
    "conf_int": lambda r: r.conf_int(0.1),
    "cov_params": lambda r: r.cov_params(),
    "scale_conf_int": lambda r: r.scale_conf_int(),
    "pseudo_rsquared, cs": lambda r: r.pseudo_rsquared("cs"),
    "pseudo_rsquared, mcf": lambda r: r.pseudo_rsquared("mcf"),
    "predict": lambda r: predict(r, NEW),
    "predict, linear": lambda r: predict(r, which="linear"),
    "predict, with an offset": lambda r: predict(r, offset=FEW.w.to_numpy()),
    "predict, not rearranged": lambda r: predict(r, rearrange=False),
    "get_prediction": intervals,
    "get_prediction, weighted": lambda r: intervals(r, weights=FEW.f.to_numpy()),
    "get_prediction, with an offset": lambda r: intervals(r, offset=FEW.w.to_numpy()),
    "classify": lambda r: r.classify(exog(r, NEW)),
    "confusion": lambda r: r.confusion(NEW),
    "roc": lambda r: r.roc(NEW).auc,
    "t_test": lambda r: estimates(r.t_test(contrasts(r))),
    "f_test": lambda r: joint(r.f_test(contrasts(r))),
    "wald_test": lambda r: joint(r.wald_test(contrasts(r))),
    "wald_test_terms": lambda r: r.wald_test_terms(),
    "t_test_pairwise": lambda r: r.t_test_pairwise("g"),
    "delta_method": lambda r: estimates(r.delta_method(lambda b: np.exp(np.ravel(b)[0]))),
    "distribution": lambda r: r.distribution("x").interval(0.8),
    "conf_ellipse": lambda r: r.conf_ellipse("x", "z", points=4),
    "power_coefficients": lambda r: estimates(r.power_coefficients()),
    "simple_form": lambda r: [r.simple_form().slope, r.simple_form().r, r.simple_form().Sigma],
    "test_equal_slopes": lambda r: joint(r.test_equal_slopes()),
    "first quantile": lambda r: r[r.q[0]].tidy(),
    "smooth_tests": lambda r: r.smooth_tests(),
    "smooth": lambda r: r.smooth(r.smoothing.index[0], points=4),
    **{f"anova_lm, type {typ}": functools.partial(ir.anova_lm, typ=typ) for typ in (1, 2, 3)},
}


def load(path):
    return ir.load(path, functions={"hinge": hinge})


def plain(value):
    """The value as JSON data, with its labels, and numbers to 13 digits."""
    match value:
        case pd.DataFrame():
            return {"index": plain(value.index)} | {
                str(k): plain(list(v)) for k, v in value.items()
            }
        case pd.Series():
            return {"index": plain(value.index), "values": plain(list(value))}
        case pd.Index():
            return [str(label) for label in value]
        case np.ndarray() | np.generic():
            return plain(value.tolist())
        case dict():
            return {str(key): plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
        case float():
            return float(f"{value:.13g}")
        case None | int() | str():
            return value
    raise NotImplementedError(f"No answer is a {type(value).__name__}.")
