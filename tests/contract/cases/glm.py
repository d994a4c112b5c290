import inferreg as ir
from inferreg import families
from tests.contract.case import SANDWICHES, USUAL, Case
from tests.contract.members import BINARY, LIKELIHOOD

LOG = families.links.Log()

GLM = Case(
    "glm-gaussian",
    ir.glm,
    LIKELIHOOD,
    SANDWICHES,
    refuses={"anova_lm": SANDWICHES, "profile": SANDWICHES},
)
LOGIT = GLM.but(
    "logit",
    make=ir.logit,
    members=LIKELIHOOD | BINARY,
    takes=USUAL | {"trials"},
    response="binary",
    scales_with_y=False,
)
POISSON = GLM.but("poisson", make=ir.poisson, response="events", scales_with_y=False)
ABSORBED = POISSON.but(
    "poisson-absorbed",
    members=LIKELIHOOD - {"profile"},
    terms="x + z + k + g | firm + year",
    refuses={"anova_lm": SANDWICHES, "get_prediction": {"loaded"}, "means": SANDWICHES},
)


def of_family(name, family, response, **changes):
    return GLM.but(name, options={"family": family}, response=response, **changes)


CASES = [
    LOGIT,
    LOGIT.but("logit-firth", members=LOGIT.members - {"anova_lm"}, fit={"method": "firth"}),
    LOGIT.fixed("logit-clustered", fit={"cluster": "firm"}),
    LOGIT.but("probit", make=ir.probit),
    POISSON,
    POISSON.fixed("poisson-hc3", fit={"cov_type": "HC3"}, scales_with_y=True),
    ABSORBED,
    ABSORBED.fixed("poisson-varying-slopes", terms="x + z + k + g | firm[year]"),
    ABSORBED.but(
        "logit-absorbed",
        make=ir.logit,
        members=ABSORBED.members | BINARY,
        takes=LOGIT.takes,
        response="binary",
    ),
    GLM,
    of_family("glm-gamma", families.Gamma(), "positive", crossed=False),
    of_family("glm-gamma-inverse", families.Gamma(), "small"),
    of_family("glm-inverse-gaussian", families.InverseGaussian(LOG), "positive"),
    of_family(
        "glm-negative-binomial", families.NegativeBinomial(alpha=0.5), "events", scales_with_y=False
    ),
    of_family(
        "glm-estimated-alpha", families.NegativeBinomial(alpha=None), "bursts", scales_with_y=False
    ),
    LOGIT.but(
        "mnlogit",
        make=ir.mnlogit,
        members=LOGIT.members - {"t_test_pairwise", "get_influence", "roc"},
        covariances=SANDWICHES - {"HC2", "HC3", "CR2"},
        takes=USUAL - {"offset"},
        response="choice",
    ),
]
