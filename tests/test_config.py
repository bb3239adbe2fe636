import datetime

import pytest

from pu_spark import InputError
from pu_spark.core.secrets import without_secrets
from pu_spark.data.config import load_config
from pu_spark.data.config_file import parse_date

FOUR_KEYS = "input: a.parquet\nid: id\nlabel: s\noutput: out/a\n"


def load(tmp_path, text, *changes):
    (tmp_path / "job.yaml").write_text(text)
    return load_config(tmp_path / "job.yaml", changes)


def test_set_reaches_method_parameters_and_spark_settings(tmp_path):
    changes = "method.trees=7", "exclude=[a, b]", "spark.ui.enabled=true", "where=day = :run_date"
    config = load(tmp_path, FOUR_KEYS + "method: pu_bagging", *changes)
    assert (config.method.trees, config.exclude, config.where) == (7, ["a", "b"], "day = :run_date")
    assert config.spark == {"spark.ui.enabled": "true"}


def test_values_stay_as_typed_and_a_methods_become_numbers(tmp_path):
    text = """
exclude: [no, on, 010, 1.10, 2027-01-01, 1e3, True]
positive_label: 010
sample_rows: 250_000
prior: 1e-2
spark: {spark.sql.session.timeZone: +10:00, spark.x: 0x10}
method: {trees: 010, clean_positives: yes, learner: {name: LinearSVC, C: 1e-3, class_weight: {0: 1, 1: 5}}}
"""
    config = load(tmp_path, FOUR_KEYS + text, "group=no", "csv.day_first=false")
    assert config.exclude == ["no", "on", "010", "1.10", "2027-01-01", "1e3", "True"]
    assert (config.positive_label, config.group, config.csv.day_first) == ("010", ["no"], False)
    assert (config.sample_rows, config.prior, config.method.trees) == (250_000, 0.01, 10)
    assert config.spark == {"spark.sql.session.timeZone": "+10:00", "spark.x": "0x10"}
    assert (config.method.learner.C, config.method.learner.class_weight) == (0.001, {0: 1, 1: 5})
    assert config.method.clean_positives.name == "label_noise"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FOUR_KEYS + "sed: 1", "Unknown key 'sed'. Did you mean 'seed'"),
        (FOUR_KEYS + "method: pu_baging", "Did you mean 'pu_bagging'"),
        (FOUR_KEYS + "method: {tres: 5}", "method: Unknown key 'tres'. Did you mean 'trees'"),
        (FOUR_KEYS + "method: {trees: 0}", "trees: should be greater than or equal to 1, but is 0"),
        (FOUR_KEYS + "method: {learner: LinearSVM}", "Did you mean 'LinearSVC'"),
        (FOUR_KEYS + "method: {learner: {name: LinearSVC, C: -1}}", "'C' parameter"),
        (FOUR_KEYS + "label: t", "line 5: the key 'label' is given twice"),
        (FOUR_KEYS + "exclude: [a", "not valid YAML at line 5"),
        ("input: a\nid: id\nlabel: s", "'output' is required"),
        ("input: a\nid: id\noutput: b", "Give `label`"),
        (FOUR_KEYS + "spark: {driver: {memory: 4g}}", "'driver' is not a Spark setting"),
        ("", "must hold keys and values"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize("text", ["2027-02-30", "20270101", "01/02/2027", "", "2027-01-01' OR 1=1", "{{ ds }}"])
def test_a_date_that_is_not_a_date_is_refused(text):
    with pytest.raises(InputError, match="is not a date"):
        parse_date(text)


def test_a_datetime_stands_for_its_date():
    assert parse_date(datetime.datetime(2027, 1, 2, 3)) == parse_date("2027-01-02") == datetime.date(2027, 1, 2)


def test_secrets_are_masked_and_addresses_are_not():
    config = {
        "input": "s3a://me:hun/ter2@bucket/a?sig=hunter2&x=1",
        "output": "abfss://container@account/b",
        "spark": {"spark.hadoop.fs.s3a.secret.key": "hunter2", "spark.master": "spark://host:7077"},
    }
    assert without_secrets(config) == {
        "input": "s3a://***@bucket/a?sig=***&x=1",
        "output": "abfss://container@account/b",
        "spark": {"spark.hadoop.fs.s3a.secret.key": "***", "spark.master": "spark://host:7077"},
    }


@pytest.mark.parametrize(
    "uri", ["https://hunter2@host/a", "s3a://me:se@hunter2@b", "gs://b?X-Goog-Signature=hunter2", "x:/;pwd=hunter2"]
)
def test_a_secret_in_an_address_is_masked_however_it_is_written(uri):
    assert "hunter2" not in without_secrets(uri)
