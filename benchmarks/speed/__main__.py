"""Time and peak memory, as ratios to a peer that runs beside pu_spark. Run nothing else meanwhile.

python -m benchmarks.speed quick      a few minutes, for everyday use
python -m benchmarks.speed targets    the headline comparisons; or name some, such as `targets nightly-plain`
python -m benchmarks.speed methods    every method, interface, size and shape; that takes days, so narrow it
python -m benchmarks.speed verbs      every verb of the command line
"""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from subprocess import CalledProcessError

import pandas as pd

import pu_spark as pu
from benchmarks.measure import show
from benchmarks.speed.matrix import INTERFACES, Row, method_cell, verb_cells
from benchmarks.speed.shapes import SHAPES, table_of
from benchmarks.speed.targets import TARGETS
from pu_spark.demo import synthetic_accounts
from pu_spark.methods import METHODS


def rows_for(asked: argparse.Namespace) -> Iterator[Row]:
    if asked.part in ("quick", "targets"):
        for name in asked.names or (["small", "pulearn", "scoring"] if asked.part == "quick" else TARGETS):
            yield from TARGETS[name](asked.folder, 0.2 if asked.part == "quick" else asked.scale)
    elif asked.part == "verbs":
        for rows in asked.rows:
            yield from verb_cells(table_of(asked.folder, "plain", rows))
    else:
        for shape, rows, method, interface in product(
            asked.shapes, asked.rows, asked.names or METHODS, asked.interfaces
        ):
            # These two shapes differ from the plain one only in a label that the other kind of method does not read.
            fits_memory = shape != "wide" or rows <= 1_000_000
            if fits_memory and shape != {"pu": "classes", "noise": "positives"}[METHODS[method].task]:
                try:
                    yield method_cell(table_of(asked.folder, shape, rows), method, interface)
                except CalledProcessError:
                    yield {"work": f"FAILED: {method}, {interface}, {shape}-{rows}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["quick", "targets", "methods", "verbs"])
    parser.add_argument("names", nargs="*", help=f"methods, or targets: {', '.join(TARGETS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows of each target")
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 200_000, 10_000_000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--folder", type=Path, default=Path("out/benchmarks"), help="where the tables are kept")
    results = []
    pu.fit(synthetic_accounts(2000).drop(columns="truly_fraud"), id="account_id", label="confirmed_fraud")  # compiles
    for row in rows_for(parser.parse_args()):
        results.append(row)
        print(*(f"{value:.3f}" if isinstance(value, float) else value for value in row.values()), flush=True)
    show(pd.DataFrame(results).set_index("work"), "pu_spark beside its peers")


if __name__ == "__main__":
    main()
