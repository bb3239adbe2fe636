"""The commands of `pu-spark`. Each imports only what it needs, so that those which fit nothing start fast."""

import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from pu_spark.cli import terminal
from pu_spark.core.errors import InputError
from pu_spark.core.secrets import without_secrets
from pu_spark.data.config_file import mapping_at, parse_date, parse_yaml, read_keys, spark_settings, with_numbers

if TYPE_CHECKING:
    from pu_spark.data.text import TextOptions
    from pu_spark.store.outputs import Outputs


class DiscreetCommand(TyperCommand):
    """Refuses stray words without printing them, as one may be the secret of a mistyped `--set`."""

    allow_extra_args = True

    def invoke(self, ctx: Any) -> Any:
        if stray := [*ctx.args, *_strays_among_methods(ctx.params)]:
            raise InputError(
                f"The command has {len(stray)} more word(s) than it takes. --set takes key=value as one word: "
                "put no space round the = sign, and quote a value that holds one."
            )
        return super().invoke(ctx)


def _strays_among_methods(given: dict[str, Any]) -> list[str]:
    """`compare` takes any number of methods, so its stray words land among them."""
    words = [word for word in given.get("methods") or [] if not word.lstrip().startswith("{")]
    if not (words and given["changes"]):
        return [word for word in words if "=" in word]
    from pu_spark.methods import METHODS

    return [word for word in words if "=" in word or not get_close_matches(word, METHODS)]


app = typer.Typer(
    help="Rank hidden positives and find wrong labels, into Delta tables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    epilog="Start with `pu-spark demo`, or with `pu-spark init TABLE` for a table of your own.",
)

ConfigPath = Annotated[Path, typer.Argument(metavar="CONFIG", help="The job's YAML file.", show_default=False)]
Date = Annotated[
    str | None, typer.Option(metavar="YYYY-MM-DD", help="The night that the run stands for. Default: today.")
]
Changes = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a config key, such as method.trees=100.")
]
PastDate = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="Default: the newest complete date.")]
StoredModel = Annotated[
    str | None, typer.Option(metavar="RUN_ID", help="Score with that run's model, or the `latest`, and fit nothing.")
]
Replace = Annotated[bool, typer.Option("--replace", help="Take over an output, or a date, that was written otherwise.")]
Force = Annotated[
    bool, typer.Option("--force", help="Publish though rows or labels were lost, or the model is useless.")
]


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"pu-spark {metadata.version('pu-spark')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command(cls=DiscreetCommand)
def demo(
    folder: Annotated[Path, typer.Option(help="Where the table and the results go.")] = Path("pu-spark-demo"),
    engine: Annotated[str, typer.Option(help="auto, local or spark.")] = "auto",
) -> None:
    """Run the job on a synthetic table, and show the top suspects."""
    from pu_spark.cli.demo import run_demo

    run_demo(folder, engine)


@app.command(cls=DiscreetCommand)
def init(
    table: Annotated[str, typer.Argument(metavar="INPUT", help="A path or a catalog table.", show_default=False)],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where the config goes.")] = Path("job.yaml"),
    changes: Changes = None,
) -> None:
    """Look at a table, and write a commented config for it."""
    from pu_spark.cli.init import FILL_IN, write_config

    text = write_config(table, out, changes or [])
    for line in text.splitlines():
        terminal.console().print("spark: ***" if line.startswith("spark:") else without_secrets(line))
    to_do = f"Complete what is marked {FILL_IN}" if FILL_IN in text else "Check the guesses"
    terminal.console().print(f"\nWrote {out}. {to_do}, then: pu-spark check {out}")


