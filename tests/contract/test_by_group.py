"""Every model can be fitted by group, and each group's result is that of its own rows."""

import numpy as np
import pandas as pd

from tests.contract.case import table
from tests.support import assert_close


def test_each_group_has_its_own_fit(case):
    data = table(600).assign(site=np.resize(["north", "south"], 600))
    data.loc[[3, 10], "x"] = np.nan
    options = {k: v for k, v in case.options.items() if k != "sampling_weights"}
    case = case.but(case.name, options=options)
    grouped = case.model(data).fit_by("site", **case.fit)
    assert list(grouped) == ["north", "south"]
    for site, rows in data.groupby("site"):
        own = case.run(rows)
        assert grouped.nobs[site] == own.nobs
        assert grouped[site].n_dropped == own.n_dropped
        for member in ("params", "bse", "pvalues"):
            if hasattr(own, member):
                expected = pd.DataFrame(getattr(own, member)).to_numpy().ravel("F")
                assert_close(getattr(grouped, member).loc[site], expected, case.rtol, 1e-12)
        found = grouped.tidy().query("site == @site").drop(columns="site")
        pd.testing.assert_frame_equal(found.reset_index(drop=True), own.tidy(), rtol=case.rtol)
    assert "south" in str(grouped)
