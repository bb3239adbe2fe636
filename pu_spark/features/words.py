"""Text to words, in any script.

A word is a run of letters, digits and marks, case-folded. Scripts that use no spaces give each character
and each pair of neighbors instead. Words are matched by a 64-bit hash of their UTF-8 bytes.
"""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from pu_spark.core.jit import inlined, kernel
from pu_spark.features.columns import TAG_SEPARATOR

_GAP, _LETTER, _UNSPACED = range(3)
UNSPACED_RANGES = (
    (0x0E00, 0x0FFF),  # Thai, Lao, Tibetan
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x3007),  # Han iteration marks and zero
    (0x3040, 0x30FF),  # Hiragana, Katakana
    (0x3400, 0x9FFF),  # Han
    (0xF900, 0xFAFF),
    (0x20000, 0x3FFFF),
)
_CODE_POINTS = 0x110000
_CHUNK_CHARACTERS = 1_000_000  # texts are split a chunk at a time, as that needs many times their size


@cache
def _character_classes(tags: bool) -> np.ndarray:
    if tags:
        return (np.arange(_CODE_POINTS) != ord(TAG_SEPARATOR)).astype(np.uint8)
    classes = np.zeros(_CODE_POINTS, np.uint8)
    classes[:0x40000] = np.strings.isalnum(np.arange(0x40000, dtype=np.uint32).view("U1"))
    for point in np.flatnonzero(classes[:0x20000] == _GAP).tolist():
        classes[point] = unicodedata.category(chr(point))[0] == "M"
    classes[0xFE00:0xFE10] = _GAP  # variation selectors, which follow emoji
    for first, last in UNSPACED_RANGES:
        classes[first : last + 1] *= _UNSPACED
    return classes


def _utf8(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    _, offsets, data = pa.array(texts, pa.large_string()).buffers()
    return np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int64, len(texts) + 1)


def _folded_chunks(texts: Iterable[str | None], tags: bool) -> Iterator[list[str]]:
    """The texts as they are compared, in lists of about `_CHUNK_CHARACTERS`. The last may be empty."""
    fold = str if tags else str.casefold
    chunk, characters = [], 0
    for text in texts:
        chunk.append(unicodedata.normalize("NFC", fold(text)) if text else "")
        characters += len(chunk[-1])
        if characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    yield chunk


@dataclass(frozen=True)
class Words:
    """The words of some texts. A word is listed once for each chunk of the texts that holds it."""

    spellings: pa.ChunkedArray
    hashes: np.ndarray
    occurrences: np.ndarray  # the texts' words in order, as positions in that list
    row_starts: np.ndarray  # each row's first occurrence

    @classmethod
    def of(cls, texts: Iterable[str | None], tags: bool = False) -> Self:
        spellings, hashes, occurrences, row_words = [], [], [], []
        listed = 0
        for chunk in _folded_chunks(texts, tags):
            data, offsets = _utf8(chunk)
            spans, row_starts = _split(data, offsets, _character_classes(tags))
            numbers, distinct = pd.factorize(_hash_spans(data, spans))
            one_of_each = np.empty(len(distinct), np.intp)
            one_of_each[numbers] = np.arange(len(numbers))
            buffers = map(pa.py_buffer, _copy_spans(data, spans[one_of_each]))
            spellings.append(pa.LargeStringArray.from_buffers(len(distinct), *buffers))
            hashes.append(distinct)
            occurrences.append((listed + numbers).astype(np.int32))
            row_words.append(np.diff(row_starts))
            listed += len(distinct)
        row_starts = np.cumsum(np.concatenate([[0], *row_words]))
        return cls(pa.chunked_array(spellings), np.concatenate(hashes), np.concatenate(occurrences), row_starts)

    def spell(self, positions: np.ndarray) -> list[str]:
        return self.spellings.take(positions).to_pylist()

    def presence(self, word_numbers: np.ndarray, vocabulary_size: int) -> csr_array:
        """[row, word], given each listed word's number in a vocabulary, or -1."""
        indices, starts = _distinct_in_rows(self.occurrences, self.row_starts, word_numbers, vocabulary_size)
        return csr_array((np.ones(len(indices), np.uint8), indices, starts), (len(starts) - 1, vocabulary_size))


def word_hashes(words: list[str]) -> np.ndarray:
    data, offsets = _utf8(words)
    return _hash_spans(data, np.column_stack([offsets[:-1], offsets[1:]]))


@inlined
def _decode(data: np.ndarray, at: int) -> tuple[int, int]:
    """The code point at a byte, and the byte after it."""
    point = int(np.int64(data[at]))
    if point < 0x80:
        return point, at + 1
    length = 2 + (point >= 0xE0) + (point >= 0xF0)
    point &= 0x7F >> length
    for following in range(at + 1, at + length):
        point = point << 6 | data[following] & 0x3F
    return point, at + length


@kernel
def _split(data: np.ndarray, offsets: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spans, row_starts = np.empty((len(data), 2), np.int64), np.zeros(len(offsets), np.int64)
    found = 0
    for row in range(len(offsets) - 1):
        at, before, began = offsets[row], _GAP, 0
        while at < offsets[row + 1]:
            point, after = _decode(data, at)
            kind = classes[point]
            if kind == _LETTER and before == _LETTER:
                spans[found - 1, 1] = after
            elif kind != _GAP:
                if kind == _UNSPACED and before == _UNSPACED:
                    spans[found, 0], spans[found, 1] = began, after
                    found += 1
                spans[found, 0], spans[found, 1] = at, after
                found += 1
            at, before, began = after, kind, at
        row_starts[row + 1] = found
    return spans[:found], row_starts


@kernel
def _hash_spans(data: np.ndarray, spans: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(spans), np.uint64)
    for span in range(len(spans)):
        bits = np.uint64(0x243F6A8885A308D3)
        for at in range(spans[span, 0], spans[span, 1]):
            bits = (bits ^ np.uint64(data[np.uint64(at)])) * np.uint64(0x9E3779B97F4A7C15)
            bits ^= bits >> np.uint64(32)
        hashes[span] = bits
    return hashes


@kernel
def _copy_spans(data: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the bytes of an Arrow array of these spans."""
    offsets = np.zeros(len(spans) + 1, np.int64)
    for span in range(len(spans)):
        offsets[span + 1] = offsets[span] + spans[span, 1] - spans[span, 0]
    copied = np.empty(offsets[-1], np.uint8)
    for span in range(len(spans)):
        for at in range(offsets[span + 1] - offsets[span]):
            copied[offsets[span] + at] = data[spans[span, 0] + at]
    return offsets, copied


@kernel
def _distinct_in_rows(
    occurrences: np.ndarray, row_starts: np.ndarray, word_numbers: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    indices, starts = np.empty(len(occurrences), np.int32), np.zeros(len(row_starts), np.int32)
    last_row = np.full(size, -1, np.int32)
    kept = 0
    for row in range(len(row_starts) - 1):
        for listed in occurrences[row_starts[row] : row_starts[row + 1]]:
            number = word_numbers[listed]
            if number >= 0 and last_row[number] != row:
                last_row[number], indices[kept] = row, number
                kept += 1
        starts[row + 1] = kept
    return indices[:kept], starts
