"""The base of everything that is read from a file or stored."""

import hashlib
import re
from contextvars import ContextVar
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, BaseModel, ConfigDict, Discriminator, Field, StringConstraints

Location = tuple[str | int, ...]
"""The keys and positions that lead to a value in a file."""

_NAME = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$"


def _check_name(name: str) -> str:
    if not re.fullmatch(_NAME, name):
        raise ValueError(
            f"{name!r} is not a valid name: use up to 63 letters (A-Z, a-z), digits, '-' and '_', "
            "starting with a letter or a digit, as in slow-bank"
        )
    return name


# Names appear in metrics (`probe.NAME.max`), paths and URLs.
Name = Annotated[str, AfterValidator(_check_name), Field(json_schema_extra={"pattern": _NAME})]
Title = Annotated[str, StringConstraints(min_length=1, max_length=200)]
Argv = Annotated[list[str], Field(min_length=1)]


class Model(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        validate_by_name=True,
        serialize_by_alias=True,
        hide_input_in_errors=True,
        defer_build=True,
    )


WITHOUT_ADDITIONS = ContextVar("without_additions", default=False)
"""Set while writing JSON for a 0.1.0 reader."""


def added(default: Any, **constraints: Any) -> Any:
    """A field that 0.1.0 lacks. 0.1.0 refuses unknown keys, so the field is left out of JSON while it is unset."""
    return Field(default=default, exclude_if=lambda value: value == default or WITHOUT_ADDITIONS.get(), **constraints)


def _word_or_other(value: Any) -> str:
    return "word" if isinstance(value, str) else "other"


WORD_OR_OTHER = Discriminator(_word_or_other)
"""Tells the members of a union apart, so that a mistake is reported once, for the form that was meant."""


class Misplaced(ValueError):
    """Raised by a model's validator to report an error at one field inside the model."""

    def __init__(self, at: Location, message: str) -> None:
        super().__init__(message)
        self.at = at


def exactly_one(model: Model, *fields: str) -> None:
    given = [field for field in fields if getattr(model, field) is not None]
    if len(given) != 1:
        raise ValueError(
            f"needs exactly one of {', '.join(fields)}" + (f", but has {' and '.join(given)}" * bool(given))
        )


def dotted(at: Location) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in at).removeprefix(".")


def digest_of(value: Any) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()
