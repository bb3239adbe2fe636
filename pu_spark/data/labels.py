"""Label values to class numbers. Engines hand over each distinct value as text, or None for null."""

import re
from collections.abc import Collection

from pu_spark.core.batch import NO_LABEL
from pu_spark.core.errors import InputError, listing
from pu_spark.forest.trees import MAX_CLASSES

PU_CLASSES = ["unlabeled", "positive"]
MAX_LABEL_VALUES = 10_000
_POSITIVE = {"1", "true", "yes"}
_UNLABELED = {"0", "-1", "false", "no", ""}
_CLEARED = re.compile(
    r"(no|non|not) ?fraud.*|negative|cleared|clean|ok|legit|legitimate|genuine|benign|dismissed|false (positive|alarm)"
)
_OUTCOME_PAIRS = [{"y", "n"}, {"y", ""}, {"t", "f"}, {"tp", "fp"}, {"fraud", "normal"}, {"good", "bad"}]
_OUTCOME_NAME = re.compile(r"(?i)(is_?)?(label|class|target|outcome|verdict|fraud|positive|confirmed|y)(_?flag)?")


def _plain_number(text: str) -> str:
    """One spelling for 1, 1.0 and 1.00, which engines and column types write differently."""
    if text.lstrip("-").isdigit():
        return text
    try:
        return repr(float(text) + 0.0).removesuffix(".0")
    except ValueError:
        return text


def _loosely(text: str | None) -> str:
    return _plain_number((text or "").strip().casefold())


def looks_like_pu_labels(values: Collection[str | None]) -> bool:
    return all(_loosely(value) in _POSITIVE | _UNLABELED for value in values)


def looks_like_outcomes(name: str, values: Collection[str | None]) -> bool:
    """Whether a column's distinct values seem to tell positives from other rows, as 1/0 or fraud/cleared do."""
    words = {re.sub(r"(?<=[a-z])[_-]", " ", _loosely(value)) for value in values}
    if any(map(_CLEARED.fullmatch, words)) or any(pair <= words for pair in _OUTCOME_PAIRS):
        return True
    if _OUTCOME_NAME.fullmatch(name):
        return len(words) > 1 or words <= _UNLABELED | {"n", "f"}
    others = words - _POSITIVE - _UNLABELED
    return bool(words & _POSITIVE and words & _UNLABELED and len(others) <= 1)


def spellings_of(label: str | None, values: Collection[str | None]) -> list[str]:
    """Those of a label column's values that mean `positive_label` or `negative_label`."""
    if label is None:
        return []
    # A column of yes and no is often stored as booleans, so the words for each stand for one another.
    wanted = _loosely(label)
    words = next((words for words in ({"true", "yes"}, {"false", "no"}) if wanted in words), {wanted})
    return sorted(value for value in values if value is not None and _loosely(value) in words)


def pu_numbers(
    values: Collection[str | None], column: str | None, positive_label: str | None, negative_label: str | None = None
) -> dict[str | None, int]:
    """1 for the values that mean positive, and 0 for the rest."""
    negatives = spellings_of(negative_label, values)
    positives = spellings_of(positive_label, values)
    if positive_label is None:
        positives = [value for value in values if value is not None and _loosely(value) in _POSITIVE]
    if both := {*positives} & {*negatives}:
        raise InputError(f"`negative_label` is {listing(sorted(both))}, which means positive in column '{column}'.")
    unknown = sorted(str(value) for value in values if value not in negatives and not looks_like_pu_labels([value]))
    if unknown and positive_label is None:
        raise InputError(
            f"Column '{column}' holds {listing(unknown)}, but labels must be 1/0, 1/-1, 1/null, true/false or "
            "yes/no. Set `positive_label` to the value that means positive."
        )
    return {value: int(value in positives) for value in values}


def class_numbers(
    values: Collection[str | None], column: str | None, numeric: bool, classes: list[str] | None
) -> tuple[dict[str | None, int], list[str]]:
    """Each value's class number, and the classes: those given, or else those found."""
    names = {value: _plain_number(value) if numeric else value for value in values if value and value.strip()}
    found = sorted(set(names.values()))
    if classes is None and len(found) > MAX_CLASSES:
        raise InputError(f"Column '{column}' holds {len(found):,} classes, and the limit is {MAX_CLASSES}.")
    classes = found if classes is None else classes
    if unknown := [name for name in found if name not in classes]:
        raise InputError(f"Column '{column}' holds {listing(unknown)}, which the model was not fitted on. Fit again.")
    return {value: classes.index(names[value]) if value in names else NO_LABEL for value in values}, classes
