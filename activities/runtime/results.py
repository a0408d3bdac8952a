"""Shortens a result so that it fits in Temporal's history."""

from drillyard.records.result import Result

_IDS_IN_HISTORY = 100


def abridged(result: Result, ids: int = _IDS_IN_HISTORY) -> Result:
    """A result small enough for Temporal's history. The evidence database keeps the complete result."""
    lists = {name: value[:ids] for name, value in result.effects if isinstance(value, list)}
    return result.model_copy(
        update={
            "effects": result.effects.model_copy(update=lists),
            "findings": [each.model_copy(update={"jobs": each.jobs[:ids]}) for each in result.findings],
            "runs": [abridged(each, ids // 10) for each in result.runs],
        }
    )
