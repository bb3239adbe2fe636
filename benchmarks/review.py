"""Simulated audits against the true count of hidden positives, and whether reasons explain scores.

python -m benchmarks.review DATA/tables
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import pu_spark as pu
from benchmarks.audits import AUDIT, AUDITS, TOP, accuracy, queues
from benchmarks.datasets import pu_cases, synthetic
from benchmarks.measure import show
from benchmarks.sampled import batch_of, sampled
from pu_spark.methods import method_from
from pu_spark.review.appraisal import Appraisal
from pu_spark.review.audit import band_odds, bands_of
from pu_spark.review.findings import Findings


class Night:
    """The default method, fitted on a frame of `row`, `known` and features."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self.table = frame, sampled(frame, "pu", id="row", label="known")
        self.model, _ = method_from("pu_bagging").fit(self.table)
        self.appraisal = Appraisal(self.model, self.table.sample())
        scores = self.scores(frame)
        self.unlabeled = scores[~scores.is_labeled].sort_values("score", ascending=False)

    def scores(self, frame: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(self.model.score(batch_of(frame, self.table)), frame.index)

    def audits(self, truth: np.ndarray, top: int) -> dict[str, float]:
        hidden = truth[self.unlabeled.index]
        bands = bands_of(self.unlabeled.percentile.to_numpy())
        found = [
            Findings.of(strata, probabilities, hidden[rows].astype(float), {"labeled": 0, "input": len(truth)})
            for rows, strata, probabilities in queues(bands, band_odds(self.appraisal.held_out), top)
        ]
        precise = np.mean([each.is_precise for each in found])
        return accuracy([each.hidden for each in found], hidden.sum()) | {"gives a prior": precise}

    def reasons(self) -> dict[str, float]:
        """The typical values are worked out here, and put in the raw frame."""
        suspects, random = self.frame.loc[self.unlabeled.index[:TOP]], np.random.default_rng(0)
        columns = self.frame.columns.drop(["row", "known"])
        typical = {
            name: values.mode()[0] if pd.api.types.is_string_dtype(values.dtype) else values.median()
            for name, values in self.frame[columns].items()
        }
        named = [[name for name, _ in own] for own in self.appraisal.reasons(batch_of(suspects, self.table))]

        def fall(chosen: list) -> float:
            changed = {name: suspects[name].mask([name in own for own in chosen], typical[name]) for name in columns}
            scores = self.scores(suspects.assign(**changed)).score
            return (self.unlabeled.score[:TOP] - scores).mean()

        at_random = np.mean([fall([random.choice(columns, 3, replace=False) for _ in named]) for _ in range(5)])
        return {"reasons": fall(named), "random columns": at_random, "ratio": fall(named) / at_random}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", type=Path, help="a folder of Parquet tables whose label is `y`")
    nights, reasons = {}, {}
    for case in pu_cases(parser.parse_args().tables, 1, (0.3,)):
        true = case.frame.assign(known=case.truth)
        biased = pu.hide_positives(true, labelled=0.3, mechanism="gap", id="row", label="known")
        nights[case.table, "random"] = Night(case.frame), case.truth
        nights[case.table, "biased"] = Night(biased), case.truth
        reasons[case.table] = nights[case.table, "random"][0].reasons()
    for prevalence in (0.005, 0.0002):
        features, truth = synthetic(1_000_000, prevalence, 0, columns=14)
        true = features.assign(row=np.arange(len(truth)), known=truth)
        for labels, keys in {"random": {}, "biased": {"mechanism": "sar", "by": "x0"}}.items():
            known = pu.hide_positives(true, labelled=0.3, id="row", label="known", **keys)
            nights[f"synthetic, {prevalence:.2%}", labels] = Night(known), truth
    for top in (0, TOP):
        results = pd.DataFrame({name: night.audits(truth, top) for name, (night, truth) in nights.items()}).T
        show(results, f"{AUDITS} audits of {AUDIT} rows, with verdicts on the top {top} as well")
    show(pd.DataFrame(reasons).T, f"Mean fall in the top {TOP} scores when three columns take typical values")


if __name__ == "__main__":
    main()
