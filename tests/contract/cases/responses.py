import inferreg as ir
from inferreg import families
from tests.contract.case import SANDWICHES, Case
from tests.contract.members import LIKELIHOOD, names

REFUSES = {"anova_lm": SANDWICHES, "profile": SANDWICHES}
COUNTS = Case(
    "negativebinomial",
    ir.negativebinomial,
    LIKELIHOOD - {"get_influence"},
    SANDWICHES - {"HC2", "HC3", "CR2"},
    refuses=REFUSES,
    response="bursts",
    scales_with_y=False,
)
ZEROS = COUNTS.but(
    "zeroinfl",
    make=ir.zeroinfl,
    members=COUNTS.members - {"t_test_pairwise"},
    response="catch",
    options={"inflation": "1"},
)

CASES = [
    COUNTS,
    ZEROS,
    ZEROS.but("hurdle-negbin", make=ir.hurdle, options={"inflation": "1", "family": "negbin"}),
    COUNTS.but(
        "ordinal",
        make=ir.ordinal,
        members=COUNTS.members | names("classify confusion"),
        response="rating",
    ),
    Case(
        "glm-tweedie",
        ir.glm,
        LIKELIHOOD,
        SANDWICHES,
        refuses=REFUSES,
        response="bursts",
        options={"family": families.Tweedie(var_power=1.5)},
    ),
]
