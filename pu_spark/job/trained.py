"""A fitted model together with the way its table was read, so that it can score any other."""

import datetime
from typing import Any, Self

import pu_spark.methods  # noqa: F401  (makes the methods' parts known to the model format)
from pu_spark.context.names import is_context
from pu_spark.context.recipe import Recipe
from pu_spark.core.contracts import Model, Task
from pu_spark.core.errors import InputError
from pu_spark.core.storable import storable
from pu_spark.data.roles import Roles
from pu_spark.data.timeline import Timeline
from pu_spark.features.encoder import Encoder
from pu_spark.review.explainer import Explainer
from pu_spark.store import model_format


@storable("fit")
class TrainedModel:
    """Everything that a model file holds."""

    method: dict[str, Any]
    task: Task
    roles: Roles
    encoder: Encoder
    classes: list[str]
    model: Model
    metrics: list[tuple[str, float, float | None, float | None]]
    warnings: list[str]
    prior: tuple[float | str | None, float | None]
    context: Recipe | None = None
    timeline: Timeline | None = None
    explainer: Explainer | None = None
    recall_curve: tuple[list[float], list[float], int] | None = None  # budgets, recalls, and the unlabeled rows

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        trained = model_format.loads(data)
        if not isinstance(trained, cls):
            raise InputError("The stored bytes hold a part of a model, not a whole one.")
        return trained

    def settled_keys(self) -> dict[str, Any]:
        """The config keys that fitting settled. Under others, the rows that it learned from would not be held out."""
        prior, unlabeled_prior = self.prior
        roles = self.roles
        return {
            "id": roles.ids,
            "seed": roles.seed,
            "group": roles.groups,
            "entities": roles.entities,
            "time": roles.time and roles.time.name,
            "label_delay": self.timeline and datetime.timedelta(seconds=self.timeline.delay),
            "prior": prior,
            "unlabeled_prior": unlabeled_prior,
        }

    def column_keys(self) -> dict[str, Any]:
        """The config keys under which a text file gives the model's columns, each of the kind that it learned."""
        columns = [column for column in self.encoder.columns if not is_context(column.name)]
        strings = [column.name for column in columns if column.kind in ("category", "text")]
        return {"features": [column.name for column in columns], "text": strings, "exclude": []}
