import inferreg as ir
from tests.contract.case import Case

CASES = [
    Case("ols", ir.ols),
    Case("ols-implied-intercept", ir.ols, terms="0 + g + x + z + k"),
    Case("ols-hc3", ir.ols, fit={"cov_type": "HC3"}),
    Case("wls", ir.wls, options={"weights": "w"}),
    Case("wls-clustered", ir.wls, options={"weights": "w"}, fit={"cluster": "firm"}),
]
