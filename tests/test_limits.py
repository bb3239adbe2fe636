"""Input past a stated limit is refused by name, in a process with little memory."""

import subprocess
import sys

import pytest

import pu_spark as pu

SCRIPT = """
import resource

resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
import numpy as np, pandas as pd, pu_spark as pu

rows = np.arange(200_000)
frame = pd.DataFrame({"id": rows, "s": rows % 50 == 0, "x": np.sin(rows)})
wide = frame[:1000].join(pd.DataFrame(np.zeros((1000, 6000), np.float32)))
cases = [
    (wide, "pu_bagging", {}),
    (frame.assign(v=[np.zeros(10**6)] + [None] * (len(rows) - 1)), "pu_bagging", {}),
    (frame.assign(t=["x" * 10**7] + ["y"] * (len(rows) - 1)), "pu_bagging", {"text": "t"}),
    (frame.assign(s=rows % 300), "label_noise", {}),
    (frame.assign(s=rows), "label_noise", {}),
]
for table, method, keys in cases:
    try:
        pu.fit(table, method, id="id", label="s", **keys)
    except pu.InputError as error:
        print(error)

with open("wide.csv", "w") as file:
    file.write(",".join(f"c{at}" for at in range(50_000)) + "\\n" + ("1," * 49_999 + "1\\n") * 20)
try:
    pu.fit(frame, id="id", positives="wide.csv")
except pu.InputError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_each_limit_is_refused_under_a_memory_cap(tmp_path):
    environment = {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True, cwd=tmp_path, env=environment)
    causes = [
        "6,001 features",
        "1,000,001 features",
        "10,000,000 bytes",
        "300 classes",
        "10,000 values",
        "over 10,000 columns",
    ]
    assert [cause in line for cause, line in zip(causes, printed.splitlines(), strict=True)] == [True] * 6


@pytest.mark.spark
@pytest.mark.parametrize(
    ("column", "label", "cause"),
    [
        ("array_repeat(1.0, IF(id = 7, 100000, 1))", "id % 2", "100,000 features"),
        ("repeat('x', IF(id = 7, 10000000, 1))", "id % 2", "10,000,000 bytes"),
        ("sin(id)", "id % 300", "300 classes"),
        ("sin(id)", "id", "10,000 values"),
    ],
)
def test_spark_refuses_each_limit_before_it_samples(spark, monkeypatch, column, label, cause):
    monkeypatch.setattr("pu_spark.engines.spark.table.SparkTable.collect", lambda *_: pytest.fail("it sampled"))
    frame = spark.range(20_000).selectExpr("id", f"{column} AS x", f"{label} AS s")
    with pytest.raises(pu.InputError, match=cause):
        pu.fit(frame, "label_noise", id="id", label="s")
