"""The plots of ``statsmodels.graphics`` that regression scripts call, with the same arguments.

They need Matplotlib, and return its figure. Each is also in the submodule where statsmodels has
it. For very many rows, `inferreg.plots` is quicker and clearer.
"""

from inferreg.absent import explaining
from inferreg.graphics.factorplots import interaction_plot
from inferreg.graphics.gofplots import ProbPlot, qqline, qqplot
from inferreg.graphics.regressionplots import (
    abline_plot,
    add_lowess,
    influence_plot,
    plot_ccpr,
    plot_ccpr_grid,
    plot_fit,
    plot_leverage_resid2,
    plot_partregress,
    plot_partregress_grid,
    plot_regress_exog,
)

__all__ = [
    "ProbPlot",
    "abline_plot",
    "add_lowess",
    "influence_plot",
    "interaction_plot",
    "plot_ccpr",
    "plot_ccpr_grid",
    "plot_fit",
    "plot_leverage_resid2",
    "plot_partregress",
    "plot_partregress_grid",
    "plot_regress_exog",
    "qqline",
    "qqplot",
]

__getattr__ = explaining(__name__)
