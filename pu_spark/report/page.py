"""Fills in the report's template. Every value is escaped."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from pu_spark.report import charts, headlines
from pu_spark.report.facts import Facts
from pu_spark.review.drift import LARGE_DRIFT
from pu_spark.review.findings import money
from pu_spark.store.outputs import Outputs, PastRun
from pu_spark.store.query import reason_text
from pu_spark.store.whole_files import replacing


def _charts(facts: Facts) -> dict[str, str]:
    drawn = {}
    profile = facts.profile
    if bins := facts.rows("confidence_histogram"):
        drawn["entropy"] = charts.entropy_window(bins)
    else:
        drawn["distributions"] = charts.distributions(profile["histogram"], "Score" if facts.is_pu else "Confidence")
    if "recall_curve" in profile:
        budgets, recalls = profile["recall_curve"]
        drawn["recall"] = charts.recall(budgets, recalls, facts.run.row_counts["unlabeled"])
    return drawn


def template(name: str) -> Template:
    """One of this package's templates. It escapes every value."""
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shown"] = lambda value, form: "" if value is None else format(value, form)
    environment.filters["reason_text"] = reason_text
    environment.filters["money"] = money
    return environment.get_template(name)


def render(facts: Facts) -> str:
    return template("page.html").render(
        facts=facts,
        run=facts.run,
        tiles=headlines.tiles(facts),
        summary=headlines.summary(facts),
        charts=_charts(facts),
        large_drift=LARGE_DRIFT,
    )


def save_report(outputs: Outputs, run: PastRun, path: Path | None = None) -> Path:
    """Write a run's report, by default beside the tables, or in the working directory where those are not local.

    A pruned date keeps the page that it has, which is all that is left of its top suspects.
    """
    if path is None:
        folder = outputs.folder
        path = Path(folder, "reports", f"{run.run_date}.html") if folder else Path(f"report-{run.run_date}.html")
        if path.exists() and outputs.is_pruned(run):
            return path
    page = render(Facts(outputs, run))
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")
    return path
