"""The `pu-spark` command. Exit 0 is success, 2 is bad config or input, and 1 is anything else."""

import logging
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pu_spark.cli.commands import app
from pu_spark.core.errors import InputError, SetupError
from pu_spark.core.secrets import first_line, without_secrets


def submit(method: str) -> None:
    """Run the job on Spark, for an entry file of spark-submit. `method` applies where the config names none."""
    main(["run", *sys.argv[1:]], method)


def main(arguments: Sequence[str] | None = None, method: str | None = None) -> None:
    with explained_errors():
        app(arguments, prog_name="pu-spark", obj=method)


@contextmanager
def explained_errors() -> Iterator[None]:
    """End the process on an error, with its cause and its exit code, and with no stack trace or secret."""
    # PySpark logs a failed query as JSON with the JVM's stack, even when the error is handled.
    for noisy in ("SQLQueryContextLogger", "DataFrameQueryContextLogger", "py4j"):
        logging.getLogger(noisy).disabled = True
    try:
        yield
    except (InputError, SetupError) as error:
        print(f"Error: {without_secrets(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except Exception as error:
        if os.environ.get("PU_SPARK_DEBUG"):
            print(without_secrets(traceback.format_exc()), file=sys.stderr)
        print(f"Failed: {first_line(error)}\nSet PU_SPARK_DEBUG=1 to see the stack trace.", file=sys.stderr)
        sys.exit(1)
