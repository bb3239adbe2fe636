"""One small job, and the scores that pandas gives for it."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import pu_spark as pu
from pu_spark.demo import synthetic_accounts

ROOT = Path(__file__).parents[2]
METHOD = {"name": "pu_bagging", "trees": 20}
KEYS = {"id": "account_id", "label": "confirmed_fraud", "text": ["last_message"]}


class Job:
    def __init__(self, folder):
        self.frame = synthetic_accounts(3000).drop(columns="truly_fraud")
        self.input, self.output, self.config = folder / "accounts", folder / "out", folder / "job.yaml"
        self.keys = dict(KEYS)
        self.input.mkdir()
        for part in range(4):
            self.frame[part::4].to_parquet(self.input / f"{part}.parquet", index=False)
        self.write_config()

    def write_config(self, **changes):
        keys = self.keys | {"input": str(self.input), "output": str(self.output), "method": METHOD}
        self.config.write_text(yaml.safe_dump(keys | changes))

    def assert_scores_match_pandas(self, found):
        expected = pu.fit(self.frame, METHOD, **self.keys).score(self.frame).sort_values("account_id")
        found = found.sort_values("account_id")
        assert np.nanstd(expected.score) > 0.05
        assert found.account_id.tolist() == expected.account_id.tolist()
        assert found.score.tolist() == pytest.approx(expected.score.tolist(), abs=1e-9, nan_ok=True)


def read(path, **options):
    from deltalake import DeltaTable

    return DeltaTable(path, **options).to_pyarrow_table().to_pandas()
