"""A result as JUnit XML, which a CI server shows as green only if `run` exits 0."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from drillyard.evidence import members
from drillyard.records.result import Result
from drillyard.report import tables, text, words
from drillyard.report.labels import MEASURES, VERDICTS

_ELEMENTS = {name: label.junit_element for name, label in VERDICTS.items()} | {"unconfirmed": "error"}
"""By a test case's outcome. `unconfirmed` is the outcome of a failed cleanup."""


def _case(suite: Element, name: str, outcome: str, message: str, detail: str = "") -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=words.printable(name))
    if problem := _ELEMENTS[outcome]:
        SubElement(case, problem, type=outcome, message=words.printable(message)).text = words.printable(
            detail or message
        )


def _add_totals(element: Element) -> None:
    for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
        element.set(attribute, str(len(element.findall(f".//{tag}"))))


def _suite(root: Element, name: str, result: Result) -> None:
    suite = SubElement(root, "testsuite", name=words.printable(name))
    if result.started and result.ended:
        suite.set("timestamp", result.started.isoformat(timespec="seconds"))
        suite.set("time", f"{(result.ended - result.started).total_seconds():.3f}")
    properties = SubElement(suite, "properties")
    facts = {"run_id": result.run_id, "target": result.target, "seed": result.seed}
    for key, value in (facts | {f"label.{key}": value for key, value in result.labels.items()}).items():
        if value is not None:
            SubElement(properties, "property", name=words.printable(key), value=words.printable(str(value)))

    _case(suite, "verdict", words.verdict(result), result.reason, "; ".join([result.reason, *result.doubts]))
    for check in result.checks:
        title = f"{check.stage}: {check.check}" if check.stage else check.check
        _case(suite, title, check.outcome, tables.check_detail(check))
    for measure, outcome in result.measures.items():
        if (label := MEASURES[measure]).affects_verdict:
            _case(suite, measure, outcome, f"{outcome}: this passes only if {label.passes_when}", result.reason)
    _case(suite, "cleanup", "pass" if result.cleanup == "confirmed" else "unconfirmed", words.cleanup(result))
    SubElement(suite, "system-out").text = "\n".join(text.lines(result))
    _add_totals(suite)


def junit(result: Result) -> str:
    root = Element("testsuites", name=words.printable(result.drill))
    if result.kind != "drill":
        # A group can be stopped or undecided though every drill that it ran has passed.
        _suite(root, f"{result.drill} ({result.kind})", result)
    # A repeat or an exploration can pass although one of its drills is inconclusive, which must not turn CI red.
    drills = [drill for drill in members.drills(result) if drill.ok or not result.ok]
    if result.kind == "exploration" and result.coverage:
        drills = [drill for drill in drills if drill.run_id in {finding.run_id for finding in result.findings}]
    for name, drill in zip(tables.case_names(drills), drills, strict=True):
        _suite(root, name, drill)
    _add_totals(root)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'
