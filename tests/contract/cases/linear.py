import numpy as np

import inferreg as ir
from tests.contract.case import SANDWICHES, Case
from tests.contract.members import TESTS, names


def gls(formula, data, **options):
    """Errors are correlated within each firm."""
    firm = np.asarray(data["firm"], dtype=int)
    return ir.gls(formula, data, sigma=np.eye(len(firm)) + (firm == firm[:, None]), **options)


LINEAR = TESTS | names("""
    llf aic bic rsquared rsquared_adj ssr fvalue resid_pearson anova_lm get_influence
    wild_cluster_test
""")
WEIGHTED, CLUSTERED = {"weights": "w"}, {"cluster": "firm"}

OLS = Case("ols", ir.ols, LINEAR, SANDWICHES)
ABSORBED = OLS.but(
    "ols-absorbed",
    members=LINEAR | {"rsquared_within"},
    terms="x + z + k + g | firm + year",
    refuses={"get_prediction": {"loaded"}, "wild_cluster_test": {"dask"}},
)

CASES = [
    OLS,
    OLS.but("ols-implied-intercept", terms="0 + g + x + z + k"),
    OLS.fixed("ols-hc3", fit={"cov_type": "HC3"}),
    OLS.fixed("wls", make=ir.wls, options=WEIGHTED),
    OLS.fixed("wls-clustered", make=ir.wls, options=WEIGHTED, fit=CLUSTERED),
    OLS.fixed("ols-two-way", fit={"cluster": ["firm", "year"]}),
    OLS.fixed("wls-cr2", make=ir.wls, options=WEIGHTED, fit=CLUSTERED | {"cov_type": "CR2"}),
    OLS.fixed(
        "ols-hac",
        fit={"cov_type": "HAC"},
        exempt={"test_order_of_rows": "The order of the rows is the order in time."},
    ),
    OLS.fixed(
        "glsar",
        make=ir.GLSAR.from_formula,
        options={"rho": 0.4},
        takes={"offset"},
        exempt={"test_order_of_rows": "The order of the rows is the order in time."}
        | dict.fromkeys(
            ["test_series_in_another_order", "test_rows_of_zero_weight", "test_frequency_weights"],
            "The autoregression takes the place of weights.",
        )
        | dict.fromkeys(
            ["test_rows_with_no_cluster", "test_reports"],
            "The first row is only a lag, and is not among the result's.",
        ),
    ),
    OLS.but(
        "gls",
        make=gls,
        takes={"offset"},
        exempt=dict.fromkeys(
            ["test_series_in_another_order", "test_rows_of_zero_weight", "test_frequency_weights"],
            "The covariance matrix takes the place of weights.",
        ),
    ),
    ABSORBED,
    ABSORBED.fixed(
        "wls-absorbed-clustered",
        make=ir.wls,
        members=ABSORBED.members - {"get_prediction"},
        terms="x + z + k | firm + year + g",
        options=WEIGHTED,
        fit=CLUSTERED,
    ),
]
