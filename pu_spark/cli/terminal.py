"""What a person sees: progress while a run lasts, and a summary when it ends."""

import logging
import math
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import islice
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn

if TYPE_CHECKING:
    from pu_spark.job.run import RunResult
    from pu_spark.job.verdicts import Recorded

_FORWARD = ("forward_auc", "forward_recall_at_top_100", "forward_recall_at_1pct", "forward_recall_at_10pct")
_HELD_OUT = ("auc", "recall_at_top_100", "recall_at_1pct", "lift_at_1pct", "recall_at_10pct", "flag_rate")
_HELD_OUT_AFTER_VERDICTS = ("auc", "remaining_recall_at_1pct", "remaining_recall_at_10pct")
_OTHERS = ("value_recall_at_top_100", "value_recall_at_1pct", "value_recall_at_10pct", "gain_over_baseline")
_MEANINGS = {  # of each family of metrics, at a budget
    "auc": "0.5 is chance, and 1 is perfect",
    "forward_auc": "0.5 is chance, and 1 is perfect",
    "recall": "share of the hidden positives in the {budget}",
    "remaining_recall": "share of those still hidden in the {budget}",
    "forward_recall": "share of the period's positives in its {budget}",
    "value_recall": "share of their value in the {budget}",
    "lift": "times as many as at random",
    "gain_over_baseline": "recall in the top 5%, less a naive classifier's",
    "flag_rate": "share of the labels that look wrong",
}
_BUDGETS = {"top_100": "top 100", "1pct": "top 1%", "10pct": "top 10%"}


