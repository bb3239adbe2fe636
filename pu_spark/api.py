"""The functions that Python users call."""

import datetime
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pu_spark.core.contracts import Method, Metric
from pu_spark.core.errors import InputError
from pu_spark.data.roles import TableSettings, as_names
from pu_spark.job.fitting import NewModel, metrics_frame
from pu_spark.job.frames import checked_sample
from pu_spark.job.stored_frames import Known, explain_frame, score_frame
from pu_spark.job.trained import TrainedModel
from pu_spark.methods import DEFAULT_METHOD, comparison, method_from
from pu_spark.store import model_format

if TYPE_CHECKING:
    from pu_spark.job.run import RunResult

Columns = str | Sequence[str]
MethodChoice = str | dict[str, Any] | Method


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A model that can score any frame with the columns that it learned from. `fit` and `load` return one."""

    _trained: TrainedModel = field(repr=False)
    _known: Known = field(default_factory=Known, repr=False)

    def __repr__(self) -> str:
        return f"<FittedModel {self._trained.method['name']} on {len(self._trained.encoder.columns)} columns>"

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model file, which later releases can read whatever their classes are called."""
        try:
            return {"model": model_format.dumps(self._trained), "known": vars(self._known)}
        except InputError:  # it holds a learner from outside scikit-learn
            return {"model": self._trained, "known": vars(self._known)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        model = state["model"]
        trained = TrainedModel.from_bytes(model) if isinstance(model, bytes) else model
        vars(self).update(_trained=trained, _known=Known(**state["known"]))

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        from pu_spark.report.summary import summary_html

        trained = self._trained
        title = f"{trained.method['name']} on {len(trained.encoder.columns):,} columns"
        return summary_html(title, [Metric(*each) for each in trained.metrics], trained.warnings, trained.recall_curve)

    def score(
        self, frame: Any, positives: Any = None, *, negatives: Any = None, context: Any = None, links: Any = None
    ) -> Any:
        """Score every row. Rows that the model learned from get their held-out score.

        Args:
            frame: A pandas, Polars or Spark DataFrame, or an Arrow table. Columns bind by name. The id and, for a PU
                method, the label are optional, unless the model has entities or links: their context needs both.
            positives: The ids to mark as `is_labeled`. By default, those given to `fit`.
            negatives: The ids of cleared cases, which are never predicted positive. By default, those given to `fit`.
            context: For a model with entities or links, a frame of other rows, with their labels, to count as
                neighbors of the rows of `frame`. It may hold those rows too.
            links: The links among the rows of `frame` and `context`. By default, those given to `fit`.

        Returns:
            The same kind of frame, with the id and the columns of `scores` or `label_issues`. Except on Spark, it has
            the order and any index of `frame`. A Spark frame with no id keeps all of its columns in the id's place.
        """
        return score_frame(self._trained, frame, self._known.updated(positives, negatives, links, context))

    def explain(
        self, frame: Any, positives: Any = None, *, negatives: Any = None, context: Any = None, links: Any = None
    ) -> Any:
        """Give up to three reasons for each row's score or, for a filter, for doubting its label.

        Args:
            frame, positives, negatives, context, links: As for `score`. A Spark frame may have 100,000 rows.

        Returns:
            As `score`, with the id and `reasons`. Each reason has a `column`, the row's `value`, the `contribution`
            that it makes over a typical value, and `text`, a sentence.
        """
        return explain_frame(self._trained, frame, self._known.updated(positives, negatives, links, context))

    @property
    def metrics(self) -> pd.DataFrame:
        """Held-out figures and column importance from the table that the model was fitted on."""
        return metrics_frame(self._trained.metrics)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """What the method learned, by name, where it has something to show."""
        return self._trained.model.tables()

    @property
    def warnings(self) -> list[str]:
        """What the fit warned of."""
        return list(self._trained.warnings)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to the file at `path`, for `load`. Lists of ids and links are not saved."""
        Path(path).write_bytes(model_format.dumps(self._trained))


def fit(
    frame: Any,
    method: MethodChoice = DEFAULT_METHOD,
    *,
    id: Columns = (),
    label: str | None = None,
    positives: Any = None,
    positive_label: str | bool | float | None = None,
    negatives: Any = None,
    negative_label: str | bool | float | None = None,
    time: str | None = None,
    label_delay: str | datetime.timedelta | None = None,
    value: str | None = None,
    features: Columns = (),
    exclude: Columns = (),
    text: Columns = (),
    group: Columns = (),
    entities: Columns = (),
    links: Any = None,
    where: str | None = None,
    **keys: Any,
) -> FittedModel:
    """Fit a method that ranks hidden positives, or a filter that finds wrong labels.

    Args:
        frame: A pandas, Polars or Spark DataFrame, or an Arrow table.
        method: A name, a mapping of `name` and parameters, or an instance such as `PUBagging(trees=100)`.
        id: The column, or columns, that identify a row. A named level of a pandas index will do.
        label: The column that marks the known positives or, for a filter, holds the classes.
        positives: The ids of known positives, beside `label` or in its place: a list, a frame or a path.
        positive_label: The label value that means positive, where it is not 1, true or yes.
        negatives: The ids of rows that were checked and cleared, given as `positives` are.
        negative_label: The label value that means checked and cleared.
        time: The column of dates or timestamps that says when each row happened.
        label_delay: How long a case takes to be confirmed, such as `30d`. By default, it is estimated.
        value: The column that says what a row is worth if it is positive.
        features: The columns to learn from. By default, all but the id, the label and the group.
        exclude: Columns not to learn from, such as any that is set after a case is confirmed.
        text: String columns to split into words.
        group: Columns whose rows are held out together, such as a customer's accounts.
        entities: Columns such as a card or a device. Rows that share a value of one are judged together.
        links: Pairs of row ids: a frame or a path, a mapping of `input`, `from` and `to`, or a list of those.
        where: A SQL condition on the rows to learn from, for a Spark frame.
        **keys: `trusted_columns`, `prior`, `unlabeled_prior`, `seed` and `sample_rows`, as in a config.

    Raises:
        InputError: If the frame or a setting is wrong, or a column gives the label away.
    """
    _check_has_id(id)
    columns = {"features": features, "exclude": exclude, "text": text, "group": group, "entities": entities}
    labels = {"label": label, "positive_label": positive_label, "negative_label": negative_label}
    settings = TableSettings(id=id, time=time, label_delay=label_delay, value=value, **labels, **columns, **keys)
    model = NewModel(method_from(method))
    known = Known().updated(positives, negatives, links)
    with checked_sample(frame, model, settings, known.positives, where, links, known.negatives) as sampled:
        trained, _ = model.get(sampled)
    return FittedModel(trained, known)


def compare(
    frame: Any,
    methods: Sequence[MethodChoice] = (),
    *,
    id: Columns = (),
    label: str | None = None,
    positives: Any = None,
    negatives: Any = None,
    links: Any = None,
    where: str | None = None,
    **keys: Any,
) -> pd.DataFrame:
    """Put PU methods side by side on the same held-out positives, best first, with the `naive` baseline.

    Args:
        frame, id, label, positives, negatives, links, where: As for `fit`.
        methods: The methods to compare. By default, five of different kinds.
        **keys: Any other parameter of `fit`.
    """
    _check_has_id(id)
    chosen = comparison.contenders([method_from(method) for method in methods])
    settings = TableSettings(id=id, label=label, **keys)
    with checked_sample(frame, NewModel(chosen[0]), settings, positives, where, links, negatives) as sampled:
        return comparison.compare(sampled, chosen)


def _check_has_id(id: Columns) -> None:
    if not as_names(id):
        raise InputError(
            "Give `id`, the column or columns that identify a row. For rows with none, add a row number, or use "
            "`pu_spark.sklearn` or `pu_spark.ml`."
        )


def load(path: str | os.PathLike[str]) -> FittedModel:
    """Read the model that `FittedModel.save` wrote to `path`, under this release or an earlier one."""
    return FittedModel(TrainedModel.from_bytes(Path(path).read_bytes()))


def run(
    config: str | os.PathLike[str] | Mapping[str, Any],
    date: str | datetime.date | None = None,
    *,
    model: str | None = None,
    replace: bool = False,
    force: bool = False,
) -> "RunResult":
    """Run the nightly job, as `pu-spark run` does. An active Spark session is used, and never stopped.

    Args:
        config: A YAML file, or a mapping of the same keys.
        date: The night that the run stands for. By default, today.
        model: A run's id, or `latest`, to score with that run's stored model and fit nothing.
        replace: Go on though the output holds another job, or this date from another method or input.
        force: Publish despite the night-to-night checks.
    """
    from pu_spark.data.config import load_config
    from pu_spark.data.config_file import parse_date
    from pu_spark.job.night import Options
    from pu_spark.job.run import run_job

    return run_job(load_config(config), parse_date(date), Options(model, replace, force))
