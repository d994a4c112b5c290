"""A simulated regression on NumPy arrays."""

import numpy as np
import statsmodels.api as sm

rng = np.random.default_rng(0)
x = np.linspace(0, 10, 100)
X = sm.add_constant(np.column_stack([x, np.sin(x)]))
y = X @ [1, 0.5, 2] + rng.normal(size=100)
res = sm.OLS(y, X).fit()
print(res.summary(xname=["one", "trend", "wave"], yname="level"))
small = sm.OLS(y, X[:, :2]).fit()
found = {
    "params": res.params,
    "interval": res.conf_int(),
    "names": res.model.exog_names,
    "predicted": res.predict([[1, 11, 0.3], [1, 12, -0.2]]),
    "in sample": res.predict(),
    "f": res.f_test(np.eye(3)[1:]).fvalue,
    "nested": np.array(res.compare_f_test(small)),
    "ratio": np.array(res.compare_lr_test(small)),
    "through zero": sm.OLS(y, x).fit().rsquared,
    "constant last": sm.OLS(y, sm.add_constant(x, prepend=False)).fit().params,
}
