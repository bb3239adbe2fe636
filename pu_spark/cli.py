"""The `pu-spark` command. Exit 0 is success, 2 is bad config or input, and 1 is anything else."""

import logging
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from pu_spark import terminal
from pu_spark.core.errors import InputError, SetupError
from pu_spark.store.locations import without_secrets

app = typer.Typer(
    help="Rank hidden positives and find wrong labels with Spark, into Delta tables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ConfigPath = Annotated[Path, typer.Argument(metavar="CONFIG", help="The job's YAML file.", show_default=False)]
Date = Annotated[
    str | None, typer.Option(metavar="YYYY-MM-DD", help="The night that the run stands for. Default: today.")
]
Changes = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a config key, such as method.trees=100.")
]
StoredModel = Annotated[
    str | None, typer.Option(metavar="RUN_ID", help="Score with that run's model, or the `latest`, and fit nothing.")
]
Replace = Annotated[bool, typer.Option("--replace", help="Overwrite a date that another method or input wrote.")]


@app.command()
def demo(
    folder: Annotated[Path, typer.Option(help="Where the table and the results go.")] = Path("pu-spark-demo"),
) -> None:
    """Run the nightly job on a small synthetic table, and show the top suspects."""
    from pu_spark.demo import run_demo

    run_demo(folder)


@app.command()
def check(
    config: ConfigPath, date: Date = None, model: StoredModel = None, changes: Changes = None, replace: Replace = False
) -> None:
    """Validate the config, the input and the environment. Writes nothing."""
    from pu_spark.config import load_config, parse_date
    from pu_spark.pipeline import prepared

    with terminal.progress(), prepared(load_config(config, changes or []), parse_date(date), model, replace) as job:
        table, used = job.table, job.table.encoder.columns
    out = terminal.console()
    classes = ", ".join(f"{rows:,} {name}" for name, rows in zip(table.classes, table.class_rows, strict=True))
    out.print(f"{config} is ready to run {job.method} on {table.rows:,} rows: {classes}.")
    terminal.print_table(["column", "read as"], [(column.name, column.kind) for column in used])


@app.command()
def run(
    context: typer.Context,
    config: ConfigPath,
    date: Date = None,
    model: StoredModel = None,
    changes: Changes = None,
    replace: Replace = False,
) -> None:
    """Fit, score every row, and write the Delta tables."""
    from pu_spark.config import load_config, parse_date
    from pu_spark.pipeline import prepared

    with (
        terminal.progress(),
        prepared(load_config(config, changes or [], context.obj), parse_date(date), model, replace) as job,
    ):
        result = job.execute()
    terminal.print_summary(result)


@app.command()
def compare(
    config: ConfigPath,
    methods: Annotated[
        list[str] | None,
        typer.Argument(metavar="[METHOD]...", help="A name, or YAML such as '{name: spy, learner: svm}'."),
    ] = None,
    date: Date = None,
    changes: Changes = None,
) -> None:
    """Put PU methods side by side on the same held-out positives. Writes nothing."""
    from pu_spark import pipeline
    from pu_spark.config import load_config, parse_date, parse_yaml
    from pu_spark.methods import method_from

    chosen = [method_from(parse_yaml(method, f"The method {method}")) for method in methods or []]
    with terminal.progress():
        table = pipeline.compare(load_config(config, changes or []), parse_date(date), chosen)
    terminal.print_comparison(table)


@app.command()
def methods(name: Annotated[str | None, typer.Argument(help="Show this method alone.")] = None) -> None:
    """List every method with its parameters."""
    from pu_spark.methods import METHODS, method_from

    out = terminal.console()
    for method in [method_from(each) for each in ([name] if name else METHODS)]:
        out.print(method.name, style="bold")
        out.print("  " + " ".join((type(method).__doc__ or "").split("\n\n")[0].split()))
        defaults = method.describe()
        for parameter, field in type(method).model_fields.items():
            setting = f"{parameter}: {'null' if defaults[parameter] is None else defaults[parameter]}"
            out.print(f"    {setting:<30} {' '.join((field.description or '').split())}")
        out.print()


def submit(method: str) -> None:
    """`run`, for an entry file of spark-submit. `method` applies where the config names none."""
    main(["run", *sys.argv[1:]], method)


def main(arguments: Sequence[str] | None = None, method: str | None = None) -> None:
    # PySpark logs a failed query as JSON with the JVM's stack, even when the error is handled.
    for noisy in ("SQLQueryContextLogger", "DataFrameQueryContextLogger", "py4j"):
        logging.getLogger(noisy).disabled = True
    try:
        app(arguments, prog_name="pu-spark", obj=method)
    except (InputError, SetupError) as error:
        print(f"Error: {without_secrets(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except Exception as error:
        from pu_spark.store.inputs import first_line

        if os.environ.get("PU_SPARK_DEBUG"):
            print(without_secrets(traceback.format_exc()), file=sys.stderr)
        print(f"Failed: {first_line(error)}\nSet PU_SPARK_DEBUG=1 to see the stack trace.", file=sys.stderr)
        sys.exit(1)
