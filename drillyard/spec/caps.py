"""Whether a run's calls to models have reached one of its caps. The injector and the judge both ask."""

from drillyard.spec.drill import Drill, Load
from drillyard.spec.spending import Spent

DEFAULT_DOLLARS, DEFAULT_CALLS = 1.0, 500
"""Of an exploration that sets no cap. The second also holds where the price is unknown."""
_MOST_UNMEASURED = 100
"""Calls that are under way, or whose streams were left before their usage came."""


def has_caps(drill: Drill) -> bool:
    load = drill.load
    return isinstance(load, Load) and any((drill.exploring, load.max_spend, load.max_tokens, load.max_model_calls))


def cap_reached(drill: Drill, own: Spent) -> str:
    """Which one, and what to do about it, or an empty text. `own` is what this run has spent."""
    if not isinstance(load := drill.load, Load):
        return ""
    spent = drill.exploring.spent + own if drill.exploring and drill.exploring.spent else own
    by_default = drill.exploring is not None and not (load.max_spend or load.max_tokens or load.max_model_calls)
    dollars, calls = (DEFAULT_DOLLARS, DEFAULT_CALLS) if by_default else (load.max_spend, load.max_model_calls)
    how = "--set load.{}" if drill.exploring else "`load.{}`"
    if dollars and spent.dollars >= dollars:
        return (
            f"the calls to models reached the cap of ${dollars:g}; "
            f"raise {'--max-spend' if drill.exploring else how.format('max_spend')}"
        )
    if load.max_tokens and spent.tokens >= load.max_tokens:
        return f"the calls to models reached the cap of {load.max_tokens:,} tokens; raise {how.format('max_tokens')}"
    if calls and spent.calls >= calls:
        return f"the calls to models reached the cap of {calls:,}; raise {how.format('max_model_calls')}"
    if spent.uncounted and (load.max_spend or load.max_tokens):
        return (
            f"the cap on spending cannot be kept, because the replies of model {spent.uncounted[0]} give no usage "
            f"(an OpenAI stream needs stream_options.include_usage); cap the calls with {how.format('max_model_calls')}"
        )
    if (load.max_spend or load.max_tokens) and spent.calls - spent.measured > max(_MOST_UNMEASURED, spent.measured):
        return (
            "the cap on spending cannot be kept, because most calls to models ended before they gave their usage; "
            f"cap the calls with {how.format('max_model_calls')}"
        )
    if spent.unpriced and load.max_spend:
        return (
            f"the cap on spending cannot be kept, because the price of model {spent.unpriced[0]} is unknown; "
            f"add it to the target's `prices`, or cap the tokens with {how.format('max_tokens')}"
        )
    return ""
