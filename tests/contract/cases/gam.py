import inferreg as ir
from tests.contract.case import SANDWICHES, USUAL, Case
from tests.contract.members import BINARY, DEVIANCE, TESTS

ADDITIVE = TESTS - {"bootstrap"} | DEVIANCE | {"edf", "smoothing", "smooth"}

GAM = Case(
    "gam",
    ir.gam,
    ADDITIVE | {"rsquared", "rsquared_adj"},
    SANDWICHES - {"CR2"},
    USUAL - {"dask"},
    terms="s(x) + s(z) + k + g",
)

CASES = [
    GAM,
    GAM.fixed(
        "gam-clustered", response="positive", options={"weights": "w"}, fit={"cluster": "firm"}
    ),
    GAM.but(
        "gam-binomial",
        members=ADDITIVE | BINARY,
        takes=GAM.takes | {"trials"},
        response="binary",
        options={"family": ir.families.Binomial()},
        scales_with_y=False,
    ),
    GAM.but(
        "gam-poisson",
        members=ADDITIVE,
        response="events",
        options={"family": ir.families.Poisson()},
        scales_with_y=False,
    ),
]
