"""Which runs of a result have evidence: a group has none of its own."""

from drillyard.records.result import Result


def drills(result: Result) -> list[Result]:
    """The single drills in a result, however deep a group holds them."""
    return [result] if result.kind == "drill" else [drill for member in result.runs for drill in drills(member)]
