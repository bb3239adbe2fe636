"""1-DNF's exact count of words beside a Spark SQL explode and group-by, and a check that the two agree.

python -m benchmarks.word_count                  5M short synthetic texts
python -m benchmarks.word_count --sets DATA/text  real texts, for agreement alone
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

import pu_spark as pu
from benchmarks.datasets import pu_cases
from benchmarks.measure import show, timed
from benchmarks.sampled import sampled
from pu_spark.engines.spark.session import session
from pu_spark.methods.pu.positive_features import FeatureCounts

FILE_ROWS = 500_000
SPACED = r"regexp_extract_all(lower(text), r'[\p{L}\p{N}\p{M}]+', 0)"
# Chinese, Japanese, Thai and Tibetan (which these texts use in emoticons) give characters and pairs of neighbors.
UNSPACED = r"[\p{IsHan}\p{IsHiragana}\p{IsKatakana}\p{IsThai}\p{IsTibetan}&&[\p{L}\p{N}\p{M}]]"
ANY_SCRIPT = rf"""concat(
    regexp_extract_all(lower(text), r'[\p{{L}}\p{{N}}\p{{M}}&&[^{UNSPACED}\ufe00-\ufe0f]]+', 0),
    regexp_extract_all(text, r'{UNSPACED}', 0),
    regexp_extract_all(text, r'(?=({UNSPACED}{{2}}))', 1))"""


def sql_counts(frame: DataFrame, words: str) -> DataFrame:
    held = frame.selectExpr("known", f"explode(array_distinct({words})) AS feature")
    query = (
        "SELECT feature, count_if(known) AS labeled_rows, count_if(NOT known) AS unlabeled_rows FROM {held} GROUP BY 1"
    )
    return frame.sparkSession.sql(query, held=held)


def disagreements(ours: pd.DataFrame, theirs: pd.DataFrame) -> int:
    return int((ours[theirs.columns].merge(theirs, how="outer", indicator=True)._merge != "both").sum())


def real_sets(spark: SparkSession, folder: Path) -> None:
    results = {}
    for case in pu_cases(folder, 1, (0.3,)):
        frame = spark.createDataFrame(case.frame.set_axis(["text", "row", "known"], axis=1)).repartition(3)
        ours = pu.fit(frame, "one_dnf", id="row", label="known", text="text").tables["positive_features"]
        results[case.table] = {
            "words": len(ours),
            "disagreements": disagreements(ours, sql_counts(frame, ANY_SCRIPT).toArrow().to_pandas()),
        }
    show(pd.DataFrame(results).T, "Counts against Spark SQL")


def write_texts(folder: Path, rows: int) -> Path:
    """Ten words a text, drawn by Zipf's law, so that millions of distinct words occur."""
    table = folder / f"texts-{rows}"
    if not table.exists():
        table.mkdir(parents=True)
        for start in range(0, rows, FILE_ROWS):
            random, size = np.random.default_rng(start), min(FILE_ROWS, rows - start)
            words = pc.binary_join_element_wise(
                "w", pa.array(random.zipf(1.2, 10 * size) % 10**8).cast(pa.string()), ""
            )
            text = pc.binary_join(pa.ListArray.from_arrays(np.arange(size + 1, dtype=np.int32) * 10, words), " ")
            columns = {"row": np.arange(start, start + size), "known": random.random(size) < 0.001, "text": text}
            pq.write_table(pa.table(columns), table / f"{start:09}.parquet")
    return table


def synthetic_texts(spark: SparkSession, folder: Path, rows: int) -> None:
    frame = spark.read.parquet(str(write_texts(folder, rows)))

    def count(texts: DataFrame) -> pd.DataFrame:
        """Everything from the survey and the sample's vocabulary to the counts."""
        table = sampled(texts, "pu", id="row", label="known", text="text")
        counts = FeatureCounts.of(table, table.sample())
        return counts.table(counts.positive(table.sample(), 0, 1)[0])

    def by_sql(texts: DataFrame) -> pd.DataFrame:
        return sql_counts(texts, SPACED).where("labeled_rows > 0").toArrow().to_pandas()

    for warm_up in (count, by_sql):
        warm_up(frame.where("row < 100000"))
    (our_seconds, ours), (sql_seconds, theirs) = timed(lambda: count(frame)), timed(lambda: by_sql(frame))
    distinct = (
        frame.selectExpr("explode(split(text, ' ')) AS word").selectExpr("approx_count_distinct(word)").first()[0]
    )
    figures = {
        "pu_spark, seconds": our_seconds,
        "Spark SQL, seconds": sql_seconds,
        "times faster": sql_seconds / our_seconds,
    }
    figures["disagreements on the words of P"] = disagreements(ours[ours.labeled_rows > 0], theirs)
    show(pd.Series(figures), f"{rows:,} texts with about {distinct:,} distinct words")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", type=Path, help="a folder of Parquet tables with one text column and the label `y`")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--folder", type=Path, default=Path("out/benchmarks"), help="where the texts are kept")
    arguments = parser.parse_args()
    with session({}) as spark:
        real_sets(spark, arguments.sets) if arguments.sets else synthetic_texts(spark, arguments.folder, arguments.rows)


if __name__ == "__main__":
    main()
