import inferreg as ir
from tests.contract.case import Case

TWINS = {"test_duplicate_column": "The penalty decides between duplicates, so neither is aliased."}
FOLDS = dict.fromkeys(
    ["test_order_of_rows", "test_frequency_weights"], "Folds are dealt by the rows' positions."
)
RATIO = {"test_unit_of_the_response": "The penalty's two parts have different units."}

CASES = [
    Case("ridge", ir.ridge, fit={"lam": 30}, exempt=TWINS),
    Case("ridge-loo", ir.ridge, options={"weights": "w"}, fit={"criterion": "loo"}, exempt=TWINS),
    Case("lasso", ir.lasso, options={"unpenalized": ["k"]}, fit={"shrinkage": 0.6}, exempt=TWINS),
    Case("lasso-cv", ir.lasso, fit={"folds": 3, "rule": "1se"}, exempt=TWINS | FOLDS),
    Case("elastic-net", ir.elastic_net, fit={"lam": 40}, exempt=TWINS | RATIO),
    Case(
        "lasso-binomial",
        ir.lasso,
        response="binary",
        options={"family": ir.families.Binomial()},
        fit={"lam": 10},
        scales_with_y=False,
        exempt=TWINS,
    ),
]
