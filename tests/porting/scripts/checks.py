import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
import statsmodels.stats.api as sms
from statsmodels.nonparametric.smoothers_lowess import lowess
from statsmodels.sandbox.regression.predstd import wls_prediction_std
from statsmodels.stats.multicomp import pairwise_tukeyhsd
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.outliers_influence import OLSInfluence

from tests.support import table

data = table(100)
res = smf.ols("y ~ x + z", data).fit()

found = {
    "white": sm.stats.diagnostic.het_white(res.resid, res.model.exog),
    "quandt": sms.het_goldfeldquandt(res.resid, res.model.exog)[:2],
    "godfrey": sms.acorr_breusch_godfrey(res, nlags=2),
    "normality": sm.stats.stattools.jarque_bera(res.resid) + tuple(sms.omni_normtest(res.resid)),
    "rainbow": sms.linear_rainbow(res),
    "influence": OLSInfluence(res).summary_frame(),
    "adjusted": multipletests(res.pvalues, method="fdr_bh")[1],
    "tukey": pairwise_tukeyhsd(endog=data["y"], groups=data["g"]).confint,
    "limits": np.array(wls_prediction_std(res)),
    "smooth": lowess(res.resid, res.fittedvalues, frac=0.4),
    "autoregressive": sm.GLSAR(data["y"], sm.add_constant(data[["x"]]), 1).iterative_fit(5).params,
}
