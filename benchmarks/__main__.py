"""Run every benchmark: ``python -m benchmarks [JOB ...]``. Words select jobs by name."""

import subprocess
import sys

SCRIPTS = """
least_squares small_fits inference instruments means glm responses shrinkage quantile robust curves
diagnostics absorbed_glm surveys mixed gee nonlinear series pipelines out_of_core growth matrix
"""

failed = []
for script in SCRIPTS.split():
    print(f"\n## {script}\n", flush=True)
    # A process for each, so that one peer's threads and memory do not slow the next job.
    if subprocess.call([sys.executable, "-m", f"benchmarks.{script}", *sys.argv[1:]]):
        failed.append(script)
sys.exit(f"These did not finish: {', '.join(failed)}." if failed else 0)
