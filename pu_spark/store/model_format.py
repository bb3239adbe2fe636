"""A model as bytes, with no pickle.

The bytes are MAGIC, the format version (2 bytes, big-endian), the SHA-256 of the rest, and a zip archive.
The archive holds `model.json` and the files that it names: NumPy arrays, and scikit-learn classifiers in
skops format. `model.json` holds `conventions` and `model`, a tree of parts that each have a tag and fields.
Loading builds only the classes marked `storable` and scikit-learn's own.
"""

import dataclasses
import hashlib
import io
import json
import zipfile
from typing import Any

import numpy as np

from pu_spark.core import batch, draws
from pu_spark.core.errors import InputError, listing
from pu_spark.core.storable import STORABLE
from pu_spark.features import words
from pu_spark.forest import growing
from pu_spark.forest.bags import Membership
from pu_spark.store.model_upgrades import UPGRADES, upgrade
from pu_spark.store.scikit_upgrades import with_current_trees

MAGIC = b"PUSPARK\n"
FORMAT_VERSION = 1 + len(UPGRADES)
_HEADER = len(MAGIC) + 2 + 32


def conventions() -> dict[str, Any]:
    """What the format itself defines: the code that gives stored arrays their meaning, and that no field can hold.

    A file records these, and is refused when they differ. A hash function is recorded by its answers on fixed keys.
    The hash of an id and the rest of the splitting of words are fixed too; the samples in `tests/formats` pin them.
    """
    keys = np.arange(24, dtype=np.uint64)
    in_bag = Membership.of(keys, 0.5).in_bag(np.uint32(2_654_435_761))
    return {
        "fold hash": draws.folds(keys[:3], 1_000_000).tolist(),
        "bag hash": np.flatnonzero(in_bag).tolist(),
        "node columns": [growing.FEATURE, growing.BIN, growing.LEFT, growing.RIGHT],
        "category codes": [batch.MISSING, batch.UNSEEN, batch.FIRST_LEVEL],
        "unspaced scripts": " ".join(f"{first:X}-{last:X}" for first, last in words.UNSPACED_RANGES),
    }


def dumps(model: Any) -> bytes:
    """The bytes of a model, in today's format."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        document = {"conventions": conventions(), "model": _write(model, archive)}
        archive.writestr("model.json", json.dumps(document))
    body = buffer.getvalue()
    return MAGIC + FORMAT_VERSION.to_bytes(2) + hashlib.sha256(body).digest() + body


def loads(data: bytes) -> Any:
    """The model in these bytes, which may be in any format up to today's."""
    if not data.startswith(MAGIC) or len(data) < _HEADER:
        raise InputError("This is not a pu_spark model, or its start is damaged.")
    version = int.from_bytes(data[len(MAGIC) : len(MAGIC) + 2])
    if not 1 <= version <= FORMAT_VERSION:
        raise InputError(
            f"The model has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade pu_spark."
        )
    if hashlib.sha256(data[_HEADER:]).digest() != data[_HEADER - 32 : _HEADER]:
        raise InputError("The model is truncated or altered: its checksum does not match. Use another, or fit again.")
    try:
        with zipfile.ZipFile(io.BytesIO(data[_HEADER:])) as archive:
            document = upgrade(json.loads(archive.read("model.json")), version)
            _check_conventions(document["conventions"])
            return _read(document["model"], archive)
    except (KeyError, IndexError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"The model cannot be read: {error}") from None


def _check_conventions(stored: dict[str, Any]) -> None:
    if changed := [name for name, value in conventions().items() if stored[name] != value]:
        raise ValueError(f"this release differs from the one that wrote it in {listing(changed)}. Fit it again.")


def _write(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list):
        return [_write(item, archive) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [_write(item, archive) for item in value]}
    if isinstance(value, dict):
        return {"mapping": {key: _write(item, archive) for key, item in value.items()}}
    if tag := next((tag for tag, cls in STORABLE.items() if cls is type(value)), None):
        fields = {field.name: _write(getattr(value, field.name), archive) for field in dataclasses.fields(value)}
        return {"tag": tag, "fields": fields}
    name = str(len(archive.filelist))
    if isinstance(value, np.ndarray):
        with archive.open(name, "w", force_zip64=True) as file:
            np.save(file, value, allow_pickle=False)
        return {"array": name}
    import skops.io

    data = skops.io.dumps(value)
    _trusted_types(data)
    archive.writestr(name, data)
    return {"skops": name}


def _read(node: Any, archive: zipfile.ZipFile) -> Any:
    match node:
        case list():
            return [_read(item, archive) for item in node]
        case {"tuple": items}:
            return tuple(_read(items, archive))
        case {"mapping": items}:
            return {key: _read(item, archive) for key, item in items.items()}
        case {"tag": tag, "fields": fields}:
            return STORABLE[tag](**{key: _read(item, archive) for key, item in fields.items()})
        case {"array": name}:
            return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
        case {"skops": name}:
            return _read_learner(archive.read(name))
    return node


def _read_learner(data: bytes) -> Any:
    import skops.io

    data = with_current_trees(data)
    trusted = _trusted_types(data)
    try:
        return skops.io.loads(data, trusted=trusted)
    except (AttributeError, ImportError, TypeError, ValueError) as error:
        raise ValueError(
            f"this version of scikit-learn cannot build its learner ({error}). "
            "Install the version that fitted it, or fit again."
        ) from None


def _trusted_types(data: bytes) -> list[str]:
    """The types that skops does not trust by itself, all of which must be scikit-learn's."""
    import skops.io

    types = skops.io.get_untrusted_types(data=data)
    harmless = ("numpy.dtype", "functools.partial")
    if foreign := [name for name in types if not name.startswith("sklearn.") and name not in harmless]:
        raise InputError(
            f"A model that holds {listing(foreign)} cannot be stored or loaded without running code from "
            "outside scikit-learn. Use one of scikit-learn's own classifiers."
        )
    return types
