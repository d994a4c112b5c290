import inferreg as ir
from tests.contract.case import Case

GAMMA = {"family": ir.families.Gamma()}
COUNTS = {"family": ir.families.NegativeBinomial(alpha=0.5)}
INVERSE_GAUSSIAN = {"family": ir.families.InverseGaussian(ir.families.links.Log())}

CASES = [
    Case("logit", ir.logit, "binary", scales_with_y=False),
    Case("logit-firth", ir.logit, "binary", fit={"method": "firth"}, scales_with_y=False),
    Case("logit-clustered", ir.logit, "binary", fit={"cluster": "firm"}, scales_with_y=False),
    Case("probit", ir.probit, "binary", scales_with_y=False),
    Case("poisson-hc3", ir.poisson, "events", fit={"cov_type": "HC3"}),
    Case("glm-gaussian", ir.glm),
    Case("glm-gamma", ir.glm, "positive", options=GAMMA),
    Case("glm-inverse-gaussian", ir.glm, "positive", options=INVERSE_GAUSSIAN),
    Case("glm-negative-binomial", ir.glm, "events", options=COUNTS, scales_with_y=False),
    Case("mnlogit", ir.mnlogit, "choice", scales_with_y=False),
]
