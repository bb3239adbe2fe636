"""Simulated audits of a job that finds wrong labels, against the true share of wrong labels.

python -m benchmarks.wrong_labels DATA/real_noise

The two sets there have real wrong labels. The synthetic tables have labels flipped at random, or by a rule that the
features explain, which no filter sees.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.audits import AUDITS, TOP, accuracy, queues
from benchmarks.datasets import synthetic
from benchmarks.measure import show
from benchmarks.sampled import batch_of, sampled
from pu_spark.methods import method_from
from pu_spark.review.audit import BAND_DOUBTS, DOUBT_FLOORS, bands_of
from pu_spark.review.findings import Findings


def cases(folder: Path) -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    """Each table's name, its rows with `id` and `label`, and which labels are wrong."""
    for path in sorted(folder.glob("*.parquet")):
        frame = pd.read_parquet(path).drop(columns="label_majority", errors="ignore")
        is_wrong = frame.pop("true_label") != frame.label
        yield path.stem, frame, is_wrong.to_numpy()
    features, truth = synthetic(20_000, 0.3, 0, columns=14)
    draws = np.random.default_rng(0).random(len(truth))
    by_rule = (features.x0 > features.x0.quantile(0.95)).to_numpy()
    for name, is_wrong in {"1% flipped": draws < 0.01, "10% flipped": draws < 0.1, "5% by a rule": by_rule}.items():
        yield f"synthetic, {name}", features.assign(id=np.arange(len(truth)), label=(truth == 1) ^ is_wrong), is_wrong


def audits(frame: pd.DataFrame, is_wrong: np.ndarray) -> dict[str, float]:
    table = sampled(frame, "noise", id="id", label="label", text=[name for name in frame if name == "text"])
    model, _ = method_from("label_noise").fit(table)
    doubts = model.score(batch_of(frame, table))["doubt"]
    order = np.argsort(-doubts)
    outcomes = is_wrong[order].astype(float)
    rates = [
        Findings.of(strata, chances, outcomes[rows], {"labeled": len(frame)}, is_of_labels=True).wrong_rate
        for rows, strata, chances in queues(bands_of(doubts[order], DOUBT_FLOORS), BAND_DOUBTS)
    ]
    return {"wrong": is_wrong.mean(), "wrong in the top": outcomes[:TOP].mean()} | accuracy(rates, is_wrong.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="a folder of Parquet tables with `id`, `label` and `true_label`")
    figures = {name: audits(frame, is_wrong) for name, frame, is_wrong in cases(parser.parse_args().folder)}
    show(pd.DataFrame(figures).T, f"{AUDITS} simulated audits of the default queue")


if __name__ == "__main__":
    main()
