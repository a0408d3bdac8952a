"""Finds the runs in a result that have evidence. A suite, repeat or exploration has none of its own."""

from drillyard.records.result import Result


def drills(result: Result) -> list[Result]:
    """The single drills in a result, including those in nested groups."""
    return [result] if result.kind == "drill" else [drill for member in result.runs for drill in drills(member)]
