"""The part of JSONPath that names one value: `$`, `.key`, `[0]`, `[-1]` and `['any key']`."""

import re
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, JsonValue

_STEP = r"""\.([^.\[\]*\s]+)|\[(-?\d{1,9})\]|\['([^']*)'\]|\["([^"]*)"\]"""


@lru_cache(maxsize=1024)
def steps(path: str) -> tuple[str | int, ...]:
    if not re.fullmatch(rf"\$(?:{_STEP})*", path):
        raise ValueError(f"{path!r} is not a JSON path to one value: write it as in $.id or $.items[0].sku")
    return tuple(
        int(index) if index else key or single or double for key, index, single, double in re.findall(_STEP, path)
    )


def pick(document: JsonValue, path: str) -> JsonValue:
    value = document
    for step in steps(path):
        if isinstance(step, str) and isinstance(value, dict) and step in value:  # noqa: SIM114 (narrows the types)
            value = value[step]
        elif isinstance(step, int) and isinstance(value, list) and -len(value) <= step < len(value):
            value = value[step]
        else:
            raise LookupError(f"the JSON has no value at {path}")
    return value


def _checked(path: str) -> str:
    steps(path)
    return path


JsonPath = Annotated[str, AfterValidator(_checked)]
