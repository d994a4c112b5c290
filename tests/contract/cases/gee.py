import inferreg as ir
from inferreg import families
from tests.contract.case import Case
from tests.contract.members import BINARY, TESTS, names


def by_firm(formula, data, **options):
    return ir.gee(formula, "firm", data, **options)


LINEAR = Case(
    "gee",
    by_firm,
    TESTS - {"bootstrap", "diagnose"} | names("resid_pearson resid_deviance"),
    takes=names("weights freq_weights offset many-rows"),
    rtol=1e-7,
    exempt={"test_scores": "The equations are sums over groups, and the slope of no loss."},
)

CASES = [
    LINEAR,
    LINEAR.but(
        "gee-binomial",
        members=LINEAR.members | BINARY,
        takes=LINEAR.takes | {"trials"},
        response="binary",
        options={"family": families.Binomial()},
        scales_with_y=False,
    ),
]
