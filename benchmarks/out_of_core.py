"""Least squares on Parquet files through Dask, against reading and summing the same columns.

    python -m benchmarks.out_of_core [JOB ...]

Jobs are named like "50m rows, 2 workers". The files take about 4 GB: they are written to a temporary
folder and removed, or kept between runs in the one named by the PARQUET environment variable.
"""

import os
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

import inferreg as ir
from benchmarks.harness import duration, measure, selected

ROWS_PER_FILE = 500_000
PREDICTORS = [f"x{j}" for j in range(9)]
FORMULA = f"y ~ {' + '.join(PREDICTORS)}"
TARGET = 1.5
HEADER = (
    "| Job | inferreg | Read and sum | Ratio | Target | A worker's peak memory | When summing |\n"
    "|:---|---:|---:|---:|---:|---:|---:|"
)


def write(folder, number):
    """The path of one file of correlated columns in unequal units, written if it is not there."""
    path = folder / f"{number:03}.parquet"
    if not path.exists():
        rng = np.random.default_rng(number)
        standard = rng.normal(size=(len(PREDICTORS), ROWS_PER_FILE)) + rng.normal(
            size=ROWS_PER_FILE
        )
        columns = {x: 10.0 ** (j - 3) * (standard[j] + 25 * j) for j, x in enumerate(PREDICTORS)}
        y = standard.mean(axis=0) + rng.normal(size=ROWS_PER_FILE)
        pd.DataFrame(columns | {"y": y}).to_parquet(path.with_suffix(".draft"))
        path.with_suffix(".draft").rename(path)
    return path


@contextmanager
def watching(processes):
    """A list that holds the most memory that any one of the processes has used in the block."""
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.02):
            peak[0] = max(peak[0], *(process.memory_info().rss for process in processes))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


@contextmanager
def workers(n):
    """The processes that do the work: those of a cluster on loopback, or for none, this one."""
    if not n:
        yield [psutil.Process()]
        return
    options = {"threads_per_worker": 1, "memory_limit": "1GB", "dashboard_address": None}
    with (
        LocalCluster(n_workers=n, host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        yield [psutil.Process(pid) for pid in client.run(os.getpid).values()]


def run(job, paths, n_workers):
    with workers(n_workers) as processes:
        with watching(processes) as summing:
            floor, _ = measure(lambda: dd.read_parquet(paths).sum().compute())
        with watching(processes) as fitting:
            seconds, result = measure(lambda: ir.ols(FORMULA, dd.read_parquet(paths)).fit())
    assert result.nobs == len(paths) * ROWS_PER_FILE
    ratio = seconds / floor
    cells = [job, duration(seconds), duration(floor), f"{ratio:.2f}"]
    cells += [f"≤ {TARGET}{'' if ratio <= TARGET else ' (missed)'}"]
    cells += [f"{peak[0] / 1e6:,.0f} MB" for peak in (fitting, summing)]
    print("| " + " | ".join(cells) + " |", flush=True)


def main():
    print(HEADER)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(os.environ.get("PARQUET", scratch))
        for millions in (5, 50):
            for n_workers, name in ((0, "local threads"), (1, "1 worker"), (2, "2 workers")):
                if selected(job := f"OLS on Dask, {millions}m rows, {name}"):
                    files = range(millions * 1_000_000 // ROWS_PER_FILE)
                    run(job, [str(write(folder, number)) for number in files], n_workers)


if __name__ == "__main__":
    main()
