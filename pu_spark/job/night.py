"""What a run knows before it opens its input: its config, its engine, its history and where its model comes from."""

import datetime
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from pu_spark.context.building import BYTES_A_LINK, bytes_a_row
from pu_spark.core.errors import InputError
from pu_spark.core.journal import Journal, log
from pu_spark.core.secrets import first_line
from pu_spark.data.config import Config
from pu_spark.engines.choice import reason_for_spark, started
from pu_spark.engines.interface import Engine
from pu_spark.job.fitting import NewModel, StoredModel
from pu_spark.job.history import History
from pu_spark.job.record import Record, new_run_id
from pu_spark.job.same_job import OtherJobError, identity
from pu_spark.job.trained import TrainedModel
from pu_spark.store.outputs import Outputs
from pu_spark.store.publication import Publication

_FAR_FUTURE = datetime.timedelta(30)


@dataclass(frozen=True)
class Options:
    model: str | None = None  # the run whose stored model scores, or `latest`
    replace: bool = False  # go on though the output holds another job, or another method's or input's date
    force: bool = False  # publish despite the night-to-night checks


@dataclass(frozen=True)
class Night:
    run_id: str
    started_at: datetime.datetime
    date: datetime.date
    config: Config
    options: Options
    engine: Engine
    history: History
    model: NewModel | StoredModel
    journal: Journal
    publication: Publication

    @property
    def method_name(self) -> str:
        return self.model.describe()["name"]

    @property
    def identity(self) -> dict[str, str]:
        return identity(self.config.model_dump(mode="json"), self.model.task, self.date)

    def described_config(self) -> dict[str, Any]:
        return self.config.model_dump(mode="json") | {"method": self.model.describe()}


def choose_engine(config: Config) -> str:
    """`local` or `spark`, as the config says or as suits its input."""
    if config.engine != "auto":
        return config.engine
    if config.where or config.spark:
        reason: str | None = f"the config has `{'where' if config.where else 'spark'}`"
    else:
        try:
            reason = reason_for_spark(_inputs(config), config.output)
        except InputError:  # opening the input will say the same, and that failure is recorded
            reason = None
    log.info("Engine: %s", f"spark, because {reason}" if reason else "local, as the input fits in memory")
    return "spark" if reason else "local"


def _inputs(config: Config) -> dict[str, int]:
    """Each table that the job reads, with the bytes of memory that context takes for each of its rows."""
    inputs = {name: 0 for name in (config.positives, config.negatives) if name}
    inputs |= {str(source["input"]): BYTES_A_LINK for source in config.links}
    return inputs | {config.input: bytes_a_row(len(config.entities), bool(config.links))}


@contextmanager
def begin_night(config: Config, date: datetime.date, options: Options, records_failure: bool) -> Iterator[Night]:
    """Start the engine, read the output's history and load any stored model."""
    journal = Journal()
    started_at = datetime.datetime.now(datetime.UTC)
    run_id = new_run_id(started_at)
    with ExitStack() as stack:
        engine_name = choose_engine(config)
        with journal.stage("start", f"Starting the {engine_name} engine"):
            engine = stack.enter_context(started(engine_name, config.spark))
        with journal.stage("read", "Opening the output"):
            outputs = Outputs(engine.delta_store(config.output))
            history = History.read(outputs, date)
        publication = Publication(outputs.store, date, run_id)
        if records_failure:
            record = Record(started_at, config.model_dump(mode="json"), config.input, run_id)
            stack.enter_context(_recording_failure(record, history, publication, journal))
        model: NewModel | StoredModel = NewModel(config.method)
        if options.model:
            model_run_id = history.model_run_id(options.model, bool(config.time))
            model = StoredModel(TrainedModel.from_bytes(outputs.model_bytes(model_run_id)), model_run_id)
        config = model.settle(config, journal.warn)
        if config.time:
            history = history.without_later_verdicts()
        elif config.review.recent is not None:
            raise InputError("`review.recent` needs `time`, and the stored model has none. Run without --model.")
        if date > datetime.date.today() + _FAR_FUTURE:
            journal.warn(f"{date} is far in the future, and will be the latest date until a later one is run.")
        yield Night(run_id, started_at, date, config, options, engine, history, model, journal, publication)


@contextmanager
def _recording_failure(record: Record, history: History, publication: Publication, journal: Journal) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A refusal starts no output of its own, and leaves no trace in another job's.
        is_refusal = isinstance(error, InputError) and not publication.versions
        if not is_refusal or (history.runs and not isinstance(error, OtherJobError)):
            with suppress(Exception), history.outputs.locked():  # the first error matters more than this one
                publication.write("runs", [record.row(journal, publication.versions, first_line(error))])
        raise
