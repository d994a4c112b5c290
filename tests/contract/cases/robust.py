import inferreg as ir
from tests.contract.case import Case

CASES = [
    Case("rlm", ir.rlm),
    Case("rlm-biweight", ir.rlm, options={"M": ir.norms.TukeyBiweight(), "weights": "w"}),
    Case("rlm-hampel-clustered", ir.rlm, options={"M": ir.norms.Hampel()}, fit={"cluster": "firm"}),
    Case("rlm-mm", ir.rlm, fit={"method": "MM"}),
]
