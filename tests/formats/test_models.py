"""Every release must score with the models that earlier ones stored. The folders here are never rewritten."""

import dataclasses
import gzip
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pu_spark as pu
from pu_spark.core.storable import STORABLE
from pu_spark.methods import METHODS
from pu_spark.store import model_format
from tests.formats.write_models import FITTED, SAMPLES, format_of, results

HERE = Path(__file__).parent
MODELS = sorted(HERE.glob("models-*/*.model"))
UNGUARDED_FILTERS = [path for path in MODELS if SAMPLES[path.stem][0].get("guard") is False]


def sample_name(path):
    return f"{path.parent.name}/{path.stem}"


def up_to_rounding(value):
    """Processors differ in the last bits of a float."""
    return pytest.approx(value, rel=1e-9, abs=1e-12) if isinstance(value, float) else value


def differences(model, path):
    """The columns in which `model` differs from what was recorded beside `path`. New columns do not count."""
    expected = json.loads(gzip.decompress(path.with_suffix(".json.gz").read_bytes()))
    found = results(model, pd.read_parquet(path.parent / "table.parquet"))
    return [
        f"{frame}.{column}"
        for frame, columns in expected.items()
        for column, values in columns.items()
        if found[frame][column] != [*map(up_to_rounding, values)]
    ]


def stored_fit(path):
    pu.load(path)  # imports every storable class
    return model_format.loads(path.read_bytes())


def classes_in(value):
    """The stored classes that a model is made of."""
    if dataclasses.is_dataclass(value):
        return {type(value)} | classes_in([getattr(value, field.name) for field in dataclasses.fields(value)])
    if isinstance(value, list | tuple):
        return set().union(*map(classes_in, value))
    return set()


@pytest.mark.parametrize("path", MODELS, ids=sample_name)
def test_a_stored_model_gives_what_it_gave(path):
    assert differences(pu.load(path), path) == []


@pytest.mark.parametrize("path", MODELS, ids=sample_name)
def test_a_stored_model_survives_being_saved_in_todays_format(path, tmp_path):
    pu.load(path).save(tmp_path / "again")
    assert format_of(tmp_path / "again") == model_format.FORMAT_VERSION
    assert differences(pu.load(tmp_path / "again"), path) == []


@pytest.mark.parametrize("path", sorted(HERE.glob("tables-1-models-1/models/*.model")), ids=lambda path: path.stem)
def test_a_model_from_the_first_sample_of_tables_scores_as_it_did(path):
    folder = path.parents[1]
    found = pu.load(path).score(pd.read_parquet(folder / "accounts.parquet")[150:250])
    expected = pd.read_parquet(folder / "expected.parquet")[path.stem]
    assert found.get("score", found.get("label_confidence")).tolist() == pytest.approx(expected.tolist(), nan_ok=True)


def test_every_method_has_a_sample():
    assert {SAMPLES[path.stem][0]["name"] for path in MODELS} == set(METHODS)


def test_every_tag_occurs_in_a_sample():
    sampled = classes_in([stored_fit(path) for path in MODELS])
    assert {tag for tag, cls in STORABLE.items() if cls not in sampled} == set()


def test_every_format_has_samples():
    assert {format_of(path) for path in MODELS} == set(range(1, model_format.FORMAT_VERSION + 1))


@pytest.mark.parametrize("answer", [False, True])
@pytest.mark.parametrize("path", UNGUARDED_FILTERS, ids=sample_name)
def test_the_samples_notice_a_filter_whose_decision_is_switched_off(path, answer, monkeypatch):
    decision = stored_fit(path).model.decision
    monkeypatch.setattr(type(decision), "flags", lambda self, votes: np.full(len(votes.batch), answer))
    assert "scores.is_label_issue" in differences(pu.load(path), path)


def test_the_samples_notice_a_guard_that_is_switched_off(monkeypatch):
    path = HERE / "models-1/guarded.model"
    guard = stored_fit(path).model.guard
    monkeypatch.setattr(type(guard), "allows", lambda self, votes: True)
    assert "scores.is_label_issue" in differences(pu.load(path), path)


NUMERICAL_PACKAGES = ("core", "features", "forest", "learners", "estimates", "methods", "context")
# These are not tunable: the format defines them (see `model_format.conventions`), or the width of a machine word.
FIXED = {"FEATURE", "BIN", "LEFT", "RIGHT", "MISSING", "UNSEEN", "FIRST_LEVEL", "MAX_CLASSES", "PASS_CODES"}
FIXED |= {"_GAP", "_LETTER", "_UNSPACED", "_CODE_POINTS", "DAY"}
FIXED |= {"RANKS_A_PERCENTILE", "LAST_STEP", "COUNTS_BUCKET", "_FNV_START", "_FNV_PRIME", "_SPACE"}


def tunable_constants():
    """The module, name and value of each numeric constant, wherever it is defined or imported."""
    prefixes = tuple(f"pu_spark.{package}." for package in NUMERICAL_PACKAGES)
    modules = [module for name, module in sys.modules.items() if name.startswith(prefixes)]
    return [
        (module, name, value)
        for module in modules
        for name, value in vars(module).items()
        if name.isupper() and isinstance(value, int | float) and name not in FIXED
    ]


@pytest.mark.parametrize("path", MODELS, ids=sample_name)
def test_editing_the_constants_does_not_move_a_stored_model(path, monkeypatch):
    # Kernels are compiled first, or Numba would keep the edited values in its cache.
    differences(pu.load(path), path)
    constants = tunable_constants()
    assert {"FOLDS", "STEP", "GRADES", "EDGES", "_LINEAR_RANGE"} <= {name for _, name, _ in constants}
    for module, name, value in constants:
        # The largest ones are caps, which a small sample feels only when they shrink a long way.
        monkeypatch.setattr(module, name, 3 if value > 100 else type(value)(value * 0.6))
    assert differences(pu.load(path), path) == []


@pytest.mark.parametrize("name", ["pu_bagging", "two_step", "ipf", "psam"])
def test_a_model_keeps_the_constants_that_it_was_fitted_with(name, tmp_path, monkeypatch):
    table = pd.read_parquet(HERE / "models-1/table.parquet")
    method, keys = SAMPLES[name]
    edits = {"FOLDS": 3, "EDGES": 20, "WORDS_PER_FOREST": 10, "ROUNDS": 3, "_LINEAR_RANGE": 1.0, "_PRIOR_POSITIVES": 9}
    with monkeypatch.context() as patch:
        for module, constant, value in tunable_constants():
            patch.setattr(module, constant, edits.get(constant, value))
        model = pu.fit(table[FITTED], method, id="id", **keys)
        model.save(tmp_path / "model")
        expected = results(model, table)
    assert results(pu.load(tmp_path / "model"), table) == expected
    assert results(pu.fit(table[FITTED], method, id="id", **keys), table) != expected
