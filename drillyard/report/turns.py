"""An agent's call to its model or to a tool, as one line of a job's story."""

from drillyard.judge.history.calls import Operation
from drillyard.judge.wording import listed
from drillyard.records.evidence import Call, ModelUse
from drillyard.report import words

_OF_A_TOOL = {
    "accepted": "it ran",
    "refused": "it reported an error",
    "injected": "a fault kept it from running",
    "uncommitted": "it asked for more input",
    "unanswered": "no answer came",
}


def turn_text(operation: Operation, call: Call) -> str:
    unheard = ", but a fault kept its answer back or spoiled it" * (call.unheard and not call.use)
    return f"{'model ' * bool(call.use)}{operation}: {answer_text(call)}{unheard}"


def answer_text(call: Call) -> str:
    return f"{_reply(call, call.use)}{_usage(call.use)}" if call.use else _OF_A_TOOL[call.outcome]


def _reply(call: Call, use: ModelUse) -> str:
    said = f"asks for tool {listed(use.asks_for)}" if use.asks_for else "answers with text" if use.has_text else ""
    if use.fault:
        return f"fault {use.fault}" + f", and {said}" * bool(said)
    if use.answered_by == "cap":
        return "refused by Drillyard, because the run had reached its cap"
    if call.outcome != "accepted":
        return "no reply came" if call.outcome == "unanswered" else "got an error"
    if call.unheard:
        return "a fault kept its reply back"
    return said or ("its reply was incomplete" if use.took is None else "answers with nothing")


def _usage(use: ModelUse) -> str:
    facts = [words.count(use.tokens, "token")] if use.tokens else []
    facts += [words.figure(use.dollars, "dollars")] if use.dollars else []
    facts += ["from the recording"] * (use.answered_by == "recording")
    return f" ({', '.join(facts)})" if facts else ""
