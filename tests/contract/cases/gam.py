import inferreg as ir
from tests.contract.case import Case

TERMS = "s(x) + s(z) + k + g"
BINOMIAL, POISSON = {"family": ir.families.Binomial()}, {"family": ir.families.Poisson()}

CASES = [
    Case("gam", ir.gam, terms=TERMS),
    Case("gam-clustered", ir.gam, "positive", TERMS, {"weights": "w"}, {"cluster": "firm"}),
    Case("gam-binomial", ir.gam, "binary", TERMS, BINOMIAL, scales_with_y=False),
    Case("gam-poisson", ir.gam, "events", TERMS, POISSON, scales_with_y=False),
]
