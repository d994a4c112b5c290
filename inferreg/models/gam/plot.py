"""The plot of a smooth."""

from inferreg.arguments import Canvas, Drawn
from inferreg.data.design import MemoryDesign
from inferreg.models.gam.results import GAMResults
from inferreg.report import canvas


def smooth(
    result: GAMResults,
    name: str | None = None,
    *,
    alpha: float = 0.05,
    residuals: bool = True,
    ax: Canvas = None,
) -> Drawn:
    """A smooth term of an additive model, with its band, on the scale of the linear predictor.

    Parameters
    ----------
    result
        A fitted GAM.
    name
        The term, as ``"s(x)"`` or ``"x"``. By default, a panel for each.
    residuals
        Whether to show the partial residuals, if the result has its data and is Gaussian.
    alpha
        One less the level of the band.
    ax
        The Matplotlib axes to draw on; by default new ones.

    Returns
    -------
    The axes drawn on, or an array of them if there are several panels.

    Examples
    --------
    >>> import inferreg as ir
    >>> res = ir.gam("foodexp ~ s(income)", ir.datasets.load("engel")).fit()
    >>> ir.plots.smooth(res).get_xlabel()
    'income'
    """
    if not isinstance(result, GAMResults) or not result.smooths:
        raise TypeError("plots.smooth takes the result of gam(...).fit() with an s(x) term.")
    names = list(result.smooths) if name is None else [name]
    curves = [result.smooth(each, alpha=alpha) for each in names]
    drawn = canvas.panel_for_each(names, ax, "smooth")
    for each, curve, panel in zip(names, curves, drawn, strict=True):
        if residuals and isinstance(result.design, MemoryDesign) and result.fit.response.additive:
            canvas.cloud(panel, *result.partial_residuals(each)[["x", "residual"]].to_numpy().T)
        term = result._term(each).name
        panel.plot(curve.index, curve["effect"], color=canvas.BLUE, zorder=3)
        panel.fill_between(
            curve.index, curve["lower"], curve["upper"], color=canvas.BLUE, alpha=0.25, lw=0
        )
        title = f"{term}: {result.edf[term]:.1f} df, {canvas.level(alpha)} band"
        canvas.titled(panel, curve.index.name, f"Effect on {result.schema.endog_name}", title)
    return canvas.one_or_all(drawn)
