"""Least squares with the effects of factors absorbed."""

from functools import partial

import numpy as np

from inferreg.core.absorption.factors import AbsorbedTerm, Factors, Sweep, Terms
from inferreg.core.absorption.sweeping import (
    DATA_NOISE,
    SWEEP_NOISE,
    Swept,
    column_means,
    threads_for,
)
from inferreg.core.least_squares import LinearFit
from inferreg.core.parameters import Coordinates
from inferreg.data.moments import weight_totals
from inferreg.data.products import dense_coding
from inferreg.data.rows import Rows
from inferreg.data.schema import Schema, effect_key, slope_key
from inferreg.parallel import one_blas_thread


def absorbed_terms(schema: Schema) -> Terms:
    """Those after the bar of a formula: the factors, and then the slopes that vary with them."""
    sizes = {each.code: len(each.levels) for each in schema.effects if each.levels}
    return [
        AbsorbedTerm({effect_key(code): sizes[code] for code in term}, slope and slope_key(slope))
        for term, slope in schema.absorbed_parts
    ]


def absorb(rows: Rows, terms: Terms) -> LinearFit:
    """Fit the rows' columns together with a dummy for each level of the absorbed factors."""
    factors = Factors.of(rows, terms)
    with one_blas_thread(), threads_for(rows):
        sweep = Sweep(factors, dense_coding(rows.coding), *column_means(rows), np.zeros(0))
        swept = Swept.of(rows.mapped(sweep.centred), factors, sweep.shift, weight_totals)
        projection = swept.projection(rows, sweep, swept.effects)
    solved, (nobs, weight, log_weights), squares = swept.solved, swept.also, swept.squares[-1]
    raw_tss = squares + sweep.y_shift * (2 * swept.total + sweep.y_shift * weight)
    noise = (SWEEP_NOISE / 10) ** 2 * squares + (DATA_NOISE / 10) ** 2 * raw_tss
    rss, within_tss, centred_tss = (
        float(ss) if ss > noise else 0.0
        for ss in (solved.rss, swept.within, squares - swept.total**2 / weight)
    )
    theta, df_resid = solved.solution, round(nobs) - projection.rank - solved.root.shape[1]
    return LinearFit(
        coordinates=Coordinates.unshifted(rows),
        params=np.where(solved.aliased, np.nan, theta),
        theta=theta,
        root=solved.root,
        null=solved.null,
        dispersion=rss / df_resid if df_resid > 0 else np.nan,
        nobs=round(nobs),
        df_resid=df_resid,
        centred=theta,
        constant=None,
        rss=rss,
        centred_tss=centred_tss,
        raw_tss=float(raw_tss),
        log_weights=float(log_weights),
        within_tss=within_tss,
        projection=projection,
        solver=partial(absorb, terms=terms),
    )
