"""Panels."""

from functools import partial

import numpy as np
from scipy.signal import lfilter

import inferreg as ir
from benchmarks.designs import Design, excludes


def interval(kind, units, periods, common, rng, effect):
    """x and the error are autoregressive at 0.5, and each has a `common` part in every unit."""
    shocks = rng.normal(size=(2, units, periods)) + common * rng.normal(size=(2, 1, periods))
    x, error = lfilter([1], [1, -0.5], shocks).reshape(2, -1)
    unit, time = np.divmod(np.arange(units * periods), periods)
    data = {"y": effect * x + error, "x": x, "unit": unit, "time": time}
    model = ir.ols("y ~ x | unit", data, panel=("unit", "time"))
    options = {}, {"maxlags": int(periods**0.25)}
    return tuple(
        excludes(model.fit(cov_type=kind, cov_kwds=o).conf_int().loc["x"]) for o in options
    )


DESIGNS = [
    Design(
        f'`cov_type="{kind}"` on a panel',
        f"{units} units, {periods} periods, {'common' if common else 'own'} shocks",
        partial(interval, kind, units, periods, common),
        peer="fixest's lags",
        effect=effect,
        quick=60 * (periods == 30),
    )
    for kind, units, periods, common, effect in (
        ("DK", 20, 30, 1, 0.28),
        ("DK", 10, 100, 1, 0.16),
        ("HAC", 50, 10, 0, 0.11),
    )
]
