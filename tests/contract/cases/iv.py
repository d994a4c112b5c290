import inferreg as ir
from tests.contract.case import SANDWICHES, Case
from tests.contract.members import TESTS, names


def iv(formula, data, **options):
    """x is endogenous, and two of the other responses instrument it."""
    return ir.iv(formula.replace("~ x + ", "~ ", 1) + " | x ~ positive + events", data, **options)


TWO_STAGE = Case(
    "iv",
    iv,
    TESTS | names("rsquared rsquared_adj ssr fvalue resid_pearson"),
    SANDWICHES,
    always=names("diagnose"),
)

CASES = [
    TWO_STAGE,
    TWO_STAGE.but("iv-liml", fit={"method": "liml"}),
    # Its estimate depends on its covariance.
    TWO_STAGE.fixed("iv-gmm", fit={"method": "gmm"}),
    TWO_STAGE.but(
        "iv-absorbed",
        members=TWO_STAGE.members | {"rsquared_within"},
        terms="x + z + k + g | firm + year",
        refuses={"get_prediction": {"loaded"}},
    ),
]