@app.command(cls=DiscreetCommand)
def check(
    config: ConfigPath,
    date: Date = None,
    model: StoredModel = None,
    changes: Changes = None,
    replace: Replace = False,
    force: Force = False,
) -> None:
    """Validate the config, the input and the environment. Writes nothing."""
    from pu_spark.context.names import is_context
    from pu_spark.data.config import load_config
    from pu_spark.job.night import Options
    from pu_spark.job.run import check_job
    from pu_spark.review.wording import Wording

    with terminal.progress():
        night, sampled = check_job(load_config(config, changes or []), parse_date(date), Options(model, replace, force))
    labeled = sampled.labeled
    classes = ", ".join(f"{rows:,} {name}" for name, rows in zip(labeled.classes, labeled.class_rows, strict=True))
    terminal.console().print(
        f"{config} is ready to run {night.method_name} with the {night.engine.name} engine on {labeled.rows:,} rows: "
        f"{classes}."
    )
    inputs = [(column.name, column.kind) for column in sampled.encoder.columns if not is_context(column.name)]
    print()
    terminal.print_table(["column", "read as"], inputs)
    if derived := Wording(sampled.encoder).derived():
        print()
        terminal.print_table(["derived column", "what it holds"], derived)


def _stop(*_: object) -> None:
    """Unwind the run when a scheduler asks it to stop, so that it is recorded as failed."""
    raise SystemExit("Stopped by SIGTERM.")


@app.command(cls=DiscreetCommand)
def run(
    context: typer.Context,
    config: ConfigPath,
    date: Date = None,
    model: StoredModel = None,
    changes: Changes = None,
    replace: Replace = False,
    force: Force = False,
) -> None:
    """Fit, score every row, and write the Delta tables and the report."""
    from pu_spark.data.config import load_config
    from pu_spark.job.night import Options
    from pu_spark.job.run import run_job

    submitted_method = context.obj
    loaded = load_config(config, changes or [], submitted_method)
    if submitted_method and loaded.engine == "auto":
        loaded = loaded.model_copy(update={"engine": "spark"})
    signal.signal(signal.SIGTERM, _stop)
    with terminal.progress():
        result = run_job(loaded, parse_date(date), Options(model, replace, force))
    terminal.print_summary(result)
    if "review_queue" in result.tables and not (date or changes):  # else the hint could name another queue
        terminal.console().print(f"To hand out the rows for review: pu-spark queue {config} --out queue.xlsx")


@contextmanager
def _outputs(config: Path, changes: list[str] | None, to_write: bool = False) -> Iterator["Outputs"]:
    """A job's tables. Only the keys that say where they are get read, so that no method is loaded."""
    from pu_spark.engines.choice import opened_store
    from pu_spark.store.outputs import Outputs

    keys = read_keys(config, changes or [])
    if not isinstance(keys.get("output"), str):
        raise InputError(f"{config} needs `output`, a folder or a catalog schema.")
    with opened_store(keys["output"], spark_settings(keys.get("spark", {})), to_write) as store:
        yield Outputs(store)


@app.command(cls=DiscreetCommand)
def query(
    config: ConfigPath,
    sql: Annotated[str, typer.Argument(metavar="SQL", help="A query, or a .sql file.", show_default=False)],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Export to a .csv or .parquet file.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="Most rows to print. An export has them all.")] = 500,
    changes: Changes = None,
) -> None:
    """Run SQL over the output tables. latest_scores, latest_review_queue and so on show the newest complete run."""
    from pu_spark.store import query

    if re.fullmatch(r"[^\n]*\.sql", sql):
        if not Path(sql).is_file():
            raise InputError(f"There is no file {sql}.")
        sql = Path(sql).read_text(encoding="utf-8-sig")
    with _outputs(config, changes) as outputs:
        rows = query.query(outputs, sql)
        if out:
            terminal.console().print(f"Wrote {query.export(rows, out):,} rows to {out}")
        else:
            terminal.print_rows(rows.schema.names, query.flat_rows(rows), limit)


def _text_options(config: Path, changes: list[str] | None) -> "TextOptions":
    from pu_spark.data.text import TextOptions

    return TextOptions(**mapping_at(read_keys(config, changes or []), "csv"))


