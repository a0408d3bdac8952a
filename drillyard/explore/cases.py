"""The cases: each way in which a call can fail, as the faults that make it fail so. Models have theirs apart."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import TypeAdapter

from drillyard.explore.sites import Site
from drillyard.judge.wording import seconds
from drillyard.spec.faults import DropReply, Duplicate, Error, Fault
from drillyard.spec.target import Target
from drillyard.spec.units import format_duration

MOST_TRIES = 10
"""A lasting fault lets a job's next try through after this many, so that a loop with no limit ends."""
SHORT_SILENCE = 3.0

Failure = Literal[
    "lost reply",
    "error after",
    "silence",
    "tool failure",
    "model error",
    "bad reply",
    "crash after",
    "crash before",
    "deploy",
    "error",
    "duplicate",
    "long silence",
    "late answer",
    "retries exhausted",
    "every reply lost",
    "every try refused",
    "retries refused",
    "lasting model error",
    "stall",
    "loop",
]
"""From the simplest to tell and to reproduce."""
Lane = Literal["together", "crashes", "in turn"]
"""How cases can share a drill: many at once; with other kills of shared processes; or one job after another."""
_FAULT: TypeAdapter[Fault] = TypeAdapter(Fault)
_LONGEST_NAME = 200
_GRACE = "3s"


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    failure: Failure
    site: Site
    faults: tuple[Fault, ...]
    told: str
    """What the faults do, for a finding's story."""
    lane: Lane
    waits: float = 0.0
    """Seconds for which it may hold its job up."""
    after: "Case | None" = None
    """The case whose faults come first, if this one needs two."""
    optional: bool = False
    """An exploration can pass without it."""

    @property
    def first(self) -> "Case":
        return self.after or self

    @property
    def kills(self) -> str | None:
        """The process that it kills."""
        return next((fault.subject for fault in self.faults if fault.ends_a_process), None)

    def following(self, earlier: "Case", *, optional: bool) -> "Case":
        return replace(
            self,
            name=f"{earlier.name[: _LONGEST_NAME // 2 - 7]}, then {self.name[: _LONGEST_NAME // 2]}",
            faults=earlier.faults + self.faults,
            told=f"{earlier.told}; then, at {self.site}, {self.told}",
            lane=earlier.lane if self.lane == "together" else self.lane,
            waits=earlier.waits + self.waits,
            after=earlier,
            optional=optional,
        )


