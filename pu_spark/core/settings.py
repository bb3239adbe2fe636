"""Validated, frozen settings whose errors name the key, what is allowed and what was received."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from pu_spark.core.errors import InputError, did_you_mean


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError("\n".join(dict.fromkeys(map(_explain, error.errors())))) from None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else []:
            if key not in cls.model_fields:
                raise InputError(f"Unknown key '{key}'. {did_you_mean(str(key), cls.model_fields)}")
        return values


def _explain(error: Any) -> str:
    key = ".".join(str(part) for part in error["loc"] if str(part).isidentifier())
    if error["type"] == "missing":
        return f"The key '{key}' is required."
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}" if key else str(error["ctx"]["error"])
    # A whole mapping is not echoed, because it may hold a secret.
    received = "a mapping" if isinstance(error["input"], dict) else repr(error["input"])[:80]
    return f"{key}: {error['msg'].removeprefix('Input ')}, but is {received}."
