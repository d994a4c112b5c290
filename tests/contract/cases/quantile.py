import inferreg as ir
from tests.contract.case import Case

# At a round quantile, a level with a round number of rows often has no unique solution, which warns.
Q = 0.4321

CASES = [
    Case("quantreg", ir.quantreg, fit={"q": Q}),
    Case("quantreg-implied-intercept", ir.quantreg, terms="0 + g + x + z + k", fit={"q": Q}),
    Case(
        "quantreg-kernel", ir.quantreg, options={"weights": "w"}, fit={"q": Q, "cov_type": "kernel"}
    ),
    Case("quantreg-iid", ir.quantreg, fit={"q": Q, "cov_type": "iid"}),
    Case(
        "quantreg-clustered", ir.quantreg, options={"weights": "w"}, fit={"q": Q, "cluster": "firm"}
    ),
    Case("quantreg-process", ir.quantreg, fit={"q": [0.2345, Q, 0.7654]}),
]
