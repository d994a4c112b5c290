"""Time a job beside its peers, in one run, and check that their answers agree.

R peers run in the `Rscript` on the PATH, or the one named by the RSCRIPT environment variable.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

HEADER = (
    "| Job | inferreg | Extra memory | Peer | Peer's time | Speed-up | Target | Difference |\n"
    "|:---|---:|---:|:---|---:|---:|---:|---:|"
)

_R_PROGRAM = """
suppressMessages({{
  columns <- jsonlite::fromJSON("{folder}/columns.json")
  d <- as.data.frame(lapply(seq_len(nrow(columns)), function(j) {{
    path <- file.path("{folder}", j)
    if (columns$text[j]) readLines(path) else readBin(path, columns$type[j], {n})
  }}), col.names = columns$name)
  {setup}
}})
job <- function() {{ {code} }}
best <- Inf; spent <- 0; runs <- 0
while (runs < 2 || spent < {budget}) {{
  if (best > 0.05) invisible(gc())
  start <- Sys.time(); value <- job(); seconds <- as.numeric(Sys.time() - start, units = "secs")
  best <- min(best, seconds); spent <- spent + seconds; runs <- runs + 1
  if (seconds > 5 * {budget}) break
}}
cat("\\n", jsonlite::toJSON(list(best, as.numeric(value)), digits = NA, na = "null"))
"""


@dataclass(frozen=True)
class R:
    """A peer in R. `code` is timed; it sees `data` as ``d``, and gives the numbers to compare."""

    code: str
    data: pd.DataFrame
    setup: str = ""

    def measure(self, budget):
        with tempfile.TemporaryDirectory() as name:
            folder, columns = Path(name), []
            for j, (label, column) in enumerate(self.data.items(), 1):
                kind = column.dtype.kind
                if kind in "fiu":
                    column.to_numpy(float if kind == "f" else np.int32).tofile(folder / str(j))
                else:
                    (folder / str(j)).write_text("\n".join(map(str, column)) + "\n")
                stored = "double" if kind == "f" else "integer"
                columns.append({"name": label, "type": stored, "text": kind not in "fiu"})
            (folder / "columns.json").write_text(json.dumps(columns))
            program = _R_PROGRAM.format(
                folder=folder.as_posix(),
                n=len(self.data),
                setup=self.setup,
                code=self.code,
                budget=budget,
            )
            (folder / "job.R").write_text(program)
            command = [os.environ.get("RSCRIPT", "Rscript"), str(folder / "job.R")]
            output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        seconds, value = json.loads(output.splitlines()[-1])
        return seconds[0], np.array(value, dtype=float)


def measure(job, budget=1.0):
    """The best time of two or more runs in `budget` seconds (of one, if long), and the value."""
    if isinstance(job, R):
        return job.measure(budget)
    times = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        while len(times) < 2 or sum(times[1:]) < budget:
            start = time.perf_counter()
            value = job()
            times.append(time.perf_counter() - start)
            if times[-1] > 5 * budget + 0.5:
                break
    return min(times), value


def peak_memory(job):
    """The most memory, in bytes, that Python and NumPy held at once beyond what they had."""
    tracemalloc.start()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def difference(ours, theirs):
    """The largest difference between two answers, relative to the largest number in ours."""
    if ours is None or theirs is None or not np.size(theirs):
        return ""
    ours, theirs = (np.ravel(np.asarray(values, dtype=float)) for values in (ours, theirs))
    if np.isnan(theirs).all():
        return "inf"
    return f"{np.nanmax(np.abs(ours - theirs)) / np.nanmax(np.abs(ours)):.0e}"


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def selected(job):
    """Whether the command line names no job, or a part of this one's name."""
    return not sys.argv[1:] or any(word.lower() in job.lower() for word in sys.argv[1:])


def compare(job, ours, peers, target=None, budget=1.0, within=np.inf):
    """Print a row for `ours` against the fastest of `peers`, a dict of functions or `R` jobs.

    Each returns the numbers to compare, or None. `target` is the speed-up to reach. A peer whose
    answer is not `within` that much of ours is passed over, unless none is.
    """
    if not selected(job):
        return None
    seconds, answer = measure(ours, budget)
    timed = {name: measure(peer, budget) for name, peer in peers.items()}
    gaps = {name: difference(answer, theirs) for name, (_, theirs) in timed.items()}
    name = min(timed, key=lambda name: (not float(gaps[name] or 0) <= within, timed[name][0]))
    ratio = timed[name][0] / seconds
    goal = "" if target is None else f"{target:g}×{'' if ratio >= target else ' (missed)'}"
    cells = [job, duration(seconds), f"{peak_memory(ours) / 1e6:,.1f} MB", name]
    cells += [duration(timed[name][0]), f"{ratio:.1f}×", goal, gaps[name]]
    print("| " + " | ".join(cells) + " |", flush=True)
    return ratio


def predictors(n, p, seed=0, correlation=0.6):
    """Correlated columns x0, x1, … with means and scales as unequal as real ones, and a signal.

    The signal is linear in them, with mean 0 and variance about 1.
    """
    rng = np.random.default_rng(seed)
    common, columns, signal = rng.normal(size=n), {}, np.zeros(n)
    for j in range(p):
        standard = correlation**0.5 * common + (1 - correlation) ** 0.5 * rng.normal(size=n)
        signal += rng.normal() * standard
        columns[f"x{j}"] = 10 ** rng.uniform(-2, 4) * (standard + rng.choice([0, 3, 10, 200]))
    return pd.DataFrame(columns), signal / signal.std()


def terms(frame):
    """The sum of a frame's columns x0, x1, …, for a formula."""
    return " + ".join(name for name in frame.columns if name[0] == "x")
