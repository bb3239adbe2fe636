"""The columns of the output tables that no model defines. Every table also has RUN_COLUMNS."""

import re
from collections.abc import Iterable

import pyarrow as pa

from pu_spark.features.columns import ID_COMMENT

Fields = list[tuple[str, pa.DataType, str]]  # name, type, comment

TABLE_FORMAT = 2
PROFILE_FORMAT = 2  # of the JSON in `runs.profile`
RESULTS = ("scores", "label_issues")  # with a row for each of the input's
# These stay small, and compact into one file. The others are partitioned by `run_date`.
UNPARTITIONED = ("runs", "verdicts")
# These have gained a field since format 1. A write adds it to an older table, whose rows then have it as null.
WIDENED = ("review_queue", "audits", "verdicts", "label_issues")
# Verdicts add these metrics: an audit's estimates, and the top's hit rate. They outlive a rerun of their date.
AUDIT_METRICS = "(metric LIKE 'hidden%' OR metric LIKE 'audit%' OR metric IN ('wrong_label_rate', 'queue_hit_rate'))"

_TEXT, _DOUBLE, _INT, _LONG, _BOOLEAN = pa.string(), pa.float64(), pa.int32(), pa.int64(), pa.bool_()
_TIME = pa.timestamp("us", "UTC")
REASONS_TYPE = pa.list_(pa.struct([("column", _TEXT), ("value", _TEXT), ("contribution", _DOUBLE), ("text", _TEXT)]))
_SHOWN = pa.list_(pa.struct([("column", _TEXT), ("value", _TEXT), ("is_number", _BOOLEAN)]))
_RELATED = pa.list_(
    pa.struct(
        [("column", _TEXT), ("value", _TEXT), ("rows", _LONG), ("total_value", _DOUBLE), ("other_ids", pa.list_(_TEXT))]
    )
)
_KIND = ("kind", _TEXT, "top for one of the first suspects, or audit for a row drawn at random")
_ROW_VALUE = ("row_value", _DOUBLE, "The row's entry in the `value` column; null where it is missing or infinite")
_GIVEN_LABEL = ("given_label", _TEXT, "For a job that finds wrong labels, the label in the input")
_DRAW_PROBABILITY = ("draw_probability", _DOUBLE, "The row's chance of being listed; 1 for a top row")

RUN_COLUMNS: Fields = [
    ("run_date", pa.date32(), "The night that the run stands for"),
    ("run_id", _TEXT, "The run that wrote the row"),
]

