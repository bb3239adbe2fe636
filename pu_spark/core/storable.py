"""Marks the classes that a stored model may contain."""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)

STORABLE: dict[str, type] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
def storable(cls: Class) -> Class:
    """Make a frozen dataclass that is stored by its class name and field names.

    Those names are part of the model format: changing one needs a new format version.
    """
    if STORABLE.get(cls.__name__, cls).__module__ != cls.__module__:
        raise TypeError(f"Two storable classes are named {cls.__name__}.")
    STORABLE[cls.__name__] = dataclass(frozen=True, eq=False)(cls)
    return cls
