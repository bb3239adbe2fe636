"""Brings the JSON of an older model file up to today's format, before any object is built.

To add a format, write a function from the last format's document to the new one's, and append it to `UPGRADES`.
A step describes files that already exist, so it uses literals, imports nothing of the package, and never changes.
"""

import re
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

# Format 1 named each part by its class. The tag is that name in snake case, except for these.
_TAGS_OF_FORMAT_1 = {
    "AtMost": "confidence_threshold",
    "Blend": "blended_voter",
    "ClassifierMembers": "scikit_members",
    "Contradicted": "refitted_forests",
    "DividedByLabelFrequency": "elkan_noto",
    "Fusion": "fusion_round",
    "MostlyDropped": "random_drops",
    "Partitions": "partition_round",
    "PUModel": "pu_model",
    "TwoSteps": "two_step",
    "Views": "preprocessor",
    "Voters": "forest_voter",
}
_RENAMED_FIELDS_OF_FORMAT_1 = {"views": "preprocessor", "voters": "voter", "say": "weights"}
_NO_NUMBER_RATES = {
    "tag": "number_rates",
    "fields": {"features": [], "edges": [], "counts": [], "prior_positives": 1.0, "steps": 2},
}
# Format 1 left these in the code. By tag.
_CONSTANTS_OF_FORMAT_1: dict[str, Json] = {
    "binning": {"max_words": 5000},
    "boosted_bags": {"neutral_grade": 8, "grade_step": 0.02},
    "category_rates": {"prior_positives": 1.0, "steps": 8},
    "design": {"linear_range": 4.0},
    "encoder": {"copies": None, "derived": []},
    "fit": {"context": None},
    "forest_classifier": {"bag_rate": 0.5},
    "forest_voter": {"number_rates": _NO_NUMBER_RATES},
    "fusion_round": {"neighbour_count": 5},
    "preprocessor": {"number_rates": _NO_NUMBER_RATES},
    "random_drops": {"rounds": 11},
    "refitted_forests": {"bag_share": 0.6321205588285577},
    "tree_members": {"number_rates": _NO_NUMBER_RATES},
    "roles": {"entities": []},
}
_CONVENTIONS_OF_FORMAT_1 = {
    "fold hash": [602753, 250503, 234914],
    "bag hash": [0, 2, 5, 9, 10, 11, 13, 15, 16, 19, 20, 21, 22],
    "node columns": [0, 1, 2, 3],
    "category codes": [0, 1, 2],
    "unspaced scripts": "E00-FFF 1000-109F 1780-17FF 3005-3007 3040-30FF 3400-9FFF F900-FAFF 20000-3FFFF",
}


def _from_format_1(model: Json) -> Json:
    def upgraded(part: Json) -> Json:
        snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", part["class"]).lower()
        tag = _TAGS_OF_FORMAT_1.get(part["class"], snake_case)
        fields = {_RENAMED_FIELDS_OF_FORMAT_1.get(name, name): value for name, value in part["fields"].items()}
        fields |= _CONSTANTS_OF_FORMAT_1.get(tag, {})
        if tag == "forest":
            fields["grades"] = 32 if fields.pop("graded") else 0
        return _members_of_format_1(fields) if tag == "tree_members" else {"tag": tag, "fields": fields}

    return {"conventions": _CONVENTIONS_OF_FORMAT_1, "model": _map_parts(model, upgraded)}


def _members_of_format_1(fields: Json) -> Json:
    """Format 1 had single trees and one kind of boosted trees."""
    bins = {name: fields[name] for name in ("binning", "category_rates", "number_rates")}
    kinds = [
        {"tag": "member_kind", "fields": {"name": name, "by_fold": by_fold, "weight": weight}}
        for name, by_fold, weight in (
            ("trees", fields["forests"], 1.0),
            ("small_boosted", fields["boosted"], fields["boosted_weight"]),
        )
    ]
    return {"tag": "members", "fields": {"bins": {"tag": "fold_bins", "fields": bins}, "kinds": kinds}}


UPGRADES = [_from_format_1]


def upgrade(document: Json, version: int) -> Json:
    """The document of a file in format `version`, as today's format would have it."""
    for step in UPGRADES[version - 1 :]:
        document = step(document)
    return document


def _map_parts(node: Any, change: Callable[[Json], Json]) -> Any:
    """A copy of `node` with `change` applied to each stored part, innermost first."""
    match node:
        case list():
            return [_map_parts(item, change) for item in node]
        case {"tuple": items}:
            return {"tuple": _map_parts(items, change)}
        case {"mapping": dict(items)}:
            return {"mapping": {key: _map_parts(item, change) for key, item in items.items()}}
        case {"fields": dict(fields)}:
            return change(node | {"fields": {key: _map_parts(item, change) for key, item in fields.items()}})
    return node
