"""spark-submit --properties-file conf/spark.conf jobs/check_run.py CONFIG --date YYYY-MM-DD --since TIMESTAMP

Exits 0 only if the `runs` table shows that a run of that date succeeded, and finished at or after that time.
"""

import argparse
import datetime
import sys

from pu_spark.cli import explained_errors
from pu_spark.core.secrets import without_secrets
from pu_spark.data.config import load_config
from pu_spark.engines.choice import started
from pu_spark.store.outputs import Outputs


def moment(text: str) -> datetime.datetime:
    parsed = datetime.datetime.fromisoformat(text)
    if parsed.tzinfo is None:
        raise argparse.ArgumentTypeError(f"'{text}' needs a time zone, as in 2027-01-31T02:00:00Z")
    return parsed


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("config")
    parser.add_argument("--date", required=True, type=datetime.date.fromisoformat)
    parser.add_argument("--since", required=True, type=moment)
    parser.add_argument("--set", action="append", default=[], dest="changes", metavar="KEY=VALUE")
    given = parser.parse_args()
    # A method's parameters may be valid only with the name that its own job file supplies.
    config, date = load_config(given.config, [*given.changes, "method=null"]), given.date
    with started("spark", config.spark) as engine:
        runs = [run for run in Outputs(engine.delta_store(config.output)).succeeded_runs() if run.run_date == date]
    if fresh := [run for run in runs if run.finished_at.timestamp() >= given.since.timestamp()]:
        print(f"Run {fresh[0].run_id} of {date} succeeded.")
        return 0
    earlier = f" Its results are from the earlier run {runs[0].run_id}." if runs else ""
    output = without_secrets(config.output)
    print(f"No run of {date} has succeeded in {output} since {given.since.isoformat()}.{earlier}", file=sys.stderr)
    return 1


if __name__ == "__main__":
    with explained_errors():
        sys.exit(main())
