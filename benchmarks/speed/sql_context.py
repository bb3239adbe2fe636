"""The columns of entity context by Spark SQL windows and joins, as one would write them by hand."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

FOLDS = 5


def context_by_sql(table: DataFrame, entities: list[str], numbers: list[str]) -> DataFrame:
    """It is spared the ranks of the numbers, the search for copies and the care for nulls."""
    rows = table.select("id", "known", *entities, *numbers, F.pmod(F.xxhash64("id"), F.lit(FOLDS)).alias("fold"))
    counts = {
        f"{part}{fold}": F.sum(F.when(F.col("fold") == fold, value).otherwise(0))
        for part, value in (("rows", F.lit(1)), ("known", F.col("known")))
        for fold in range(FOLDS)
    }
    by_value = {
        entity: rows.groupBy(entity).agg(*(sum_.alias(name) for name, sum_ in counts.items())) for entity in entities
    }
    context = rows
    for entity in entities:
        context = _with_two_steps(_with_one_step(context, entity, numbers), rows, entity, by_value, list(counts))
    return context


def _with_one_step(context: DataFrame, entity: str, numbers: list[str]) -> DataFrame:
    sharing, in_fold = Window.partitionBy(entity), Window.partitionBy(entity, "fold")
    size = F.count("*").over(sharing)
    known = F.sum("known").over(sharing) - F.sum("known").over(in_fold)
    columns = {"size": size - 1, "known": known, "outside": size - F.count("*").over(in_fold)}
    columns["share"] = known / (columns["outside"] + 1)
    for number in numbers:
        mean = F.try_divide(F.sum(number).over(sharing) - F.col(number), size - 1)
        columns |= {f"mean_{number}": mean, f"distance_{number}": F.col(number) - mean}
    return context.withColumns({f"{entity}_{name}": column for name, column in columns.items()})


def _with_two_steps(
    context: DataFrame, rows: DataFrame, entity: str, by_value: dict[str, DataFrame], counts: list[str]
) -> DataFrame:
    """One pass over the distinct pairs gives both the spreads and the counts two steps away."""
    others = [other for other in by_value if other != entity]
    pairs = [
        rows.select(entity, other)
        .distinct()
        .join(by_value[other], other)
        .select(entity, F.lit(other).alias("via"), *counts)
        for other in others
    ]
    for more in pairs[1:]:
        pairs[0] = pairs[0].union(more)
    spreads = [F.count_if(F.col("via") == other).alias(f"{entity}_spread_{other}") for other in others]
    reached = pairs[0].groupBy(entity).agg(*spreads, *(F.sum(name).alias(name) for name in counts))

    def in_other_folds(part: str) -> F.Column:
        return sum(F.when(F.col("fold") != fold, F.col(f"{part}{fold}")).otherwise(0) for fold in range(FOLDS))

    known = in_other_folds("known") - len(others) * F.col(f"{entity}_known")
    beyond = in_other_folds("rows") - len(others) * F.col(f"{entity}_outside")
    return context.join(reached, entity).withColumn(f"{entity}_share_2", known / (beyond + 1)).drop(*counts)