@app.command(cls=DiscreetCommand)
def queue(
    config: ConfigPath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .xlsx or .csv file.", show_default=False)],
    date: PastDate = None,
    changes: Changes = None,
) -> None:
    """Write the review queue as a file for investigators to fill in. It does not show which rows are the audit."""
    from pu_spark.job.hand_over import export_queue

    wanted = parse_date(date) if date else None
    with _outputs(config, changes) as outputs:
        handed = export_queue(outputs, wanted, out, _text_options(config, changes))
    answered = f" {handed.answered:,} of them already have a verdict." if handed.answered else ""
    terminal.console().print(
        f"Wrote the {handed.rows:,} rows of the queue of {handed.date} to {out}.{answered}\n"
        f"Have `{handed.answer_column}` filled in from the top down, then: pu-spark verdicts {config} {out}"
    )


@app.command(cls=DiscreetCommand)
def verdicts(
    config: ConfigPath,
    file: Annotated[str, typer.Argument(help="A filled-in queue, or any file with the id and the answer.")],
    changes: Changes = None,
) -> None:
    """Store investigators' answers, and work out what the audit says. A later file corrects an earlier one."""
    from pu_spark.job.verdicts import record_verdicts
    from pu_spark.report.page import save_report

    with terminal.progress(), _outputs(config, changes, to_write=True) as outputs:
        recorded = record_verdicts(outputs, file, _text_options(config, changes))
        terminal.print_recorded(recorded)
        complete = {run.run_date for run in outputs.succeeded_runs()} if outputs.folder else set()
        audited = {date for date, _ in recorded.findings} & complete
        newest = {max(complete)} if complete else set()
        for date in sorted(audited | newest):
            terminal.console().print(f"Report: {save_report(outputs, outputs.last_run(date))}")


@app.command(cls=DiscreetCommand)
def report(
    config: ConfigPath,
    date: PastDate = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: OUTPUT/reports/DATE.html.")] = None,
    changes: Changes = None,
) -> None:
    """Write a run's report, as one HTML file, and print its path."""
    from pu_spark.report.page import save_report

    wanted = parse_date(date) if date else None
    with _outputs(config, changes) as outputs:
        print(save_report(outputs, outputs.last_run(wanted), out))


@app.command(cls=DiscreetCommand)
def prune(
    config: ConfigPath,
    keep_days: Annotated[int, typer.Option(min=1, max=100_000, help="Dates to keep, up to the newest complete one.")],
    changes: Changes = None,
) -> None:
    """Drop old dates' scores, queues and models. Runs, metrics and verdicts stay, and small files are compacted."""
    from pu_spark.store import retention

    with terminal.progress(), _outputs(config, changes, to_write=True) as outputs:
        print(f"Results from {retention.prune(outputs, keep_days)} on are kept.")


@app.command(cls=DiscreetCommand)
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
    from pu_spark.data.config import load_config
    from pu_spark.job.run import compare_methods
    from pu_spark.methods import method_from

    chosen = [method_from(with_numbers(parse_yaml(method, "A method"))) for method in methods or []]
    with terminal.progress():
        table = compare_methods(load_config(config, changes or []), parse_date(date), chosen)
    terminal.print_comparison(table)


@app.command(cls=DiscreetCommand)
def methods(name: Annotated[str | None, typer.Argument(help="Show this method alone.")] = None) -> None:
    """List every method with its parameters. P is the known positives, and U the unlabeled rows."""
    from pu_spark.methods import METHODS, method_from

    out = terminal.console()
    for method in [method_from(each) for each in ([name] if name else METHODS)]:
        out.print(method.name, style="bold")
        summary = (type(method).__doc__ or "").split("\n\n")[0]
        out.print("  " + " ".join(summary.split()))
        defaults = method.describe()
        for parameter, field in type(method).model_fields.items():
            setting = f"{parameter}: {'null' if defaults[parameter] is None else defaults[parameter]}"
            out.print(f"    {setting:<30} {' '.join((field.description or '').split())}")
        out.print()