SCHEMAS: dict[str, Fields] = {
    "metrics": [
        ("metric", _TEXT, "Name of the figure"),
        ("value", _DOUBLE, "Its value"),
        ("lower", _DOUBLE, "Lower end of its 95% interval; null where it has none"),
        ("upper", _DOUBLE, "Upper end of its 95% interval; null where it has none"),
    ],
    "positive_features": [
        ("column", _TEXT, "The input column"),
        ("feature", _TEXT, "A word, a category or a range of values"),
        ("labeled_rows", _LONG, "Known positives that hold the feature"),
        ("unlabeled_rows", _LONG, "Unlabeled rows that hold it"),
        ("labeled_rate", _DOUBLE, "Share of the known positives that hold it"),
        ("unlabeled_rate", _DOUBLE, "Share of the unlabeled rows that hold it"),
        ("is_positive_feature", _BOOLEAN, "True when it passes the minimum support and lift"),
    ],
    "confidence_histogram": [
        ("lower", _DOUBLE, "Lower edge of a bin of label confidence"),
        ("upper", _DOUBLE, "Its upper edge"),
        ("share", _DOUBLE, "Share of the rows in the bin"),
        ("entropy", _DOUBLE, "Entropy of the shares of this bin and those above it"),
        ("is_in_window", _BOOLEAN, "True for the bins that thresholds were drawn from"),
    ],
    "review_queue": [
        ("rank", _INT, "Order of review: the top rows, best first, then the audit rows in random order"),
        ("score", _DOUBLE, "The row's score; for a job that finds wrong labels, the doubt about its label"),
        _KIND,
        _DRAW_PROBABILITY,
        ("is_new", _BOOLEAN, "True when the queue of the last earlier date did not list the row"),
        ("reasons", REASONS_TYPE, "Up to three columns, each with the row's value, the score it adds and a sentence"),
        (
            "talking_points",
            pa.list_(_TEXT),
            "The reasons in words, with plain facts added so that each row has as many",
        ),
        _ROW_VALUE,
        ("expected_value", _DOUBLE, "The row's probability times its worth; null without `value` and a prior"),
        ("shown_columns", _SHOWN, "The columns of `review.show`, each with the row's value as text"),
        ("related_rows", _RELATED, "For each group or entity that the row shares: its rows, their value and some ids"),
        _GIVEN_LABEL,
        ("suggested_label", _TEXT, "For a job that finds wrong labels, the class that it suggests"),
    ],
    "audits": [
        _KIND,
        ("stratum", _INT, "0 for the top rows; audit rows with the same number had the same chance of being drawn"),
        _DRAW_PROBABILITY,
        ("group_hash", _LONG, "A hash of the row's `group`, by which a reviewed group stays out of the top"),
        _ROW_VALUE,
        _GIVEN_LABEL,
        ("recent_days", _DOUBLE, "The `review.recent` that the queue was limited to; null for the whole table"),
    ],
    "verdicts": [
        ("verdict", _TEXT, "positive, negative, answered (with `right_label`), unsure or withdrawn"),
        ("recorded_at", _TIME, "When this verdict was stored"),
        ("right_label", _TEXT, "For a job that finds wrong labels, the class that the reviewer gave"),
        ("note", _TEXT, "What the reviewer noted"),
        ("reviewer", _TEXT, "Who the reviewer was"),
    ],
    "models": [
        ("method", _TEXT, "The method that was fitted"),
        ("format_version", _INT, "Version of the model format"),
        ("part", _INT, "Position of this piece of the model, from 0"),
        ("parts", _INT, "How many pieces the model has"),
        ("data", pa.binary(), "The piece. Joined in order, the pieces are the bytes of a model file"),
    ],
    "runs": [
        ("status", _TEXT, "succeeded or failed"),
        ("method", _TEXT, "The method's name"),
        ("started_at", _TIME, "When the run began"),
        ("finished_at", _TIME, "When it ended"),
        ("config", _TEXT, "The config as JSON, with defaults filled in and secrets masked"),
        ("input", _TEXT, "The input's path or table name"),
        ("input_version", _LONG, "The Delta version that was read; null for other inputs"),
        ("model_run_id", _TEXT, "The run that fitted the model; this run, unless a stored model was used"),
        ("row_counts", pa.map_(_TEXT, _LONG), "Rows read, labeled, sampled and flagged"),
        ("package_versions", pa.map_(_TEXT, _TEXT), "Versions of pu_spark and the libraries under it"),
        ("stage_seconds", pa.map_(_TEXT, _DOUBLE), "Time taken by each stage"),
        ("warnings", pa.list_(_TEXT), "What the run warned of"),
        ("error", _TEXT, "Why the run failed; null when it succeeded"),
        ("profile", _TEXT, "JSON for the report and for the next run's drift check, with its own `format`"),
        ("table_versions", pa.map_(_TEXT, _LONG), "The Delta version that the run committed to each table"),
        ("format_version", _INT, "Version of the layout of these tables"),
    ],
}

# These stand beside the id in some table, so no id may have their names. Columns that came after format 1 are not
# listed: an id that has such a name keeps it, and the table goes without that column.
RESERVED_NAMES = [
    *("rank", "score", "kind", "draw_probability", "is_new", "reasons", "stratum", "verdict", "recorded_at"),
    *(name for name, _, _ in RUN_COLUMNS),
]


def commented(name: str, type_: pa.DataType, comment: str) -> pa.Field:
    return pa.field(name, type_, metadata={"comment": comment})


def schema_of(table: str, ids: Iterable[pa.Field] = ()) -> pa.Schema:
    return results_schema(ids, SCHEMAS[table])


def id_fields(schema: pa.Schema) -> list[pa.Field]:
    """The id columns of a stored table."""
    return [field for field in schema if (field.metadata or {}).get(b"comment") == ID_COMMENT.encode()]


def results_schema(ids: Iterable[pa.Field], outputs: Fields) -> pa.Schema:
    """The schema of a table with these id columns and these others."""
    first = [commented(field.name, field.type, ID_COMMENT) for field in ids]
    taken = {field.name.casefold() for field in first}
    return pa.schema([*first, *(commented(*field) for field in outputs + RUN_COLUMNS if field[0] not in taken)])


def values_of(rows: pa.Table, column: str) -> list:
    """A column of a stored table. All None where the table is too old to have it, or an id has its name."""
    is_there = column in rows.column_names and column not in [field.name for field in id_fields(rows.schema)]
    return rows[column].to_pylist() if is_there else [None] * len(rows)


def table_properties(table: str, schema: pa.Schema) -> dict[str, str]:
    """The Delta properties that a new table gets."""
    properties = {}
    if re.search(r"[ ,;{}()\n\t=]", "".join(schema.names)):  # Delta takes these only with column mapping
        properties["delta.columnMapping.mode"] = "name"
    if table in RESULTS:  # every file spans the whole range of the other columns, so their statistics skip nothing
        properties["delta.dataSkippingNumIndexedCols"] = str(len(id_fields(schema)))
    return properties
