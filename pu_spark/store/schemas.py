"""The columns of the output tables that no model defines. Every table also has RUN_COLUMNS."""

Fields = list[tuple[str, str, str]]  # name, Spark type, comment

TABLE_FORMAT = 1

RUN_COLUMNS: Fields = [
    ("run_date", "date", "The night that the run stands for"),
    ("run_id", "string", "The run that wrote the row"),
]

SCHEMAS: dict[str, Fields] = {
    "metrics": [
        ("metric", "string", "Name of the figure"),
        ("value", "double", "Its value"),
        ("lower", "double", "Lower end of its 95% interval; null where it has none"),
        ("upper", "double", "Upper end of its 95% interval; null where it has none"),
    ],
    "positive_features": [
        ("column", "string", "The input column"),
        ("feature", "string", "A word, a category or a range of values"),
        ("labeled_rows", "bigint", "Known positives that hold the feature"),
        ("unlabeled_rows", "bigint", "Unlabeled rows that hold it"),
        ("labeled_rate", "double", "Share of the known positives that hold it"),
        ("unlabeled_rate", "double", "Share of the unlabeled rows that hold it"),
        ("is_positive_feature", "boolean", "True when it passes the minimum support and lift"),
    ],
    "confidence_histogram": [
        ("lower", "double", "Lower edge of a bin of label confidence"),
        ("upper", "double", "Its upper edge"),
        ("share", "double", "Share of the rows in the bin"),
        ("entropy", "double", "Entropy of the shares of this bin and those above it"),
        ("is_in_window", "boolean", "True for the bins that thresholds were drawn from"),
    ],
    "models": [
        ("method", "string", "The method that was fitted"),
        ("format_version", "int", "Version of the model format"),
        ("part", "int", "Position of this piece of the model, from 0"),
        ("parts", "int", "How many pieces the model has"),
        ("data", "binary", "The piece. Joined in order, the pieces are the bytes of a model file"),
    ],
    "runs": [
        ("status", "string", "succeeded or failed"),
        ("method", "string", "The method's name"),
        ("started_at", "timestamp", "When the run began"),
        ("finished_at", "timestamp", "When it ended"),
        ("config", "string", "The config as JSON, with defaults filled in and secrets masked"),
        ("input", "string", "The input's path or table name"),
        ("input_version", "bigint", "The Delta version that was read; null for other inputs"),
        ("model_run_id", "string", "The run that fitted the model; this run, unless a stored model was used"),
        ("row_counts", "map<string,bigint>", "Rows read, labeled, sampled and flagged"),
        ("package_versions", "map<string,string>", "Versions of pu_spark and the libraries under it"),
        ("stage_seconds", "map<string,double>", "Time taken by each stage"),
        ("warnings", "array<string>", "What the run warned of"),
        ("error", "string", "Why the run failed; null when it succeeded"),
        ("table_versions", "map<string,bigint>", "The Delta version that the run committed to each table"),
        ("format_version", "int", "Version of the layout of these tables"),
    ],
}
