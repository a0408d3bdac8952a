"""Recognises a JSON reply that is only one page of its rows."""

import re
from collections.abc import Sequence
from typing import Any, cast

_FLAG = re.compile(r"(has|is)?(more|next|nextpage|morepages|moreresults|truncated)")
_POINTER = re.compile(
    r"(odata)?next(page)?(url|uri|link|token|cursor|offset|marker)?|continuationtoken|lastevaluatedkey"
)
_TOTAL = re.compile(r"total(count|items|results|records|rows|elements)")
_HOLDERS = {"meta", "links", "paging", "pagination", "pageinfo", "page", "responsemetadata"}


def refuse_one_page(envelope: object, rows: int, keys: Sequence[str | int] = (), about_paging: bool = False) -> None:
    """Raises ValueError if an object around the rows says that there are more. `keys` lead from it to the rows."""
    if len(keys) > 1 and isinstance(envelope, dict | list):
        refuse_one_page(cast(Any, envelope)[keys[0]], rows, keys[1:])
    for key, value in envelope.items() if isinstance(envelope, dict) else ():
        name = re.sub(r"[^a-z]", "", key.lower())
        is_total = _TOTAL.fullmatch(name) or (about_paging and name == "total")
        if name in _HOLDERS:
            refuse_one_page(value, rows, about_paging=True)
        elif (
            (value is True and _FLAG.fullmatch(name))
            or (value and _POINTER.fullmatch(name))
            or (is_total and type(value) is int and value > rows)
        ):
            raise ValueError(
                f"its `{key}` shows that it is one page of several. "
                "Say how to reach the next one in an `http` source's `pages`, or fetch them all with a `command`"
            )
