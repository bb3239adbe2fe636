"""The two ways to come by a model: fit a new one, or load one that was stored."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pandas as pd

from pu_spark.core.contracts import Method, Metric, Model, Task
from pu_spark.core.errors import InputError, listing
from pu_spark.data.roles import TableSettings
from pu_spark.engines.interface import Warn
from pu_spark.features.columns import DAY
from pu_spark.job.backtest import backtest
from pu_spark.job.baseline import baseline_metrics
from pu_spark.job.deriving import with_peers
from pu_spark.job.labeling import LabeledTable, check_classes, check_rows
from pu_spark.job.leak_view import without_context
from pu_spark.job.sampling import SampledTable
from pu_spark.job.trained import TrainedModel
from pu_spark.review.appraisal import Appraisal, chance_finding
from pu_spark.review.leaks import check_leaks, warn_of_label_copies
from pu_spark.review.value import value_metrics

AnySettings = TypeVar("AnySettings", bound=TableSettings)


@dataclass(frozen=True)
class NewModel:
    method: Method
    trained: None = None
    run_id: None = None

    @property
    def task(self) -> Task:
        return self.method.task

    @property
    def model_type(self) -> type[Model]:
        return self.method.model_type

    def describe(self) -> dict[str, Any]:
        return self.method.describe()

    def settle(self, settings: AnySettings, warn: Warn) -> AnySettings:
        return settings

    def check_table(self, labeled: LabeledTable, settings: TableSettings, warn: Warn) -> None:
        if labeled.rows:
            check_classes(labeled, settings)
        check_rows(labeled, warn)

    def check_sample(self, sampled: SampledTable, settings: TableSettings) -> None:
        """Refuse a sample that the method does not suit, or that has columns which leak."""
        self.method.check(sampled)
        trusted = {sampled.labeled.table.schema[name].name for name in settings.trusted_columns}
        if self.task == "pu":
            check_leaks(without_context(sampled), trusted)
        else:
            warn_of_label_copies(without_context(sampled), trusted)

    def derive(self, sampled: SampledTable) -> SampledTable:
        """The sample with the comparisons with peers that explain its labels."""
        return with_peers(sampled)

    def get(self, sampled: SampledTable) -> tuple[TrainedModel, list[Metric]]:
        """Fit the method, and give the model with its held-out figures."""
        with sampled.journal.stage("fit", f"Fitting {self.method.name}"):
            model, metrics = self.method.fit(sampled)
            appraisal = Appraisal(model, sampled.fair_sample())
            metrics = _appraised(appraisal, metrics, sampled)
        curve = appraisal.recall_curve()
        timeline, forward = backtest(self.method, sampled)
        metrics += forward
        metrics += baseline_metrics(self.method, model, sampled)
        trained = TrainedModel(
            method=self.describe(),
            task=self.task,
            roles=sampled.labeled.roles,
            encoder=sampled.encoder,
            classes=sampled.classes,
            model=model,
            metrics=[*metrics],
            warnings=list(sampled.journal.warnings),
            prior=sampled.prior,
            context=sampled.labeled.context,
            timeline=timeline,
            explainer=appraisal.explainer,
            recall_curve=(curve[0], curve[1], int(sampled.labeled.class_rows[0])) if curve else None,
        )
        return trained, metrics


@dataclass(frozen=True)
class StoredModel:
    trained: TrainedModel
    run_id: str | None = None  # of the run that fitted it

    @property
    def task(self) -> Task:
        return self.trained.task

    @property
    def model_type(self) -> type[Model]:
        return type(self.trained.model)

    def describe(self) -> dict[str, Any]:
        return self.trained.method

    def settle(self, settings: AnySettings, warn: Warn) -> AnySettings:
        """The settings, with the model's own in place of those that fitting settled."""
        ids = self.trained.roles.ids
        if sorted(map(str.casefold, settings.id)) != sorted(map(str.casefold, ids)):
            raise InputError(f"The model was fitted with the id {listing(ids)}, and can use no other.")
        own = self.trained.settled_keys()
        given = settings.model_dump(mode="json", exclude_unset=True, exclude={"id"})
        if "label_delay" in given:
            given["label_delay"] = settings.label_delay
        kept = own | {"method": self.describe()}
        if "entities" in given:
            given["entities"].sort(key=str.casefold)
        if keys := [key for key in kept if key in given and str(given[key]).casefold() != str(kept[key]).casefold()]:
            warn(f"The stored model keeps its own {listing(keys)}. To change that, run without --model.")
        return settings.model_copy(update=own | self.trained.column_keys())

    def check_table(self, labeled: LabeledTable, settings: TableSettings, warn: Warn) -> None:
        check_rows(labeled, warn)

    def check_sample(self, sampled: SampledTable, settings: TableSettings) -> None:
        """Nothing is learned from the sample, so nothing in it can do harm."""

    def derive(self, sampled: SampledTable) -> SampledTable:
        """The model's encoder has already added its derived columns."""
        return sampled

    def get(self, sampled: SampledTable) -> tuple[TrainedModel, list[Metric]]:
        """The model, with its figures on tonight's table."""
        model = self.trained.model.informed(sampled)
        with sampled.journal.stage("evaluate", "Measuring the stored model"):
            sample = sampled.fair_sample()
            metrics = _appraised(Appraisal(model, sample), model.evaluate(sample), sampled)
        return replace(self.trained, model=model), metrics


def _appraised(appraisal: Appraisal, metrics: list[Metric], sampled: SampledTable) -> list[Metric]:
    """The metrics with each column's importance. A useless model is warned of."""
    if finding := chance_finding(metrics):
        sampled.warn(finding)
    if timeline := sampled.labeled.timeline:
        metrics = [*metrics, Metric("label_delay_days", timeline.delay / DAY)]
    return metrics + value_metrics(appraisal.model, sampled.fair_sample()) + appraisal.importance()


def metrics_frame(metrics: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    return pd.DataFrame(metrics, columns=Metric._fields).astype(dict.fromkeys(Metric._fields[1:], float))
