"""Lets scikit-learn 1.10 load the decision trees that an earlier version fitted.

That version added categorical splits, and with them fields that an older tree lacks. They are filled in here to say
that no column is categorical. A skops file is a zip archive of arrays and `schema.json`, which describes the objects.
"""

import io
import json
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

_TREE_MODULES = ("sklearn.tree._classes", "sklearn.ensemble._forest")
_NEW_ATTRIBUTES = (
    "categorical_features",
    "is_categorical_",
    "_categorical_counts",
    "_categorical_encoder",
    "_preprocessor",
)
_NONE = {"__class__": "str", "__module__": "builtins", "__loader__": "JsonNode", "content": "null", "is_json": True}
_ARRAY = {"__class__": "ndarray", "__module__": "numpy", "__loader__": "NdArrayNode", "type": "numpy"}
_OLD_TREE_ARGUMENTS = 3
_NO_CHILD = -1
_NOT_CATEGORICAL = -1
_LEAF, _NUMERIC_SPLIT = -1, 0


def with_current_trees(data: bytes) -> bytes:
    """The skops file, with its trees as the installed scikit-learn expects them."""
    from sklearn.tree._tree import NODE_DTYPE

    if "split_kind" not in NODE_DTYPE.names:
        return data
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    schema = json.loads(files["schema.json"])
    for part in list(_parts(schema)):
        if part["__loader__"] == "TreeNode":
            _upgrade_tree(part, files, NODE_DTYPE)
        elif part["__loader__"] == "ObjectNode" and part["__module__"] in _TREE_MODULES:
            _add_attributes(part["content"])
    files["schema.json"] = json.dumps(schema).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _parts(value: Any) -> Iterator[dict[str, Any]]:
    """Every object that the schema describes, at any depth."""
    if isinstance(value, dict):
        if "__loader__" in value:
            yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _parts(item)


def _add_attributes(attributes: dict[str, Any]) -> None:
    key_types = attributes["key_types"]["content"]
    for name in _NEW_ATTRIBUTES:
        if name not in attributes["content"]:
            attributes["content"][name] = _NONE
            key_types.append(key_types[0])


def _upgrade_tree(tree: dict[str, Any], files: dict[str, bytes], node_type: np.dtype) -> None:
    arguments = tree["__reduce__"]["args"]["content"]
    if len(arguments) != _OLD_TREE_ARGUMENTS:
        return
    features = int(arguments[0]["content"])
    arguments.append(_added_array(np.full(features, _NOT_CATEGORICAL, np.intp), files))

    state = tree["content"]["content"]
    old = np.load(io.BytesIO(files[state["nodes"]["file"]]), allow_pickle=False)
    nodes = np.zeros(len(old), node_type)
    for field in old.dtype.names:
        nodes[field] = old[field]
    nodes["split_kind"] = np.where(old["left_child"] == _NO_CHILD, _LEAF, _NUMERIC_SPLIT)
    state["nodes"] = _added_array(nodes, files)


def _added_array(values: np.ndarray, files: dict[str, bytes]) -> dict[str, Any]:
    """Adds the array to `files`, and gives its entry for the schema."""
    name = f"added-{len(files)}.npy"
    buffer = io.BytesIO()
    np.save(buffer, values, allow_pickle=False)
    files[name] = buffer.getvalue()
    return _ARRAY | {"file": name}