class Cases:
    """Makes the cases of one site."""

    def __init__(self, site: Site, target: Target) -> None:
        self._site, self._target, self._link = site, target, site.operation.link
        self._outcomes = site.protocol.outcomes
        self._did_it = f"{self._link} carried the call out" if site.write else f"{self._link} answered"

    @property
    def can_lose_a_reply(self) -> bool:
        site = self._site
        return DropReply.outcome in self._outcomes and (site.expects_answer or (site.is_ack and not site.delivers))

    @property
    def can_refuse(self) -> bool:
        site, support = self._site, self._outcomes.get(Error.outcome)
        possible = support is not None and (site.expects_answer or not support.needs_an_answer)
        return possible and not (site.is_ack or site.delivers)

    @property
    def can_stay_silent(self) -> bool:
        """Elsewhere a lost reply is a silence already, since no connection is reset."""
        waits = self.can_lose_a_reply and not self._site.delivers
        return waits and "reset_after" in self._outcomes[DropReply.outcome].fields

    def plain(self) -> Iterator[Case]:
        """The two that every call can meet."""
        if self.can_lose_a_reply:
            told = "the acknowledgement was lost" if self._site.is_ack else f"{self._did_it}, and its reply was lost"
            yield self._case("lost reply", "lost reply to {}", told, self._lose(1))
        if self.can_refuse:
            yield self._case("error", "error at {}", f"the call got {self._refusal}, once", self._refuse(1))

    def first(self) -> Iterator[Case]:
        """Those that need no knowledge of how the caller copes."""
        site = self._site
        yield from self.plain()
        if site.operation.match.tool:
            yield from self._of_a_tool()
        if not site.write:
            return
        if self.can_refuse and "status" in self._outcomes[Error.outcome].fields:
            # Many clients retry a gateway's 504 and not a 500.
            for status in (500, 504):
                fault = self._fault("error", 1, moment="after_write", status=status)
                told = f"{self._did_it}, and the caller got status {status}"
                yield self._case("error after", f"error {status} after {{}}", told, fault)
        elif self.can_refuse and site.external and {"code", "moment"} <= set(self._outcomes[Error.outcome].fields):
            fault = self._fault("error", 1, moment="after_write", code="INTERNAL")
            yield self._case("error after", "error after {}", f"{self._did_it}, and the caller got INTERNAL", fault)
        # A sender cannot prevent a copy of a request that has no key, and a link does not see what a copy is answered.
        checkable = site.keyed and bool(self._target.ledgers)
        if Duplicate.outcome in self._outcomes and not site.is_ack and (site.protocol.redelivers or checkable):
            # A message that nothing answers may have receivers that are behind no link, so it is sent twice.
            fault = self._fault("duplicate", 1, direction=None if site.expects_answer else "request")
            copied = self._case("duplicate", "duplicate of {}", "it was delivered twice", fault)
            # With no ledger, only a receiver that is behind a link can show any harm.
            if self._target.ledgers or self._target.processes:
                yield copied
        yield from self._crashes()

    def silence(self, length: float, deadline: float) -> Case:
        """A silence as long as the job's deadline shows a caller that would wait for ever."""
        long = length > SHORT_SILENCE
        ending = {"reset_after": format_duration(length)} if length < deadline else {}
        told = f"{self._did_it}, and no reply came{f' for {seconds(length)}' if ending else ''}"
        name = f"{'long ' * long}silence after {{}}"
        fault = self._fault("drop_reply", 1, **ending)
        return self._case("long silence" if long else "silence", name, told, fault, waits=min(length, deadline))

    def lasting(self) -> Iterator[Case]:
        """For a caller that tries again."""
        if self.can_lose_a_reply:
            told = f"{self._did_it} each time, and every reply was lost"
            yield self._case("every reply lost", "every reply lost to {}", told, self._lose(MOST_TRIES))
        if self.can_refuse:
            told = f"every try got {self._refusal}"
            yield self._case("every try refused", "every try refused at {}", told, self._refuse(MOST_TRIES))

    def every_answer_an_error(self) -> Case:
        has_status = "status" in self._outcomes[Error.outcome].fields
        error, name = ({"status": 500}, "500") if has_status else ({"code": "INTERNAL"}, "INTERNAL")
        told = f"{self._did_it} each time, and the caller got status {name} each time"
        fault = self._fault("error", MOST_TRIES, moment="after_write", **error)
        return self._case("every reply lost", f"error {name} after every {{}}", told, fault)

    def retries_refused(self) -> Case:
        told = f"{self._did_it}, its reply was lost, and every retry got {self._refusal}"
        retries = self._refuse(MOST_TRIES, nth=self._site.nth + 1)
        return self._case("retries refused", "lost reply to {}, and its retries refused", told, self._lose(1), retries)

    def retries_exhausted(self, tries: int) -> Case:
        told = f"{tries} tries got {self._refusal}, which is as many as the client makes by itself"
        return self._case("retries exhausted", f"{tries} errors at {{}}", told, self._refuse(tries))

    def late_answer(self, timeout: float) -> Case:
        delay = round(timeout * 1.1 + 0.1, 2)
        told = f"{self._did_it}, and its reply came after {seconds(delay)}, just after the caller had given up"
        fault = self._fault("latency", 1, delay=format_duration(delay), direction="reply")
        return self._case("late answer", "late answer to {}", told, fault, waits=delay)

    def _of_a_tool(self) -> Iterator[Case]:
        ways = {
            "error result of {}": ("the tool did not run, and its result said so", {"does": "error"}),
            "empty result of {}": ("the tool ran, and its result was empty", {"does": "empty"}),
            "garbled result of {}": ("the tool ran, and its result was garbled", {"does": "garbled"}),
        }
        for does, what in (
            {"error": "error result", "protocol_error": "protocol error"}.items() if self._site.write else ()
        ):
            ways[f"{what} after {{}}"] = (
                f"the tool ran, and its caller got the {what} of a failed call",
                {"does": does, "moment": "after_write"},
            )
        for name, (told, settings) in ways.items():
            yield self._case("tool failure", name, told, self._fault("tool", 1, **settings))

    def deploy(self) -> Case:
        """A program may handle SIGTERM worse than a crash, by dropping work that it has acknowledged."""
        site, name = self._site, self._site.process or ""
        at = {"link": self._link, "moment": "before_write", "match": site.operation.match, "nth": site.nth}
        alone = self._target.processes[name].replicas == 1
        how = {"kind": "restart"} if alone else {"kind": "terminate", "down_for": "0s"}
        fault = _FAULT.validate_python({**how, "process": name, "at": at, "grace": _GRACE})
        told = f"{name} got SIGTERM just before the call, as in a deploy, had {_GRACE} to exit, and was started again"
        case = self._case("deploy", f"deploy of {name} at {{}}", told, fault)
        return case if site.guessed else replace(case, lane="crashes")

    def _crashes(self) -> Iterator[Case]:
        site, job = self._site, self._target.job
        own = self._target.is_job_process(site.process or "")
        # A program that nobody runs again can do nothing about its own crash.
        if site.process is None or (own and not (job and job.command and job.command.rerun)):
            return
        moments: dict[Failure, str] = {"crash after": "after", "crash before": "before"}
        for failure, when in moments.items():
            at = {"link": self._link, "moment": f"{when}_write", "match": site.operation.match, "nth": site.nth}
            fault = {"kind": "kill", "process": site.process, "at": at, **({} if own else {"down_for": "0s"})}
            told = f"{'the job' if own else site.process} was killed just {when} the call, and started again"
            case = self._case(failure, f"crash of {site.process} {when} {{}}", told, _FAULT.validate_python(fault))
            yield case if own or site.guessed else replace(case, lane="crashes")

    @property
    def _refusal(self) -> str:
        return "status 503" if "status" in self._outcomes[Error.outcome].fields else "an error"

    def _lose(self, times: int) -> Fault:
        resets = "reset_after" in self._outcomes[DropReply.outcome].fields
        return self._fault("drop_reply", times, **({"reset_after": "0s"} if resets else {}))

    def _refuse(self, times: int, **settings: Any) -> Fault:
        has_status = "status" in self._outcomes[Error.outcome].fields
        return self._fault("error", times, **({"status": 503} if has_status else {}), **settings)

    def _fault(self, kind: str, times: int, **settings: Any) -> Fault:
        site, target = self._site, self._target
        tenant = next((it for it in target.limits.tenants or () if it in target.links[self._link].tenants), None)
        aim = {"match": site.operation.match, "tenant": tenant, "nth": site.nth if site.nth > 1 else None}
        return _FAULT.validate_python({"kind": kind, "link": self._link, **aim, "per_job": times, **settings})

    def _case(self, failure: Failure, name: str, told: str, *faults: Fault, waits: float = 0.0) -> Case:
        title = name.replace("{}", str(self._site))[:_LONGEST_NAME]
        return Case(title, failure, self._site, faults, told, "in turn" if self._site.guessed else "together", waits)


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:120] or "drill"
