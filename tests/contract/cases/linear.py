import numpy as np

import inferreg as ir
from tests.contract.case import Case


def gls(formula, data, **options):
    """Errors are correlated within each firm."""
    firm = np.asarray(data["firm"], dtype=int)
    return ir.gls(formula, data, sigma=np.eye(len(firm)) + (firm == firm[:, None]), **options)


CASES = [
    Case("ols", ir.ols),
    Case("ols-implied-intercept", ir.ols, terms="0 + g + x + z + k"),
    Case("ols-hc3", ir.ols, fit={"cov_type": "HC3"}),
    Case("wls", ir.wls, options={"weights": "w"}),
    Case("wls-clustered", ir.wls, options={"weights": "w"}, fit={"cluster": "firm"}),
    Case("ols-two-way", ir.ols, fit={"cluster": ["firm", "year"]}),
    Case("wls-cr2", ir.wls, options={"weights": "w"}, fit={"cov_type": "CR2", "cluster": "firm"}),
    Case(
        "ols-hac",
        ir.ols,
        fit={"cov_type": "HAC"},
        exempt={"test_order_of_rows": "The order of the rows is the order in time."},
    ),
    Case(
        "gls",
        gls,
        exempt=dict.fromkeys(
            ["test_series_in_another_order", "test_rows_of_zero_weight", "test_frequency_weights"],
            "The covariance matrix takes the place of weights.",
        ),
    ),
    Case("ols-absorbed", ir.ols, terms="x + z + k + g | firm + year"),
    Case(
        "wls-absorbed-clustered",
        ir.wls,
        terms="x + z + k | firm + year + g",
        options={"weights": "w"},
        fit={"cluster": "firm"},
        exempt={"test_prediction_on_a_dask_frame": "Absorbed effects have no clustered errors."},
    ),
]
