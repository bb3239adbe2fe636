import numpy as np
import pytest

import pu_spark as pu
from tests.tables import blobs, noisy_classes

FRAME, TRUTH = blobs(20_000, labelled=1, shift=1)


@pytest.mark.parametrize(
    ("options", "favoured"), [({}, ""), ({"mechanism": "sar", "by": "C"}, "c"), ({"mechanism": "gap"}, "ab")]
)
@pytest.mark.parametrize("labelled", [0.3, 0.7])
def test_hiding_keeps_its_share_and_favours_what_it_says(options, favoured, labelled):
    hidden = pu.hide_positives(FRAME, labelled, id="id", label="s", **options)
    assert hidden.drop(columns="s").equals(FRAME.drop(columns="s"))
    assert not hidden.s[~TRUTH].any()
    assert hidden.s[TRUTH].mean() == pytest.approx(labelled, abs=0.025)
    correlations = hidden[TRUTH][list("abcd")].corrwith(hidden.s[TRUTH])
    assert "".join(correlations.index[correlations > 0.1]) == favoured


def test_flipping_moves_its_share_evenly_to_the_other_classes():
    frame = noisy_classes(20_000, noise=0)[0].astype({"s": str})
    flipped = pu.flip_labels(frame, 0.2, id="id", label="s")
    assert np.bincount((flipped.s.astype(int) - frame.s.astype(int)) % 3) / 20_000 == pytest.approx(
        [0.8, 0.1, 0.1], abs=0.01
    )


def test_flipping_can_go_one_way():
    flipped = pu.flip_labels(FRAME, 0.25, only=1, id="id", label="s")
    assert not flipped.s[~TRUTH].any()
    assert flipped.s[TRUTH].mean() == pytest.approx(0.75, abs=0.02)


def test_sar_needs_a_column():
    with pytest.raises(pu.InputError, match="`sar` needs it"):
        pu.hide_positives(FRAME, mechanism="sar", id="id", label="s")
