import inferreg as ir
from tests.contract.case import USUAL, Case
from tests.contract.members import TESTS, names

RLM = Case("rlm", ir.rlm, TESTS, names("H2 H3 HC0 HC1 clustered two-way"), USUAL - {"dask"})

CASES = [
    RLM,
    RLM.fixed("rlm-biweight", options={"M": ir.norms.TukeyBiweight(), "weights": "w"}),
    RLM.fixed("rlm-hampel-clustered", options={"M": ir.norms.Hampel()}, fit={"cluster": "firm"}),
    RLM.but("rlm-mm", covariances=RLM.covariances - {"H2", "H3"}, fit={"method": "MM"}),
]
