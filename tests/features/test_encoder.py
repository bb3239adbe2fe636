import datetime
import re
import tracemalloc
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pu_spark as pu
from pu_spark.features.columns import Column
from pu_spark.features.encoder import Encoder
from pu_spark.features.words import Words
from tests.tables import blobs, raw_table, source


def numbers_of(**columns):
    table = source(pd.DataFrame(columns).assign(id=lambda frame: frame.index, s=0))
    batch = table.labeled.table.collect(table.selection, np.full((2, 1), 2**63 - 1)).batch(table.encoder)
    return {
        part: values.tolist()
        for (_, part), values in zip(batch.features.layout.numbers, batch.features.numbers, strict=True)
    }


def words_of(text):
    words = Words.of([text])
    return words.spell(words.occurrences)


def test_a_timestamp_gives_its_instant_weekday_and_hour_in_utc():
    moment = datetime.datetime(2027, 1, 2, 23, 30, tzinfo=datetime.UTC)
    found = numbers_of(at=[pd.Timestamp(moment).tz_convert("Asia/Shanghai")])
    assert found == {"time": [moment.timestamp()], "weekday": [moment.weekday()], "hour": [23]}


def test_the_last_possible_date_is_a_date():
    assert numbers_of(day=[datetime.date.max])["weekday"] == [datetime.date.max.weekday()]


def test_arrays_of_varying_length_are_summarized():
    found = numbers_of(amounts=[[4, 1, 1], [], None, [7]])
    expected = {"length": [3, 0, np.nan, 1], "min": [1, np.nan, np.nan, 7], "mean": [2, np.nan, np.nan, 7]}
    np.testing.assert_equal({part: found[part] for part in expected}, expected)
    np.testing.assert_equal(found["1"], [1, np.nan, np.nan, np.nan])


@given(st.text("abZéÉ09 ,.-_'\n\0😀яЯ"))
def test_words_are_folded_runs_of_letters_and_digits(text):
    assert words_of(text) == re.findall(r"[^\W_]+", text.lower())


@given(st.lists(st.none() | st.text("abé ", max_size=12), min_size=1, max_size=12), st.integers(1, 20))
def test_each_row_gets_its_own_words_however_the_texts_are_chunked(texts, characters):
    with mock.patch("pu_spark.features.words._CHUNK_CHARACTERS", characters):
        notes = pd.Series([*texts, "a"], dtype=object)
        encoder = Encoder.fit([Column("note", "text")], [notes], np.ones(len(texts) + 1), print)
        (presence,) = encoder.encode([pd.Series(texts, dtype=object)]).words
    vocabulary = np.array(encoder.layout.words[0].values)
    found = [sorted(vocabulary[row]) for row in presence.toarray() > 0]
    assert found == [sorted(set((text or "").split())) for text in texts]


def test_long_texts_are_split_in_a_few_times_their_size():
    texts = [" ".join(f"word{row * at % 999}" for at in range(5_000)) for row in range(50)] * 10
    Words.of(texts[:1])
    tracemalloc.start()
    Words.of(texts)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3 * sum(map(len, texts))


def test_scripts_without_spaces_give_characters_and_pairs():
    assert words_of("很好吃, OK了") == ["很", "很好", "好", "好吃", "吃", "ok", "了"]


def test_spellings_of_one_word_agree():
    assert words_of("STRASSE Straße cafe\u0301 CAFÉ हिन्दी") == ["strasse", "strasse", "café", "café", "हिन्दी"]


def test_columns_bind_by_name_in_any_order_and_case():
    frame = raw_table()
    model = pu.fit(frame, pu.PUBagging(trees=20), id="ID", label="S", text="note")
    moved = frame[frame.columns[::-1]].rename(columns=str.upper).assign(new=1)
    np.testing.assert_array_equal(model.score(moved).score, model.score(frame).score)


def test_new_categories_and_new_nulls_are_scored():
    frame = raw_table()
    model = pu.fit(frame, pu.PUBagging(trees=20), id="id", label="s", text="note")
    later = frame.assign(id=-frame.id, colour="mauve", shop="new", huge=np.nan, vector=None, note=None, day=None)
    scores = model.score(later).score
    assert scores.notna().all()
    assert scores[frame.s == 1].mean() > 2 * scores[frame.s == 0].mean()


def test_a_column_that_changed_type_is_named():
    frame, _ = blobs(500)
    model = pu.fit(frame, pu.PUBagging(trees=5), id="id", label="s")
    with pytest.raises(pu.InputError, match="'b' is of type string"):
        model.score(frame.astype({"b": str}))


def test_a_column_of_unique_strings_is_left_out_with_a_warning():
    frame, _ = blobs(500)
    table = source(frame.assign(email=[f"{n}@example.com" for n in frame.id]))
    assert [column.name for column in table.encoder.columns] == list("abcd")
    assert "'email'" in table.journal.warnings[0]


def test_arrow_lists_are_read_past_the_first_batch_and_empty_lists_have_no_type():
    frame, _ = blobs(17_000)
    tags = [["x"] if known else [] for known in frame.s]
    frame["tags"] = pd.Series(tags, dtype=pd.ArrowDtype(pa.large_list(pa.string())))
    model = pu.fit(frame, pu.PUBagging(trees=5), id="id", label="s", trusted_columns="tags")
    plain = frame.assign(tags=tags)[frame.s == 0].tail(3)
    assert model.score(plain).score.equals(model.score(frame).score[plain.index])
