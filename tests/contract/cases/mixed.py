import inferreg as ir
from tests.contract.case import Case
from tests.contract.members import TESTS, names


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
    exempt={"test_scores": "The likelihood is not a sum over rows."},
)

CASES = [
    LINEAR,
    LINEAR.fixed("mixedlm-slopes", options={"groups": "firm", "re_formula": "x", "weights": "w"}),
    LINEAR.fixed("mixedlm-crossed", make=with_years, fit={"reml": False}),
]
