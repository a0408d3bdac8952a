"""Runs a program once with no fault, and writes the target that describes what it reached."""

import io
import json
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from drillyard.client import starting
from drillyard.client.following import OpenView, follow
from drillyard.client.programs import Program
from drillyard.client.session import RETRY_OUTAGE_FOR, Session
from drillyard.client.stop_requests import StopRequests
from drillyard.client.submissions import Submission
from drillyard.errors import Invalid, Refused, Unavailable
from drillyard.judge.checkers.interception import PROXY_VARIABLES_MISS, hosts_refused
from drillyard.judge.history import models
from drillyard.judge.history.calls import Operation, calls_by_job
from drillyard.judge.history.run import History
from drillyard.judge.history.stories import story
from drillyard.judge.wording import listed
from drillyard.records.result import Result
from drillyard.spec import addresses
from drillyard.spec.caps import cap_reached
from drillyard.spec.drill import LEARN, Exploring
from drillyard.spec.interception import PAYMENT_HOSTS
from drillyard.spec.protocols import PROTOCOLS
from drillyard.spec.spending import Spent
from drillyard.stack.connections import retry_unavailable
from drillyard.stack.notices import Notify
from drillyard.system import files
from drillyard.targets.injector.intercept.interception import why_not_by_kernel

_MOST_RUNS = 3
_LATE_CALLS_WITHIN, _NO_LATE_CALLS = "5s", "500ms"
_HEADER = """\
# Learned by Drillyard from one run of the program. Edit it freely, and commit it beside the drills that name it.
# Connections to each link's `upstream` are steered to that link. Drillyard's docs/targets.md describes every field.
"""


@dataclass(frozen=True)
class Learned:
    target: dict[str, Any]
    """The content of a target file, whose paths start from the working directory."""
    runs: int
    spent: Spent


async def learn(
    session: Session,
    program: Program,
    load: dict[str, str],
    recording: str | None,
    stop: StopRequests,
    open_view: OpenView,
    notify: Notify,
) -> Learned:
    """`load` has the run's deadline and its caps."""
    if not session.local:
        raise Refused(
            "a program after -- runs on this machine's own stack, and a shared service is configured. "
            "Unset TEMPORAL_ADDRESS, or give the service a target file with `intercept`."
        )
    if why := why_not_by_kernel(os.environ):
        notify(f"Warning: connections are steered by proxy variables, because {why}. So {PROXY_VARIABLES_MISS}.")
    content, secrets = program.target(os.environ)
    os.environ.update(secrets)
    if secrets:
        notify(
            "The command holds a secret, which is not written to any file. To run the files later, "
            f"set {listed(list(secrets))}."
        )
    links: dict[str, Any] = {}
    runs, spent = 0, Spent()
    while (runs := runs + 1) <= _MOST_RUNS:
        exploring = Exploring(role="learn", recording=recording, spent=spent)
        result, history = await _run_once(session, content | {"links": links}, load, exploring, stop, open_view)
        spent += models.spent(history)
        inside_tls = dict(_found_inside_tls(history))
        pinned = {
            name: {"protocol": "tcp", "upstream": it} for name, it in _not_read(history) if name not in inside_tls
        }
        links |= {name: _written(found.link.model_dump()) for name, found in history.found_links.items()}
        links |= pinned | inside_tls
        if hosts := [link["upstream"] for link in pinned.values() if link["upstream"].startswith(PAYMENT_HOSTS)]:
            raise Refused(
                f"the program does not let Drillyard read its calls to {listed(hosts)}, so Drillyard cannot tell a "
                "live payment key from a test key. Point the program at a stand-in on this machine."
            )
        if not inside_tls and (not pinned or history.jobs.ok.all()):
            break
    check_first_run(program, result, history)
    effects = {
        _effect_name(it): {"calls": _calls(it)} for text in program.effects for it in _named(history, "--effect", text)
    }
    for operation in (it for text in program.reads for it in _named(history, "--read", text)):
        links[operation.link].setdefault("reads", []).append(dict(operation.fields))
    content |= {"links": links} | ({"effects": effects} if effects else {}) | _settle(program, history)
    return Learned(content, runs, spent)


def save(content: dict[str, Any], path: Path, *, replace_it: bool = False) -> Path:
    """A file that is there already may have been edited, so another name is taken."""
    path.parent.mkdir(parents=True, exist_ok=True)
    workdir = os.path.relpath(Path.cwd(), path.parent.resolve())
    text, yaml = io.StringIO(), YAML()
    yaml.width = 120
    text.write(_HEADER)
    yaml.dump({"name": content["name"]} | ({} if workdir == "." else {"workdir": workdir}) | content, text)
    if replace_it:
        path.unlink(missing_ok=True)
    return files.write_beside(path, text.getvalue())


