"""Draw the manual's figures into this folder: ``python docs/figures/draw.py``."""

import re
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from PIL import Image

import inferreg as ir

TUTORIAL = Path(__file__).parents[1] / "tutorial.md"


def save(figure, name):
    """Write a PNG with a small palette, which is a third of the size."""
    path = Path(__file__).with_name(f"{name}.png")
    figure.savefig(path, dpi=90)
    Image.open(path).convert("RGB").quantize(96, Image.Quantize.FASTOCTREE).save(
        path, optimize=True
    )


def pair():
    return pyplot.subplots(1, 2, figsize=(9.5, 3.6), layout="constrained")


def main():
    engel, longley = ir.datasets.load("engel"), ir.datasets.load("longley")
    line = ir.ols("foodexp ~ income", engel).fit()
    save(ir.plots.residuals(line)[0, 0].figure, "residuals")

    figure, (left, right) = pair()
    ir.plots.fit(line, ax=left)
    process = ir.quantreg("foodexp ~ income", engel).fit(q=np.arange(1, 10) / 10)
    ir.plots.quantile_process(process, ax=right)
    save(figure, "fit-and-quantiles")

    figure, (left, right) = pair()
    path = ir.lasso("employed ~ .", longley).path()
    ir.plots.path(path, ax=left).get_legend().remove()
    ir.plots.path(path, "shrinkage", ax=right)
    save(figure, "paths")

    tutorial = {}
    for example in re.findall(r"```python\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL):
        exec(example, tutorial)
        if "ir.plots" in example and "residuals" not in example:
            name = {"fit": "galton", "path": "lasso", "quantile_process": "engel"}
            plot = re.search(r"ir\.plots\.(\w+)", example)[1]
            save(tutorial["axes"].figure, f"tutorial-{name[plot]}")


if __name__ == "__main__":
    main()
