"""What cleared cases teach: the ranking of sales reports, lists that could mislead, and ten nights of verdicts.

python -m benchmarks.cleared DATA [sales] [lists] [nights] [--seeds N] [--rows N]
"""

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.metrics import average_precision_score

import pu_spark as pu
from benchmarks.datasets import pu_cases, read
from benchmarks.measure import show
from benchmarks.peers import sales_reports
from pu_spark.core.journal import SilentJournal
from pu_spark.data.ids import id_texts
from pu_spark.data.roles import TableSettings
from pu_spark.data.rows import Mark
from pu_spark.engines.choice import engine_and_table
from pu_spark.job.deriving import with_peers
from pu_spark.job.labeling import label_rows
from pu_spark.job.sampling import draw_sample

KNOWN, NIGHTS, VERDICTS = 30, 10, 100


def ranked(features: pd.DataFrame, known: np.ndarray, cleared: np.ndarray, seed: int) -> tuple[np.ndarray, bool]:
    """The default's scores, with `negative_label` if any row is cleared, and whether those rows were learned."""
    frame = features.assign(row=np.arange(len(known)), result=np.select([known, cleared], ["fraud", "ok"], "open"))
    keys = {"positive_label": "fraud", "negative_label": "ok" if cleared.any() else None}
    model = pu.fit(frame, id="row", label="result", seed=seed, **keys)
    learned = model.metrics.set_index("metric").value.get("cleared_rows_learned", 0)
    return model.score(frame).score.to_numpy(), learned > 0


def sales(data: Path, seeds: int, rows: int | None) -> None:
    """Half of the inspected reports keep their result, and all the other reports are judged."""
    frame, truth, inspected = sales_reports(data)
    results = {}
    for seed in range(seeds):
        random = np.random.default_rng(seed)
        kept = inspected & (random.random(len(frame)) < 0.5)
        # Too few frauds are kept to make up a tenth of all the cleared reports, so the second case has fewer of both.
        missed = kept & truth & (random.random(len(frame)) < 0.5)
        fine = random.choice(np.flatnonzero(kept & ~truth), 9 * missed.sum(), replace=False)
        cases = {
            "all right": (kept & truth, kept & ~truth),
            "a tenth wrong": (kept & truth & ~missed, missed | np.isin(np.arange(len(frame)), fine)),
        }
        for case, (known, cleared) in cases.items():
            for name, declared in {"without": np.zeros_like(cleared), "with": cleared}.items():
                scores, learned = ranked(frame, known, declared, seed)
                results[case, name, seed] = {
                    "inspected": average_precision_score(truth[inspected & ~kept], scores[inspected & ~kept]),
                    "all": average_precision_score(truth[~kept], scores[~kept]),
                    "learned": float(learned),
                }
    table = pd.DataFrame(results).T.rename_axis(["cleared", "negative_label", "seed"])
    show(table, "Sales reports: average precision among the held-back inspected reports, and among all")
    show(table.groupby(level=[0, 1], sort=False).mean(), "Means")


def lists(data: Path, seeds: int, rows: int | None) -> None:
    """A tenth of the positives are known. An earlier model's top 5% were checked, or some rows at random."""
    results = {}
    for case in pu_cases(data / "tables", seeds, (0.1,)):
        random, nobody = np.random.default_rng(case.seed), np.zeros_like(case.truth)
        earlier, _ = ranked(case.features, case.truth & (random.random(len(nobody)) < 0.1), nobody, case.seed)
        checked = (earlier > np.quantile(earlier, 0.9)) & (random.random(len(nobody)) < 0.5)
        kinds = {
            "with the positives found": (case.known | checked & case.truth, checked & ~case.truth),
            "without the positives found": (case.known, checked & ~case.truth),
            "random negatives": (case.known, ~case.truth & (random.random(len(nobody)) < 0.05)),
        }
        for kind, (known, cleared) in kinds.items():
            is_open = ~known & ~cleared
            plain, _ = ranked(case.features, known, nobody, case.seed)
            scores, learned = ranked(case.features, known, cleared, case.seed)
            before, after = (average_precision_score(case.truth[is_open], each[is_open]) for each in (plain, scores))
            results[kind, case.table, case.seed] = {"without": before, "with": after, "learned": float(learned)}
    table = pd.DataFrame(results).T.groupby(level=[0, 1]).mean()
    show(table, "Average precision among the open rows")
    show(table.groupby(level=0).mean(), "Means")


def night(frame: pd.DataFrame, confirmed: np.ndarray, cleared: np.ndarray, seed: int) -> np.ndarray:
    """Every row's score, from the steps that a run takes with these verdicts."""
    settings, journal = TableSettings(id="row", label="known", seed=seed), SilentJournal()
    masks = {Mark.CONFIRMED: confirmed, Mark.CLEARED: cleared}
    verdicts = {mark: id_texts(pa.table({"row": np.flatnonzero(mask)})) for mark, mask in masks.items()}
    _, table = engine_and_table(frame)
    labelled = label_rows(table, settings, "pu", journal.warn, verdicts=verdicts)
    sampled = with_peers(draw_sample(labelled, settings, journal))
    model, _ = pu.PUBagging().fit(sampled)
    output = next(output for output in model.outputs if output.name == "score")
    scored = table.score(sampled.selection, lambda rows: model.score(rows.batch(sampled.encoder)), [output], [])
    return scored.to_arrow().sort_by("row")["score"].to_numpy()


def _top(scores: np.ndarray, is_closed: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-np.where(is_closed, -np.inf, scores), kind="stable")[:count]


def _tables(data: Path) -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    features, truth, _ = sales_reports(data)
    yield "sales", features.drop(columns="row"), truth
    for path in sorted((data / "tables").glob("*.parquet")):
        features, labels = read(path)
        yield path.stem, features, labels == 1


def nights(data: Path, seeds: int, rows: int | None) -> None:
    """Each night the top of the list gets its true verdicts. The frozen model works down its first list."""
    results = {}
    for name, features, labels in _tables(data):
        for seed in range(seeds):
            random = np.random.default_rng(seed)
            chosen = np.sort(random.permutation(len(labels))[:rows])
            truth, ids = labels[chosen], np.arange(len(chosen))
            known = np.isin(ids, random.choice(np.flatnonzero(truth), KNOWN, replace=False))
            frame = features.iloc[chosen].assign(row=ids, known=known)
            judged = np.zeros_like(known)
            for number in range(NIGHTS):
                scores = night(frame, judged & truth, judged & ~truth, seed)
                if number == 0:
                    frozen = truth[_top(scores, known, NIGHTS * VERDICTS)].sum()
                judged[_top(scores, known | judged, VERDICTS)] = True
            results[name, seed] = {"hidden": truth.sum() - KNOWN, "frozen": frozen, "learning": truth[judged].sum()}
            print(name, seed, results[name, seed], flush=True)
    table = pd.DataFrame(results).T.groupby(level=0, sort=False).mean()
    table["gain"] = table.learning / table.frozen - 1
    show(table, f"Positives found by {NIGHTS} nights of {VERDICTS} verdicts. The mean gain is {table.gain.mean():.1%}")


def main() -> None:
    parts = {part.__name__: part for part in (sales, lists, nights)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder with sales_fraud.parquet and tables/")
    parser.add_argument("parts", nargs="*", default=list(parts), help="by default, all")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--rows", type=int, help="for `nights`, the most rows of each table; by default, all")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in arguments.parts:
        parts[name](arguments.data, arguments.seeds, arguments.rows)


if __name__ == "__main__":
    main()
