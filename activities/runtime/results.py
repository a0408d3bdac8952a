"""Shortens a result so that it fits in Temporal's history."""

from typing import Any

from drillyard.records.result import Result

_IDS_IN_HISTORY = 100
MOST_BYTES = 200_000
"""Temporal warns from 256 kB, and refuses a payload of 2 MB."""
_LONGEST_TEXT = 1000


def abridged(result: Result, most_bytes: int = MOST_BYTES) -> Result:
    """A result small enough for Temporal's history. The evidence database keeps the complete result."""
    short, keep = _with_fewer_ids(result, _IDS_IN_HISTORY), 100
    content = short.model_dump(mode="json")
    note = f"this result is shortened to fit in Temporal; `drillyard show {result.run_id}` has all of it"
    while len(short.model_dump_json().encode()) > most_bytes and keep:
        short = Result.model_validate(_shortened(content, keep))
        short, keep = short.model_copy(update={"warnings": [*short.warnings, note]}), keep // 3
    return short


def _with_fewer_ids(result: Result, ids: int) -> Result:
    lists = {name: value[:ids] for name, value in result.effects if isinstance(value, list)}
    return result.model_copy(
        update={
            "effects": result.effects.model_copy(update=lists),
            "findings": [each.model_copy(update={"jobs": each.jobs[:ids]}) for each in result.findings],
            "runs": [_with_fewer_ids(each, ids // 10) for each in result.runs],
        }
    )


def _shortened(value: Any, keep: int, name: str = "") -> Any:
    """Keeps the start of each list, text and open-ended mapping."""
    if isinstance(value, dict):
        items = list(value.items())[: keep if name in ("metrics", "setup", "labels") else None]
        return {key: item if key.startswith("interval") else _shortened(item, keep, key) for key, item in items}
    if isinstance(value, list):
        return [_shortened(item, keep) for item in value[:keep]]
    return value[:_LONGEST_TEXT] if isinstance(value, str) else value
