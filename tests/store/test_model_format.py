import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import pu_spark as pu
from pu_spark.store import model_format
from tests.tables import blobs


class HomeMade(LogisticRegression):
    pass


@functools.cache
def stored():
    return model_format.dumps(pu.fit(blobs(300)[0], pu.PUBagging(trees=5), id="id", label="s")._fit)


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
