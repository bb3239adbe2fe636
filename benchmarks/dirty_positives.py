"""When `clean_positives` helps: average precision with and without it, when some known positives are wrong.

python -m benchmarks.dirty_positives DATA/tables
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import pu_spark as pu
from benchmarks.datasets import hide, pu_cases
from benchmarks.measure import show


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="a folder of Parquet tables whose label is `y`")
    logging.disable(logging.WARNING)
    rows = []
    for case in pu_cases(parser.parse_args().tables, 1, (0.3,)):
        for wrong in (0, 0.2, 0.4):
            share_of_negatives = wrong / (1 - wrong) * case.known.sum() / (~case.truth).sum()
            known = case.known | hide(~case.truth, share_of_negatives, np.random.default_rng(0))
            frame = case.frame.assign(known=known)
            for method in ("pu_bagging", "spy"):
                for cleaner in (None, "label_noise"):
                    model = pu.fit(frame, {"name": method, "clean_positives": cleaner}, id="row", label="known")
                    precision = average_precision_score(case.truth[~known], model.score(frame).score[~known])
                    rows.append({"method": method, "filter": str(cleaner), "wrong share of P": wrong, "AP": precision})
    show(pd.DataFrame(rows).pivot_table("AP", ["method", "filter"], "wrong share of P"), "Mean average precision")


if __name__ == "__main__":
    main()
