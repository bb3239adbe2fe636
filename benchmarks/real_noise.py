"""`label_noise` on errors that people and rules made, before and after answers, and on sources of errors.

python -m benchmarks.real_noise DATA/real_noise flags     F1 beside cleanlab, and the false flags on the true labels
python -m benchmarks.real_noise DATA/real_noise answers   a job, answers to its queue, and a second night
python -m benchmarks.real_noise DATA/uci sources          false sources in clean tables, and planted ones found
"""

import argparse
import datetime
import json
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from cleanlab.filter import find_label_issues
from deltalake import DeltaTable
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import pu_spark as pu
from benchmarks.datasets import MAX_ROWS, read
from benchmarks.filters import f1
from benchmarks.measure import show
from pu_spark.data.text import TextOptions
from pu_spark.job.verdicts import record_verdicts
from pu_spark.store.direct_store import DirectStore
from pu_spark.store.outputs import Outputs

# For each set, the queues that are answered in full: so many of the most doubted rows, and so many audit rows.
QUEUES = {"music_genre_crowd": [(100, 0), (50, 50)], "yoruba_news_rules": [(300, 0), (100, 200)]}
NIGHTS = datetime.date(2027, 1, 1), datetime.date(2027, 1, 2)
CLERKS = 20


def labeled_sets(folder: Path) -> list[tuple[str, pd.DataFrame, pd.Series, dict]]:
    """Each set's name, its rows with the `label` that was given, the true labels, and its config keys."""
    sets = []
    for name in QUEUES:
        frame = pd.read_parquet(folder / f"{name}.parquet").drop(columns="label_majority", errors="ignore")
        truth = frame.pop("true_label")
        sets.append(
            (name, frame, truth, {"id": "id", "label": "label"} | ({"text": "text"} if "text" in frame else {}))
        )
    return sets


def cleanlab_flags(frame: pd.DataFrame, seed: int) -> np.ndarray:
    """With the learner that served it best of those tried: logistic regression on TF-IDF, or a forest."""
    labels = pd.factorize(frame.label)[0]
    if "text" in frame:
        words = TfidfVectorizer().fit_transform(frame.text)
        chances = cross_val_predict(LogisticRegression(alpha=0.1, max_iter=1000), words, labels, method="predict_proba")
    else:
        forest = RandomForestClassifier(500, oob_score=True, random_state=seed)
        chances = forest.fit(frame.drop(columns=["id", "label"]), labels).oob_decision_function_
    return find_label_issues(labels, chances, n_jobs=1)


def flags(folder: Path, repeats: int) -> None:
    methods = {"label_noise": pu.LabelNoise(), "label_noise, surest: 0.7": pu.LabelNoise(surest=0.7)}
    rows = []
    for name, frame, truth, keys in labeled_sets(folder):
        wrong = (frame.label != truth).to_numpy()
        for seed in range(repeats):
            for title in [*methods, "cleanlab"]:
                real, clean = (
                    pu.fit(each, methods[title], seed=seed, **keys).score(each).is_label_issue.to_numpy()
                    if title in methods
                    else cleanlab_flags(each, seed)
                    for each in (frame, frame.assign(label=truth))
                )
                rows.append({"set": name, "filter": title, "F1": f1(real, wrong), "flagged, true labels": clean.mean()})
    show(pd.DataFrame(rows).groupby(["set", "filter"], sort=False).mean(), f"No answers, {repeats} seeds")


def stored_rows(path: Path) -> pd.DataFrame:
    table = DeltaTable(path)
    return pa.table(table.scan()).cast(pa.schema(table.schema().to_arrow())).to_pandas()


def errors_after_answers(frame: pd.DataFrame, truth: pd.Series, keys: dict) -> dict[str, float]:
    """Run a job, answer its whole queue, and run it again. The shares are of the rows that were not answered."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        frame.to_parquet(folder / "in.parquet")
        config = keys | {"input": f"{folder}/in.parquet", "output": f"{folder}/out", "method": "label_noise"}
        pu.run(config, NIGHTS[0])
        is_answered = frame.id.isin(stored_rows(folder / "out/review_queue").id)
        frame[["id"]].assign(label=truth)[is_answered].to_csv(folder / "answers.csv", index=False)
        record_verdicts(Outputs(DirectStore(config["output"])), f"{folder}/answers.csv", TextOptions())
        pu.run(config, NIGHTS[1])
        issues = stored_rows(folder / "out/label_issues")
    before, after = (issues[issues.run_date == night].set_index("id").loc[frame.id[~is_answered]] for night in NIGHTS)
    right = truth[~is_answered].to_numpy()
    return {
        "given wrong": np.mean(after.given_label != right),
        "corrected wrong, before": np.mean(before.corrected_label != right),
        "corrected wrong, after": np.mean(after.corrected_label != right),
        "expected wrong, after": 1 - after.suggested_confidence.mean(),
    }


def answers(folder: Path, repeats: int) -> None:
    rows = []
    for name, frame, truth, keys in labeled_sets(folder):
        cases = [("given", frame, queue) for queue in QUEUES[name]]
        cases.append(("true", frame.assign(label=truth), QUEUES[name][-1]))
        for labels, table, (top, audit) in cases:
            for seed in range(repeats):
                errors = errors_after_answers(
                    table, truth, keys | {"seed": seed, "review": {"top": top, "audit": audit}}
                )
                rows.append({"set": name, "labels": labels, "answers": f"{top} top, {audit} audit"} | errors)
    means = pd.DataFrame(rows).groupby(["set", "labels", "answers"], sort=False).mean()
    gain = 1 - means["corrected wrong, after"] / means["given wrong"].replace(0, np.nan)
    show(means.assign(**{"fewer errors": gain}), f"Among the unreviewed rows, {repeats} seeds")


def sources_in(frame: pd.DataFrame, seed: int) -> tuple[list[list[str]], np.ndarray]:
    """Each source's column, value and kind, and which rows are flagged."""
    model = pu.fit(frame, "label_noise", id="row", label="label", seed=seed)
    names = [name.removeprefix("source:") for name in model.metrics.metric if name.startswith("source:")]
    return [*map(json.loads, names)], model.score(frame).is_label_issue.to_numpy()


def sources(folder: Path, repeats: int) -> None:
    """One clerk in twenty gives every row the next class. Only tables of 1,000 rows or more get clerks."""
    rows = []
    for path in sorted(folder.glob("*.parquet")):
        features, truth = read(path)
        for seed in range(repeats):
            random = np.random.default_rng(seed)
            frame = features.assign(row=range(len(truth)), label=truth).iloc[random.permutation(len(truth))[:MAX_ROWS]]
            row = {"set": path.stem, "sources when clean": len(sources_in(frame, seed)[0])}
            if len(frame) >= 1000:
                clerk = random.integers(CLERKS, size=len(frame))
                planted = frame.assign(clerk=clerk.astype(str), label=(frame.label + (clerk == 0)) % (truth.max() + 1))
                found, flagged = sources_in(planted, seed)
                row["clerk found"] = float(["clerk", "0"] in [each[:2] for each in found])
                row["clerk's rows flagged"] = flagged[clerk == 0].mean()
            rows.append(row)
    means = pd.DataFrame(rows).groupby("set").mean()
    show(pd.concat([means, means.agg(["mean"])]), f"Sources of errors, {repeats} seeds")


def main() -> None:
    parts = {"flags": flags, "answers": answers, "sources": sources}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", type=Path, help="a folder of Parquet tables")
    parser.add_argument("part", choices=parts)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    parts[arguments.part](arguments.sets, arguments.repeats)


if __name__ == "__main__":
    main()
