"""Runs the code of docs/notebook.md."""

import re
from pathlib import Path

import pytest
from sklearn.metrics import roc_auc_score

PAGE = (Path(__file__).parent.parent / "docs/notebook.md").read_text()


@pytest.fixture(scope="module")
def names():
    names = {}
    for code in re.findall(r"(?s)```python\n(.*?)```", PAGE):
        exec(code, names)
    return names


def test_the_page_leads_from_a_frame_to_explained_suspects(names):
    truth, suspects = names["accounts"].truly_fraud, names["suspects"]
    assert truth[suspects.index].mean() > 0.6
    assert all(any(column in why for column in names["df"]) for why in suspects.why)
    assert len(names["new_scores"]) == 100
    is_unlabeled = ~names["y"]
    assert roc_auc_score(truth[is_unlabeled], names["held_out"][is_unlabeled]) > 0.8
    assert 0 < len(names["doubted"]) < 1000


@pytest.mark.spark
@pytest.mark.slow
def test_its_pipeline_gives_the_same_scores_on_spark(names, spark, tmp_path):
    code = re.search(r"(?s)```python spark\n(.*?)```", PAGE)[1].replace('"ranker"', repr(str(tmp_path / "ranker")))
    exec(code, own := names | {"spark": spark})
    ranked = own["ranked"].select("account_id", "score").toPandas().set_index("account_id").score
    assert ranked[names["scores"].account_id].tolist() == pytest.approx(names["scores"].score.tolist(), abs=1e-9)
