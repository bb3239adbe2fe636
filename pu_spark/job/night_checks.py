"""Stops a bad night from replacing or following a good one."""

import json

import numpy as np

from pu_spark.core.contracts import Metric
from pu_spark.core.errors import InputError
from pu_spark.core.secrets import without_secrets
from pu_spark.data.ids import as_tuples, id_texts
from pu_spark.job.history import History
from pu_spark.job.labeling import LabeledTable
from pu_spark.job.same_job import OtherJobError, identity_of
from pu_spark.review.appraisal import chance_finding
from pu_spark.store.outputs import PastRun, id_columns

_COLLAPSE = 0.5
_MOST_LOST = 0.2
_MOST_GROWTH = 1.25  # of a label that is only renamed
_LABELS_TO_CHECK = 200_000
_KEPT = "The earlier results are kept. If this is expected, run again with --force."


def check_size(earlier: PastRun, row_counts: dict[str, int]) -> None:
    """Refuse counts of rows that have collapsed since the earlier run."""
    for name, rows in row_counts.items():
        if rows < _COLLAPSE * earlier.row_counts.get(name, 0):
            raise InputError(
                f"There are {rows:,} {name} rows, and there were {earlier.row_counts[name]:,} on "
                f"{earlier.run_date}. Check that the input is complete. {_KEPT}"
            )


def check_labels_kept(history: History, earlier: PastRun, labeled: LabeledTable) -> None:
    """Refuse a table that still holds many of the earlier run's known positives, but no longer marks them."""
    if finding := _lost_labels(history, earlier, labeled):
        raise InputError(f"{finding} Check that the labels are complete. {_KEPT}")


def check_verdicts_apply(history: History, own: dict[str, str], positives: str | None, labeled: LabeledTable) -> None:
    """Refuse verdicts on one label to another, whatever the options. A label that is only renamed keeps them."""
    earlier = next((run for run in history.runs if run.is_pu), None)
    if earlier is None or not history.marks("pu"):
        return
    is_relabeled = any(identity_of(earlier)[key] != own[key] for key in ("label", "positive_label"))
    is_other_list = without_secrets(positives or "") != (json.loads(earlier.config).get("positives") or "")
    finding = _lost_labels(history, earlier, labeled) if is_relabeled or is_other_list else ""
    known, known_before = int(labeled.class_rows[1]), earlier.row_counts.get("labeled", 0)
    judged = len(history.judged("positive") or ())
    if is_relabeled and known_before and known - judged > _MOST_GROWTH * known_before:
        finding = f"This one marks {known:,} rows, and that of {earlier.run_date} marked {known_before:,}."
    if finding:
        raise OtherJobError(
            f"{history.outputs.location} holds verdicts on another label. {finding} Choose another `output`."
        )


def _lost_labels(history: History, earlier: PastRun, labeled: LabeledTable) -> str:
    """A sentence on the labels that were lost, or an empty one if they are few."""
    outputs = history.outputs
    scores = outputs.view("scores", earlier)
    names = [field.name for field in outputs.id_fields("scores")]
    known = outputs.store.read(scores._replace(where=f"{scores.where} AND is_labeled"), names, _LABELS_TO_CHECK)
    if not known:
        return ""
    marked = id_texts(known)
    if history.verdicts is not None:  # a verdict may be all that made these positive
        judged = set(as_tuples(id_texts(id_columns(history.verdicts))))
        marked = marked.filter(np.array([ids not in judged for ids in as_tuples(marked)]))
    lost = int((~labeled.look_up(marked)[1].is_input_positive).sum()) if len(marked) else 0
    if lost <= _MOST_LOST * len(marked):
        return ""
    return f"{lost:,} of {len(marked):,} known positives of {earlier.run_date} are in the table, but no longer marked."


def check_better_than_chance(history: History, metrics: list[Metric]) -> None:
    """Refuse a useless model where there are clearly better results to protect."""
    finding = chance_finding(metrics)
    if not finding or not history.standing:
        return
    earlier = history.outputs.profile(history.standing)
    if earlier["beats_chance"] is False:
        return
    if (before := earlier.get("auc")) and (tonight := auc_figures(metrics)):
        (earlier_value, earlier_lower, _), (value, _, upper) = before, tonight
        if earlier_value - value <= np.hypot(earlier_value - earlier_lower, upper - value):
            return  # with few known positives, the AUC crosses the line by chance
    raise InputError(f"{finding} Check the labels and the features. {_KEPT}")


def auc_figures(metrics: list[Metric]) -> list[float] | None:
    """The held-out AUC and the ends of its interval, as a run's profile keeps them."""
    auc = next((metric for metric in metrics if metric.metric == "auc"), None)
    return None if auc is None else [float(auc.value), float(auc.lower or 0), float(auc.upper or 1)]
