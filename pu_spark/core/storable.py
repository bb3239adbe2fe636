"""Marks the classes that a stored model may contain."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)

STORABLE: dict[str, type] = {}  # by tag


@dataclass_transform(frozen_default=True, eq_default=False)
def storable(tag: str) -> Callable[[Class], Class]:
    """Make a frozen dataclass that a model file holds as this tag and its fields.

    The class may be renamed or moved. Changing its tag or its fields needs a step in `store.model_upgrades`.
    A constant that its scoring reads belongs in a field, so that editing the constant changes only new fits.
    """

    def register(cls: Class) -> Class:
        # The same class comes twice when its module is reloaded.
        first = STORABLE.get(tag, cls)
        if (first.__module__, first.__name__) != (cls.__module__, cls.__name__):
            raise TypeError(f"{first.__name__} and {cls.__name__} both have the tag '{tag}'.")
        STORABLE[tag] = dataclass(frozen=True, eq=False)(cls)
        return cls

    return register
