"""JSONPath, as in RFC 9535. A plain path, such as `$.items[0].unit-price`, may have keys that the RFC must quote."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, JsonValue

if TYPE_CHECKING:
    from jsonpath_rfc9535 import JSONPathQuery

_STEP = r"""\.([^.\[\]*\s]+)|\[(-?\d{1,9})\]|\['([^']*)'\]|\["([^"]*)"\]"""
_PLAIN_START = re.compile(rf"(?:\$(?:{_STEP})*)?")


@lru_cache(maxsize=1024)
def plain_start(path: str) -> tuple[tuple[str | int, ...], bool]:
    """The keys and positions before the first wildcard, slice or filter, and whether they are the whole path."""
    start = (_PLAIN_START.match(path) or [""])[0]
    found = re.findall(_STEP, start)
    steps = tuple(int(index) if index else key or single or double for key, index, single, double in found)
    return steps, bool(start) and start == path


@lru_cache(maxsize=1024)
def _query(path: str) -> "JSONPathQuery":
    import jsonpath_rfc9535  # Slow to load, and most paths are plain.

    try:
        return jsonpath_rfc9535.compile(path)
    except (jsonpath_rfc9535.JSONPathError, RecursionError) as error:
        raise ValueError(f"{path!r} is not a JSON path ({error}): write it as in $.id or $.items[*].sku") from None


def select(document: JsonValue, path: str) -> list[JsonValue]:
    """Raises LookupError if the path's plain start is missing, so that a misspelt key does not read as no match."""
    steps, is_plain = plain_start(path)
    value: Any = document
    # The RFC's escapes are not a plain path's.
    for step in steps if is_plain or "\\" not in path else ():
        if isinstance(step, str):
            present = isinstance(value, dict) and step in value
        else:
            present = isinstance(value, list) and -len(value) <= step < len(value)
        if not present:
            raise LookupError(f"the JSON has no value at {path}")
        value = value[step]
    return [value] if is_plain else _matches(document, path)


def _matches(document: Any, path: str) -> list[Any]:
    from jsonpath_rfc9535 import JSONPathError

    try:
        return _query(path).find(document).values()
    except JSONPathError as error:
        raise LookupError(f"{path} cannot be applied: {error}") from None


def pick(document: JsonValue, path: str) -> JsonValue:
    """The one value that matches, or the list of several. Raises LookupError if there is none."""
    if not (found := select(document, path)):
        raise LookupError(f"the JSON has no value at {path}")
    return found[0] if len(found) == 1 else found


def checked(path: str) -> str:
    if not plain_start(path)[1]:
        _query(path)
    return path


JsonPath = Annotated[str, AfterValidator(checked)]
