"""The whole nightly job, from launch to Delta commit, beside the same job written by hand.

python -m benchmarks.nightly [--rows 10000000]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from deltalake import DeltaTable
from sklearn.metrics import average_precision_score

from benchmarks.datasets import truth_file, write_nightly_table
from benchmarks.measure import show, whole_process

# The trees that the hand-written job grows: bags the size of P, sqrt features, leaves of 5.
SAME_TREES = {"trees": 500, "unlabeled_per_positive": 1, "min_leaf": 5, "extra_trees": 0, "boosted": 0}
JOBS = {"same trees": SAME_TREES, "defaults": {}, "by hand": None}


def average_precision(table: Path, output: Path) -> float:
    scores = pd.read_parquet(
        DeltaTable(output / "scores").file_uris(), partitioning=None, columns=["id", "is_labeled", "score"]
    )
    scores = scores[~scores.is_labeled]
    return average_precision_score(scores.id.isin(np.load(truth_file(table))), scores.score)


def run(table: Path, method: dict | None) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        output, config = Path(folder, "out"), Path(folder, "job.yaml")
        if method is None:
            cost = whole_process(
                sys.executable, Path(__file__).with_name("by_hand.py"), table, output, SAME_TREES["trees"]
            )
        else:
            config.write_text(
                json.dumps({"input": str(table), "id": "id", "label": "known", "output": str(output), "method": method})
            )
            cost = whole_process("pu-spark", "run", config)
            print(
                dict(pd.read_parquet(DeltaTable(output / "runs").file_uris()[0], partitioning=None).stage_seconds[0]),
                flush=True,
            )
        return {"seconds": cost.seconds, "peak MB": cost.peak_mb, "average precision": average_precision(table, output)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--positives", type=int, default=5_000)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--folder", type=Path, default=Path("out/benchmarks"), help="where the table is kept")
    arguments = parser.parse_args()
    table = write_nightly_table(arguments.folder, arguments.rows, arguments.positives)
    results = pd.DataFrame({job: run(table, JOBS[job]) for job in arguments.jobs}).T
    if "by hand" in results.index:
        results["times faster"] = results.seconds["by hand"] / results.seconds
    show(results, f"{arguments.rows:,} rows, 30 features, {arguments.positives:,} known positives")


if __name__ == "__main__":
    main()
