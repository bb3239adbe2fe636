import functools
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import pu_spark as pu
from pu_spark.core.storable import STORABLE, storable
from pu_spark.store import model_format, model_upgrades
from tests.tables import blobs

FORMAT_1 = Path(__file__).parents[1] / "formats/models-1/rf_vote.model"


class HomeMade(LogisticRegression):
    pass


@functools.cache
def stored():
    return model_format.dumps(pu.fit(blobs(300)[0], pu.PUBagging(trees=5), id="id", label="s")._trained)


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_any_truncation_or_changed_byte_is_refused(where, truncate):
    data = stored()
    at = int(where**4 * len(data))
    damaged = data[:at] if truncate else data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
    with pytest.raises(pu.InputError):
        model_format.loads(damaged)


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(pu.InputError, match=r"format 99.*Upgrade"):
        model_format.loads(stored()[:8] + (99).to_bytes(2) + stored()[10:])


def test_a_class_from_outside_scikit_learn_is_not_stored(tmp_path):
    model = pu.fit(blobs(300)[0], pu.PUBagging(trees=5, learner=HomeMade()), id="id", label="s")
    with pytest.raises(pu.InputError, match="HomeMade"):
        model.save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_a_class_may_be_renamed_and_moved(monkeypatch):
    data = stored()
    monkeypatch.delitem(STORABLE, "column")

    @storable("column")
    class Renamed:
        name: str
        kind: str

    for old in (data, FORMAT_1.read_bytes()):
        assert type(model_format.loads(old).encoder.columns[0]) is Renamed


def test_two_classes_cannot_share_a_tag():
    with pytest.raises(TypeError, match="both have the tag 'forest'"):
        storable("forest")(HomeMade)


@pytest.mark.parametrize(
    ("target", "value", "named"),
    [
        ("core.draws.stream", lambda *purpose: 1, "fold hash"),
        ("forest.bags.scramble", lambda keys, purpose: keys, "bag hash"),
        ("forest.growing.LEFT", 3, "node columns"),
        ("core.batch.UNSEEN", 0, "category codes"),
        ("features.words.UNSPACED_RANGES", (), "unspaced scripts"),
    ],
)
def test_a_model_is_refused_when_a_convention_has_changed(target, value, named, monkeypatch):
    files = stored(), FORMAT_1.read_bytes()
    monkeypatch.setattr(f"pu_spark.{target}", value)
    for data in files:
        with pytest.raises(pu.InputError, match=named):
            model_format.loads(data)


def test_a_later_upgrade_follows_the_earlier_ones(monkeypatch):
    def reseeded(document):
        document["model"]["fields"]["roles"]["fields"]["seed"] = 99
        return document

    files = stored(), FORMAT_1.read_bytes()
    monkeypatch.setattr(model_upgrades, "UPGRADES", [*model_upgrades.UPGRADES, reseeded])
    assert [model_format.loads(data).roles.seed for data in files] == [99, 99]
