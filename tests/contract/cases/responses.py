import inferreg as ir
from inferreg import families
from tests.contract.case import SANDWICHES, Case
from tests.contract.members import LIKELIHOOD, names

WITHIN_STRATA = "A row's weight is its stratum's, and these vary within strata."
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
    Case(
        "clogit-firms",
        ir.clogit,
        COUNTS.members - names("get_margeff means cross_validate pearson_chi2 resid_deviance"),
        names("HC0 HC1"),
        takes=names("freq_weights offset"),
        response="binary",
        terms="x + z + k + g | firm",
        scales_with_y=False,
        crossed=False,
        exempt={
            "test_origin_of_a_column": "The prediction is xβ, with no intercept to take up a shift.",
            "test_series_in_another_order": WITHIN_STRATA,
            "test_rows_of_zero_weight": WITHIN_STRATA,
            "test_scores": "The likelihood is a sum over strata, and a row has no loss of its own.",
        },
    ),
]
