import inferreg as ir
from tests.contract.case import USUAL, Case
from tests.contract.members import BASICS, BINARY, names

TWINS = {"test_duplicate_column": "The penalty decides between duplicates, so neither is aliased."}
FOLDS = dict.fromkeys(
    ["test_order_of_rows", "test_frequency_weights"], "Folds are dealt by the rows' positions."
)
RATIO = {"test_unit_of_the_response": "The penalty's two parts have different units."}

PENALISED = BASICS | names("deviance null_deviance lam bound edf debiased refit")
GAUSSIAN = PENALISED | {"rsquared", "ssr"}

RIDGE = Case("ridge", ir.ridge, GAUSSIAN | {"cov_params"}, fit={"lam": 30}, exempt=TWINS)
LASSO = Case(
    "lasso",
    ir.lasso,
    GAUSSIAN,
    options={"unpenalized": ["k"]},
    fit={"shrinkage": 0.6},
    exempt=TWINS,
)

CASES = [
    RIDGE,
    RIDGE.fixed("ridge-loo", options={"weights": "w"}, fit={"criterion": "loo"}),
    LASSO,
    LASSO.but("lasso-cv", options={}, fit={"folds": 3, "rule": "1se"}, exempt=TWINS | FOLDS),
    Case("elastic-net", ir.elastic_net, GAUSSIAN, fit={"lam": 40}, exempt=TWINS | RATIO),
    LASSO.but(
        "lasso-binomial",
        members=PENALISED | BINARY,
        takes=USUAL | {"trials"},
        response="binary",
        options={"family": ir.families.Binomial()},
        fit={"lam": 10},
        scales_with_y=False,
    ),
]
