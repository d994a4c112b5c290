import inferreg as ir
from tests.contract.case import Case
from tests.contract.members import ERRORS, TESTS, names

# At a round quantile, a level with a round number of rows often has no unique solution, which warns.
Q = {"q": 0.4321}
WEIGHTED = {"weights": "w"}

QUANTREG = Case(
    "quantreg",
    ir.quantreg,
    TESTS | {"prsquared", "loss"},
    names("iid kernel clustered two-way"),
    fit=Q,
)

CASES = [
    QUANTREG,
    QUANTREG.fixed("quantreg-implied-intercept", terms="0 + g + x + z + k"),
    QUANTREG.fixed("quantreg-kernel", options=WEIGHTED, fit=Q | {"cov_type": "kernel"}),
    QUANTREG.fixed("quantreg-iid", fit=Q | {"cov_type": "iid"}),
    QUANTREG.fixed("quantreg-clustered", options=WEIGHTED, fit=Q | {"cluster": "firm"}),
    QUANTREG.but(
        "quantreg-process",
        members=ERRORS | {"prsquared", "test_equal_slopes"},
        fit={"q": [0.2345, 0.4321, 0.7654]},
    ),
]
