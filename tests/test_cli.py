"""The commands, where they end before Spark starts."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from pu_spark.cli import main
from pu_spark.data.config import load_config
from pu_spark.engines.spark.session import _why_no_jvm
from pu_spark.engines.spark.versions import delta_package
from pu_spark.methods import METHODS

ROOT = Path(__file__).parent.parent


def exit_code(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main([str(argument) for argument in arguments])
    return stopped.value.code


def test_the_version_is_the_projects(capsys):
    assert exit_code("--version") == 0
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert capsys.readouterr().out == f"pu-spark {project['version']}\n"


def test_methods_lists_each_with_its_parameters(capsys):
    assert exit_code("methods") == 0
    lines = capsys.readouterr().out.splitlines()
    assert set(METHODS) <= set(lines)
    assert any(line.split()[:2] == ["trees:", "300"] for line in lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "missing.yaml"], "cannot be read: No such file"),
        (["run", ROOT / "conf/dps.yaml", "--date", "2027-13-01"], "is not a date"),
        (["check", ROOT / "conf/dps.yaml", "--set", "lable=x"], "Did you mean 'label'"),
        (["compare", ROOT / "conf/pu_bagging.yaml", "spi"], "Did you mean 'spy'"),
        (["demo", "--folder", ROOT / "conf"], "files that the demo did not write"),
    ],
)
def test_a_mistake_exits_2_with_one_line(arguments, message, capsys):
    assert exit_code(*arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    "words",
    [
        ["spark.secret.key: hunter2"],
        ["spark.secret.key:hunter2=="],
        ["spark.secret.key", "hunter2"],
        ["spark.secret.key=", "hunter2"],
        ["spark.secret.key=two", "hunter2"],
        ["spark.secret.key", "=", "hunter2"],
        ["spark=hunter2"],
        ["spark={spark.secret.key=hunter2}"],
    ],
    ids=str,
)
@pytest.mark.parametrize("command", ["check", "compare"])
def test_a_mistyped_setting_is_refused_without_its_secret(command, words, capsys):
    assert exit_code(command, ROOT / "conf/dps.yaml", "--set", *words) == 2
    assert "hunter2" not in str(capsys.readouterr())


def test_a_missing_java_is_explained(tmp_path):
    command = [Path(sys.executable).with_name("pu-spark"), "run", ROOT / "conf/dps.yaml", "--set", "engine=spark"]
    done = subprocess.run(command, env=os.environ | {"JAVA_HOME": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Spark needs Java" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_jar_that_cannot_be_fetched_is_explained():
    output = "java.lang.RuntimeException: [unresolved dependency: io.delta#delta-spark_4.3_2.13;4.5.0: not found]"
    assert "download io.delta#delta-spark_4.3_2.13;4.5.0. " in _why_no_jvm(output)


def test_a_java_that_is_too_new_for_spark_is_explained():
    output = 'Exception in thread "main" java.lang.UnsupportedOperationException: getSubject is not supported'
    assert "Install Java 17" in _why_no_jvm(output)


def test_an_entry_files_method_applies_only_where_the_config_names_none():
    keys = {"input": "a", "id": "id", "label": "s", "output": "b"}
    assert load_config(keys, ["method.bins=9"], "dps").method.bins == 9
    assert load_config(keys | {"method": "harf"}, [], "dps").method.name == "harf"


def test_the_spark_settings_name_the_jar_of_the_installed_versions():
    assert delta_package() in (ROOT / "conf/spark.conf").read_text()


def test_the_methods_page_names_every_method():
    page = (ROOT / "docs/methods.md").read_text() + (ROOT / "docs/label-noise.md").read_text()
    assert [name for name in METHODS if f"| `{name}`" not in page] == []
