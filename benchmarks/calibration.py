"""Measure the size, coverage and power of every default, beside statsmodels' or R's default.

    python -m benchmarks.calibration [FAMILY ...] [--only WORD] [--draws N] [--write]

Each module in `benchmarks/designs` is a family: the first line of its docstring is its heading,
any further text introduces its table, and `DESIGNS` lists its rows. `--write` puts the tables in
docs/calibration.md. The tests run every design that has `quick` draws.
"""

import argparse
import importlib
import pkgutil
import re
import warnings
import zlib
from pathlib import Path

import numpy as np

from benchmarks import designs

PAGE = Path(__file__).parent.parent / "docs" / "calibration.md"
HEADER = (
    "| Default | Design | Measure | inferreg | Usual default | Its figure | Power | Best valid power |\n"
    "|:---|:---|:---|---:|:---|---:|---:|---:|"
)


def families():
    """The modules of designs, by name."""
    names = sorted(module.name for module in pkgutil.iter_modules(designs.__path__))
    return {name: importlib.import_module(f"{designs.__name__}.{name}") for name in names}


def rejections(design, effect, draws):
    """A row for each draw and a column for each method: 1 to reject, 0 not to, NaN for no answer."""
    rng = np.random.default_rng(zlib.crc32(design.name.encode()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return np.array([np.atleast_1d(design.trial(rng, effect)) for _ in range(draws)], float)


def error_rates(design, draws):
    """For each method: how often an answer was wrong, and how often there was none."""
    found = rejections(design, 0.0, draws)
    answers = np.sum(~np.isnan(found), axis=0)
    return np.nansum(found, axis=0) / np.where(answers, answers, np.nan), 1 - answers / draws


def row(design, draws=None):
    """The design's line of the table. For power, a refusal counts as a failure to reject."""
    draws = draws or design.draws
    errors, refusals = error_rates(design, draws)
    figures = [
        "none given"
        if np.isnan(error)
        else f"{error if design.measure == 'size' else 1 - error:.1%}"
        for error in errors
    ]
    if errors[0] > design.limit:
        figures[0] += " (missed)"
    if 0.005 < refusals[0] < 1:
        figures[0] += f" ({refusals[0]:.0%} refused)"
    powers = ["", ""]
    if design.effect:
        power = np.nan_to_num(rejections(design, design.effect, draws // 2)).mean(axis=0)
        best = power[errors <= design.limit].max(initial=power[0])
        powers = [f"{power[0]:.0%}" + " (missed)" * bool(power[0] < 0.8 * best), f"{best:.0%}"]
    peer = [design.peer, figures[1]] if design.peer else ["", ""]
    cells = [design.default, design.data, design.measure, figures[0], *peer, *powers]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def write(heading, section):
    """Put a family's section in the manual's page, whose sections are in alphabetical order."""
    preamble, *others = re.split(r"(?m)^(?=## )", PAGE.read_text(encoding="utf-8"))
    kept = [other for other in others if not other.startswith(f"## {heading}\n")]
    parts = [preamble, *sorted([*kept, section])]
    PAGE.write_text("\n\n".join(part.strip() for part in parts) + "\n", encoding="utf-8")


def main():
    found = families()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("family", nargs="*", help=f"any of {', '.join(found)}; by default all")
    parser.add_argument("--draws", type=int, help="in place of each design's own number")
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("--only", default="", help="the designs whose names hold this text")
    scope.add_argument("--write", action="store_true", help=f"update {PAGE.name}")
    asked = parser.parse_args()
    if unknown := set(asked.family) - set(found):
        parser.error(f"no family is called {', '.join(unknown)}")
    for module in map(found.get, asked.family or found):
        heading, _, text = module.__doc__.strip().partition("\n")
        heading = heading.rstrip(".")
        lines = ["\n\n".join(filter(None, [f"## {heading}", text.strip(), HEADER]))]
        print(f"\n{lines[0]}", flush=True)
        for design in module.DESIGNS:
            if asked.only.lower() in design.name.lower():
                lines.append(row(design, asked.draws))
                print(lines[-1], flush=True)
        if asked.write:
            write(heading, "\n".join(lines))


if __name__ == "__main__":
    main()