async def _run_once(
    session: Session,
    target: dict[str, Any],
    load: dict[str, str],
    exploring: Exploring,
    stop: StopRequests,
    open_view: OpenView,
) -> tuple[Result, History]:
    drill = {
        "name": LEARN,
        "target": target | {"workdir": os.getcwd(), "settle": "1s"},
        "load": {"jobs": 1, **load},
        "stages": [],
        "exploring": exploring.model_dump(mode="json"),
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "learn.json").write_text(json.dumps(drill))
        submission = replace(Submission.read(str(Path(folder, "learn.json")), None, []), command=["explore"])
        result = await follow(session, await starting.start(session, submission, None, stop), stop, open_view)
    if result.verdict == "refused":
        raise Refused(result.reason)
    if result.status == "stopped" or stop.requested.is_set():
        raise Unavailable(result.reason)
    return result, await retry_unavailable(partial(session.store.history, result.run_id), RETRY_OUTAGE_FOR)


def _found_inside_tls(history: History) -> Iterator[tuple[str, dict[str, str]]]:
    """A client that names no protocol in its TLS handshake is first taken to speak HTTP."""
    for name, found in history.found_links.items():
        spoken = sorted(history.traffic[name].unread & PROTOCOLS.keys()) if name in history.traffic else []
        if spoken and found.link.tls_scheme:
            yield name, {"protocol": spoken[0], "upstream": f"tls://{addresses.join(*found.link.destination)}"}


def _not_read(history: History) -> Iterator[tuple[str, str]]:
    """TLS links on which no call was answered. The program pins its certificate, or must show one of its own."""
    for name, found in history.found_links.items():
        calls = history.traffic[name].calls.values() if name in history.traffic else ()
        if found.link.tls_scheme and all(call.outcome == "unanswered" for call in calls):
            host, port = found.link.destination
            if not hosts_refused(history, "live_key"):
                yield name, addresses.join(host, port)


def check_first_run(program: Program, result: Result, history: History) -> None:
    if hosts := hosts_refused(history, "live_key"):
        raise Refused(
            f"the program sent a live payment key to {listed(hosts)}. Drillyard stopped the request, because "
            "exploring repeats writes on purpose. Give the program a test key."
        )
    if why := cap_reached(history.drill, models.spent(history)):
        raise Unavailable(f"the program was not explored, because in its first run {why}")
    worked = len(history.jobs) > 0 and bool(history.jobs.ok.all())
    wrote = any(call.write for calls in calls_by_job(history).values() for _, call in calls)
    if (hosts := hosts_refused(history, "not_allowed")) and not (worked and wrote):
        raise Refused(
            f"the program tried to reach {listed(hosts)}. Exploring repeats writes on purpose, so Drillyard lets it "
            "reach only this machine and the hosts that you name. If repeated writes can do no harm there, run:\n"
            f"  {program.repeated_with(hosts)}"
        )
    unread = {name: found.unreadable for name, found in history.found_links.items() if found.unreadable}
    if not worked:
        told = story(history, history.ids(history.jobs)[0]) if len(history.jobs) else None
        why = (told.error or "it did not end by its deadline") if told else result.reason
        output = f"\nThe end of its output:\n{told.output}" if told and "\n" in told.output else ""
        output += "".join(f"\nLink {name} passed its traffic on unread, because {why}." for name, why in unread.items())
        raise Unavailable(f"the program must succeed with no fault before it can be explored, but {why}{output}")
    if not any(calls_by_job(history).values()):
        why = "; ".join(f"link {name} cannot be read, because {why}" for name, why in unread.items())
        if history.intercepted_by == "proxy_variables":
            why = why or "no call came through the proxy variables; `drillyard doctor` says why they are in use"
        raise Unavailable(f"there is nothing to explore: {why or 'the program made no call that Drillyard could read'}")


def _written(link: dict[str, Any]) -> dict[str, Any]:
    return {"protocol": link["protocol"], "upstream": link["upstream"]}


def _named(history: History, option: str, text: str) -> list[Operation]:
    """`text` is a call as results name it, such as `POST /orders/*/pay`, or one with its ids written out."""
    made = dict.fromkeys(operation for calls in calls_by_job(history).values() for operation, _ in calls)
    typed = " ".join(text.split()).lower()
    names = {it: (it.what.lower(), str(it).lower(), it.fields[-1][1].lower()) for it in made}
    found = [it for it in made if typed in names[it]] or [
        it for it in made if any(fnmatchcase(name, typed) or fnmatchcase(typed, name) for name in names[it])
    ]
    if not found:
        raise Invalid(f"{option} {text!r}: the program made no such call. It made: {', '.join(it.what for it in made)}")
    return found


def _calls(operation: Operation) -> dict[str, Any]:
    return {"link": operation.link, "match": dict(operation.fields)}


def _effect_name(operation: Operation) -> str:
    return re.sub(r"[^a-z0-9]+", "-", operation.what.lower()).strip("-")[:63]


def _settle(program: Program, history: History) -> dict[str, str]:
    """A server that goes on working after its answer needs time for its retries."""
    late = any(call.at > history.jobs.ended.max() for calls in calls_by_job(history).values() for _, call in calls)
    return {"settle": _LATE_CALLS_WITHIN if late else _NO_LATE_CALLS} if program.url else {}
