"""A fitted model in a few lines and two charts, for a notebook to show."""

from collections.abc import Sequence
from typing import Any

from pu_spark.core.contracts import Metric
from pu_spark.report import charts
from pu_spark.report.facts import metric_family
from pu_spark.report.page import template

_HEADLINES = {
    "auc": "AUC",
    "recall_at_1pct": "Recall in the top 1%",
    "recall_at_10pct": "Recall in the top 10%",
    "vote_agreement": "Labels that win their vote",
}


def summary_html(
    title: str, metrics: Sequence[Metric], warnings: Sequence[str], recall_curve: tuple[Any, ...] | None
) -> str:
    """`recall_curve` holds the arguments of `charts.recall`."""
    by_name = {metric.metric: metric for metric in metrics}
    return template("summary.html").render(
        title=title,
        headlines=[(words, by_name[name]) for name, words in _HEADLINES.items() if name in by_name],
        warnings=warnings,
        recall=recall_curve and charts.recall(*recall_curve),
        importance=metric_family("importance", {metric.metric: metric.value for metric in metrics}),
    )
