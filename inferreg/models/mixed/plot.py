"""The plot of the groups' effects."""

import numpy as np

from inferreg.arguments import Canvas, Drawn
from inferreg.errors import InferregError, listing
from inferreg.models.mixed.results import Mixed
from inferreg.report import canvas

_MOST_LABELLED, _MOST_DRAWN = 40, 1_000


def random_effects(
    result: Mixed,
    group: str | None = None,
    term: str | None = None,
    *,
    alpha: float = 0.05,
    ax: Canvas = None,
) -> Drawn:
    """The groups' predicted effects in order of size, with their intervals: a caterpillar plot.

    Parameters
    ----------
    result
        A fitted mixed model.
    group, term
        The grouping factor and the effect. By default, a panel for each.
    alpha, ax
        One less the intervals' level, and the axes to draw one panel on.

    Returns
    -------
    The axes, or an array of them. Of over 1,000 groups, that many evenly spaced ranks are drawn.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = {"y": [1, 2, 4, 6, 9, 8], "g": list("aabbcc")}
    >>> ir.plots.random_effects(ir.mixedlm("y ~ 1 + (1 | g)", data).fit()).get_ylabel()
    'g'
    """
    if not isinstance(result, Mixed):
        raise TypeError("plots.random_effects takes the result of a mixed model's fit().")
    every = dict(iter(result.group_effects(alpha).groupby(["group", "term"], sort=False)))
    keys = [key for key in every if group in (None, key[0]) and term in (None, key[1])]
    if not keys:
        known = listing([f"group={key[0]}, term={key[1]}" for key in every])
        raise InferregError(f"The model has no such random effect. It has {known}.")
    drawn = canvas.panel_for_each(keys, ax, "group and term")
    for key, panel in zip(keys, drawn, strict=True):
        effects = every[key].sort_values("estimate")
        ranks = np.linspace(0, len(effects) - 1, min(len(effects), _MOST_DRAWN)).round().astype(int)
        effects, few = effects.iloc[ranks], len(effects) <= _MOST_LABELLED
        ends = effects["conf_low"], effects["conf_high"]
        panel.hlines(ranks + 1, *ends, color=canvas.BLUE, alpha=1 if few else 0.3, linewidth=1)
        panel.plot(effects["estimate"], ranks + 1, "o", color=canvas.BLUE, ms=4 if few else 1.5)
        canvas.guide(panel.axvline, 0)
        if few:
            panel.set_yticks(ranks + 1, map(canvas.plain, effects["level"]), fontsize="x-small")
        across = f"{key[1]}, with its {canvas.level(alpha)} interval"
        canvas.titled(panel, across, key[0] if few else f"Rank in {key[0]}")
    return canvas.one_or_all(drawn)
