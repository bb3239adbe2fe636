"""An S3 path as the output, on a SeaweedFS server on loopback."""

import json
import sys
import urllib.request

import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from tests.deploy.job import ROOT, read
from tests.deploy.processes import LOOPBACK, SPARK_HOME, free_ports, run, server

pytestmark = pytest.mark.deploy

WEED = ROOT / ".tools/seaweedfs/bin/weed"
ACCESS_KEY, SECRET_KEY, REGION = "MADEUPACCESSKEY", "made-up-secret-key", "us-east-1"
OUTPUT = "s3a://results/fraud"
# Under Python, Spark keeps everything below a warning off the console.
LOG_SETUP = """
rootLogger.level = info
rootLogger.appenderRef.file.ref = file
appender.file.type = File
appender.file.name = file
appender.file.fileName = jvm.log
"""


@pytest.fixture
def endpoint(tmp_path):
    assert WEED.exists(), "SeaweedFS is not installed. Run `make s3-test`."
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    user = {"name": "job", "actions": ["Admin"], "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]}
    (tmp_path / "users.json").write_text(json.dumps({"identities": [user]}))
    (tmp_path / "store").mkdir()
    command = [WEED, "server", "-dir=store", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=16", "-volume.max=32", "-volume.minFreeSpace=100MiB"]
    command += ["-s3", "-s3.config=users.json", f"-s3.ip.bind={LOOPBACK}", "-s3.port.iceberg=0"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with server(command, tmp_path / "s3.log", "Start Seaweed S3 API Server"):
        bucket = f"http://{LOOPBACK}:{ports['filer.port']}/buckets/results/"
        urllib.request.urlopen(urllib.request.Request(bucket, method="POST"), timeout=60).close()
        yield f"http://{LOOPBACK}:{ports['s3.port']}"


def spark_settings(endpoint):
    (hadoop,) = SPARK_HOME.glob("jars/hadoop-client-api-*.jar")
    return {
        "spark.jars.packages": f"org.apache.hadoop:hadoop-aws:{hadoop.stem.rpartition('-')[2]}",
        "spark.hadoop.fs.s3a.endpoint": endpoint,
        "spark.hadoop.fs.s3a.endpoint.region": REGION,
        "spark.hadoop.fs.s3a.path.style.access": True,
        "spark.hadoop.fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "spark.hadoop.fs.s3a.access.key": ACCESS_KEY,
        "spark.hadoop.fs.s3a.secret.key": SECRET_KEY,
        "spark.log.level": "INFO",
    }


def read_from_s3(table, endpoint):
    options = {"aws_endpoint_url": endpoint, "aws_region": REGION, "aws_allow_http": "true"}
    options |= {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY}
    return read(f"{OUTPUT}/{table}", storage_options=options)


def objects_as_text(endpoint):
    store = fs.S3FileSystem(access_key=ACCESS_KEY, secret_key=SECRET_KEY, region=REGION, endpoint_override=endpoint)
    paths = [file.path for file in store.get_file_info(fs.FileSelector("results", recursive=True)) if file.is_file]
    return {
        path: str(pq.ParquetFile(path, filesystem=store).read().to_pydict())
        if path.endswith(".parquet")
        else store.open_input_file(path).read().decode("latin-1")
        for path in paths
    }


def test_an_s3_output_holds_what_pandas_gives_and_no_keys(endpoint, job, environment, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    jvm_log = tmp_path / "jvm.log"
    environment = environment | {"AWS_EC2_METADATA_DISABLED": "true", "PU_SPARK_JVM_LOG": str(jvm_log)}
    (tmp_path / "log4j2.properties").write_text(LOG_SETUP)
    options = {"env": environment | {"PU_SPARK_DEBUG": "1", "SPARK_CONF_DIR": str(tmp_path)}, "cwd": tmp_path}
    job.write_config(output=OUTPUT, spark=spark_settings(endpoint))
    nightly = [f"{environment['PU_SPARK_VENV']}/bin/pu-spark", "run", job.config, "--date", "2027-01-01"]
    check = [sys.executable, ROOT / "jobs/check_run.py", job.config, "--since", "2020-01-01T00:00Z", "--date"]

    printed = run(nightly, **options)
    job.assert_scores_match_pandas(read_from_s3("scores", endpoint))
    printed += run([*check, "2027-01-01"], **options)
    counted = run([nightly[0], "query", job.config, "SELECT count(*) AS n FROM latest_review_queue"], **options)
    assert counted.split() == ["n", "400"]
    refusal = run([*nightly, "--set", f"spark.hadoop.fs.s3a.secret.key={SECRET_KEY}-mistyped"], 1, **options)
    assert "403" in refusal

    (config,) = read_from_s3("runs", endpoint).config
    assert json.loads(config)["spark"]["spark.hadoop.fs.s3a.secret.key"] == "***"
    places = {"terminal": printed + refusal, "JVM log": jvm_log.read_text(), **objects_as_text(endpoint)}
    assert "s3a://results/fraud/scores" in places["JVM log"]
    assert "commitInfo" in places["results/fraud/runs/_delta_log/00000000000000000000.json"]
    assert [name for name, text in places.items() if ACCESS_KEY in text or SECRET_KEY in text] == []
