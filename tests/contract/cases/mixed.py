import inferreg as ir
from tests.contract.case import USUAL, Case
from tests.contract.members import BINARY, TESTS, names


def with_years(formula, data, **options):
    return ir.mixedlm(f"{formula} + (1 | year)", data, **options)


MEMBERS = TESTS - {"bootstrap", "diagnose"} | names("llf aic bic anova_lm")

LINEAR = Case(
    "mixedlm",
    ir.mixedlm,
    MEMBERS,
    options={"groups": "firm"},
    refuses={"get_prediction": ("loaded",)},
    rtol=1e-6,
    predict={"random": False},
    exempt={"test_scores": "The likelihood is not a sum over rows."},
)

LOGIT = LINEAR.but(
    "mixedglm-binomial",
    make=ir.mixedglm,
    members=MEMBERS | BINARY | names("resid_pearson resid_deviance"),
    takes=USUAL - {"dask", "many-rows"} | {"trials"},
    response="binary",
    options={"groups": "firm", "family": ir.families.Binomial()},
    scales_with_y=False,
)
WEIGHTED = "test_series_in_another_order", "test_rows_of_zero_weight"
COUNTS = LOGIT.but("", members=LOGIT.members - BINARY, takes=LOGIT.takes - {"trials"})

CASES = [
    LOGIT.but(
        LOGIT.name, exempt=LOGIT.exempt | dict.fromkeys(WEIGHTED, "Trials are whole numbers.")
    ),
    COUNTS.fixed(
        "mixedglm-negative-binomial",
        response="bursts",
        options={"groups": "firm", "family": ir.families.NegativeBinomial(alpha=None)},
    ),
    LINEAR,
    LINEAR.fixed("mixedlm-slopes", options={"groups": "firm", "re_formula": "x", "weights": "w"}),
    LINEAR.fixed("mixedlm-crossed", make=with_years, fit={"reml": False}),
]