def console(stderr: bool = False) -> Console:
    """Users' text is printed as it is, never read as markup, and is not folded in a log."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True, width=None if is_terminal else 250
    )


class _StageBar(Progress):
    """The bar counts the tasks of the Spark stages that are running."""

    def get_renderables(self) -> Iterable[Any]:
        context = getattr(getattr(sys.modules.get("pyspark"), "SparkContext", None), "_active_spark_context", None)
        try:
            tracker = context.statusTracker()  # type: ignore[union-attr]
            running = [tracker.getStageInfo(stage) for stage in tracker.getActiveStageIds()]
            done, total = (sum(stage.numCompletedTasks for stage in running), sum(stage.numTasks for stage in running))
        except Exception:  # Spark is starting or stopping
            done, total = 0, 0
        for task in self.tasks:
            task.completed, task.total = done, total if 0 < done < total else None
        return super().get_renderables()


class _ShowStages(logging.Handler):
    def __init__(self, bar: Progress) -> None:
        super().__init__()
        self.bar = bar
        self.task: TaskID | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "stage_began") and self.task is not None:
            self.bar.remove_task(self.task)
            self.task = None
        if doing := getattr(record, "stage_began", None):
            self.task = self.bar.add_task(doing, total=None)
        elif record.levelno >= logging.WARNING:
            self.bar.console.print(f"Warning: {record.getMessage()}", style="yellow")
        else:
            self.bar.console.print(record.getMessage(), style="dim")


@contextmanager
def progress() -> Iterator[None]:
    """A live bar on a terminal, and plain log lines elsewhere, both on stderr."""
    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    live = sys.stderr.isatty()
    # The bar gets its own descriptor, because stderr is lent to the JVM while that starts.
    with open(os.dup(2), "w", buffering=1) if live else nullcontext(sys.stderr) as stream:
        screen = Console(file=stream, markup=False, highlight=False, emoji=False)
        bar = _StageBar(
            *columns, console=screen, transient=True, refresh_per_second=4, redirect_stdout=False, redirect_stderr=False
        )
        handler = _ShowStages(bar) if live else logging.StreamHandler(stream)
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        log = logging.getLogger("pu_spark")
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        try:
            with bar if live else nullcontext():
                yield
        finally:
            log.removeHandler(handler)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    _print_aligned([header, *rows])


def _print_aligned(rows: Sequence[Sequence[object]], indent: str = "") -> None:
    """No cell is cut or folded, so that an id can be copied."""
    lines = [[*map(_cell, row)] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = [cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        print(indent + "  ".join(cells).rstrip())


def print_rows(header: Sequence[str], rows: Iterator[Sequence[object]], most: int) -> None:
    print_table(header, islice(rows, most))
    if next(rows, None) is not None:
        print(f"Only the first {most:,} rows are shown. Raise --limit, or export them with --out.", file=sys.stderr)


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e5 else f"{value:.0f}"
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


def print_summary(result: "RunResult") -> None:
    out = console()
    seconds = sum(result.stage_seconds.values())
    out.print(
        f"Run {result.run_id}: {result.method} for {result.run_date}, {result.engine} engine, in {seconds:.0f} s",
        style="bold",
    )
    out.print("Rows: " + ", ".join(f"{rows:,} {name.replace('_', ' ')}" for name, rows in result.row_counts.items()))
    metrics = {name: figures for name, *figures in result.metrics.itertuples(index=False)}
    if "label_delay_days" in metrics and (young := result.row_counts.get("young")):
        days = round(metrics["label_delay_days"][0], 2)
        out.print(f"label_delay_days is {days:,g}, so {young:,} young rows are scored but not learned from.")
    if "cleared_rows_learned" in metrics:
        out.print(f"The model learned from {metrics['cleared_rows_learned'][0]:,.0f} cleared rows.")
    held_out = _HELD_OUT_AFTER_VERDICTS if any(name.startswith("remaining_") for name in metrics) else _HELD_OUT
    _print_figures("Fitted on the past, and judged on the newest period that has its labels", metrics, _FORWARD)
    _print_figures("Held out from all times" if "forward_auc" in metrics else "Held out", metrics, held_out + _OTHERS)
    for warning in result.warnings:
        out.print(f"Warning: {warning}", style="yellow")
    out.print(f"Tables in {result.output}: {', '.join(result.tables)}")
    if result.report:
        out.print(f"Report: {result.report}")


def _print_figures(title: str, metrics: dict[str, list[float]], names: Sequence[str]) -> None:
    """Those of `names` that the run has, each with its interval and its meaning."""
    lines = []
    for name in filter(metrics.__contains__, names):
        value, lower, upper = metrics[name]
        interval = "" if math.isnan(lower) else f"({lower:.3g} to {upper:.3g})"
        family, _, budget = name.partition("_at_")
        lines.append((name, f"{value:.3g}", interval, _MEANINGS[family].format(budget=_BUDGETS.get(budget))))
    if lines:
        console().print(f"{title}, with 95% intervals:")
        _print_aligned(lines, indent="  ")


def print_recorded(recorded: "Recorded") -> None:
    out = console()
    counts = ", ".join(f"{count:,} {name}" for name, count in recorded.counts.items() if count)
    out.print(f"Verdicts: {counts}", style="bold")
    for (date, _), findings in recorded.findings.items():
        if findings is None:
            out.print(f"Audit of {date}: no answer is left, so its estimate is removed.")
            continue
        out.print(f"Audit of {date}: {' '.join(findings.sentences())}")
        if recorded.is_pu and findings.is_precise:
            out.print("Later runs take their prior from this audit, unless the config gives one.")
    if not recorded.findings:
        figure = "hidden_positives" if recorded.is_pu else "the share of wrong labels"
        out.print(f"None answers an `audit` row, so {figure} is not estimated. Top rows alone cannot give it.")


def print_comparison(table: Any) -> None:
    def cell(row: Any, name: str) -> str:
        return (
            f"{row[name]:.3f} ({row[f'{name}_lower']:.3f} to {row[f'{name}_upper']:.3f}) {row[f'{name}_versus_best']}"
        )

    rows = [
        (row["method"], cell(row, "auc"), cell(row, "recall_at_5pct"), f"{row['seconds']:.1f}")
        for _, row in table.iterrows()
    ]
    print_table(["method", "held-out AUC", "recall in the top 5%", "seconds"], rows)
    console().print(
        "Intervals are 95%. 'within noise' means that these positives cannot tell the method from the best one.\n"
        "The figures hold for hidden positives only if the known ones are a random draw of them."
    )
