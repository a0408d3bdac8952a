"""An open target's links: those that it declares, and those that interception adds."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from drillyard.errors import DrillyardError, Refused
from drillyard.records import wire
from drillyard.records.evidence import Intercepted, Refusal, Traffic
from drillyard.spec import target as spec
from drillyard.spec.drill import Drill
from drillyard.spec.faults import Match
from drillyard.spec.registry import Registered
from drillyard.targets.injector.agents.answers import reply_in_answer
from drillyard.targets.injector.agents.models import Models
from drillyard.targets.injector.backends.process.intercepted import needs_launcher
from drillyard.targets.injector.backends.process.launching import Launch
from drillyard.targets.injector.intercept import trust
from drillyard.targets.injector.intercept.interception import Interception
from drillyard.targets.injector.link import Link, Surroundings
from drillyard.targets.injector.proxy.authority import authority_in
from drillyard.targets.injector.proxy.digests import Digests
from drillyard.targets.injector.proxy.matching import MAX_LABEL
from drillyard.targets.injector.proxy.message import Peer
from drillyard.targets.injector.state import State

Owner = Callable[[Peer], str | None]


def _links_named(drill: Drill) -> set[str]:
    watched = {fault.watched_link for stage in drill.stages for fault in stage.faults if fault.watched_link}
    return watched | {check.metric.name for _, check in drill.checks() if check.metric.scope == "link"}


class TargetLinks:
    def __init__(self, target: Registered, folder: State, process_of: Owner, job_of: Owner | None) -> None:
        self._target, self._folder, self._process_of, self._job_of = target, folder, process_of, job_of
        self._links: dict[str, Link] = {}
        self._interception: Interception | None = None
        self._ticket: wire.Ticket | None = None
        self._sole_job: str | None = None
        self._models = Models(target.live.prices, folder.recordings)

    def __getitem__(self, name: str) -> Link:
        return self._links[name]

    @property
    def held(self) -> int:
        return sum(link.held for link in self._links.values())

    async def start(self) -> None:
        live, launch = self._target.live, Launch.of(self._target, [])
        folder, environment, rules = Path(launch.folder), launch.environment(), live.intercept
        authority = authority_in(self._folder.trust)
        trusted = trust.own_bundles(environment, folder) if rules else []
        trusted += [folder / rules.ca_file] if rules and rules.ca_file else []
        self._around = Surroundings(
            folder, authority, trusted, live.call_effects, self._on_live_key if rules else None, self._models
        )
        for name, link in live.links.items():
            await _listening(self._add(name, link))
        if needs_launcher(self._target):
            bundle = self._folder.trust / f"{live.name}.bundle.pem"
            variables = await asyncio.to_thread(trust.trusting_variables, authority, bundle, environment, folder)
            self._interception = Interception(rules, self._links, self._add)
            await self._interception.start(self._folder.launcher_settings(live.name), environment, variables)

    async def close(self) -> None:
        if self._interception:
            await self._interception.close()
        for name, link in list(self._links.items()):
            await link.close()
            self._links.pop(name, None)

    def watch(self, ticket: wire.Ticket | None) -> None:
        """Begins to record for a run, or with None stops."""
        self._ticket, self._sole_job = ticket, None
        self._models.begin_run(ticket)
        if self._interception and ticket:
            self._interception.begin_run()
        for link in self._links.values():
            link.drain()
            self._watch(link)

    def expect_only(self, job: str | None) -> None:
        self._sole_job = job
        for link in self._links.values():
            link.expect_only(job)

    def find_reply(self, job: str, answer: str) -> wire.ReplyInAnswer:
        reply = self._models.last_replies.pop(job, None)
        if reply is None or self._ticket is None:
            return wire.ReplyInAnswer()
        return reply_in_answer(reply, answer, Digests(self._folder.salt(), self._ticket.job_prefix).of)

    def drain(self) -> tuple[list[Traffic], Intercepted | None]:
        news = self._interception.drain() if self._interception else None
        return [self._scrubbed(link.drain()) for link in self._links.values()], news

    def _add(self, name: str, declared: spec.Link) -> Link:
        link = self._links[name] = Link(name, declared, self._around)
        self._watch(link)
        return link

    def _watch(self, link: Link) -> None:
        if (ticket := self._ticket) is None:
            return link.watch(None, sightings=False, writes=None)
        calls = ticket.drill.counted is not None or ticket.drill.is_judged_by_calls(self._target.live)
        link.watch(
            ticket.job_prefix,
            sightings=calls or link.name in _links_named(ticket.drill),
            writes=self._process_of if ticket.learn_writes else None,
            calls_salt=self._folder.salt(),
            every_call=calls,
            job_of=self._job_of,
        )
        return link.expect_only(self._sole_job)

    def _on_live_key(self, host: str, job: str | None) -> None:
        assert self._interception
        self._interception.destinations.refuse(Refusal(host=host, why="live_key", job=job))

    def _scrubbed(self, traffic: Traffic) -> Traffic:
        target = self._target
        labels = {on: target.scrub(on)[:MAX_LABEL] for on in {each.on for each in traffic.sightings}}
        sightings = [
            it if labels[it.on] == it.on else it.model_copy(update={"on": labels[it.on]}) for it in traffic.sightings
        ]
        writes = [each.model_copy(update={"match": self._scrubbed_match(each.match)}) for each in traffic.writes]
        calls = [each.model_copy(update={"match": self._scrubbed_match(each.match)}) for each in traffic.calls]
        return traffic.model_copy(update={"sightings": sightings, "writes": writes, "calls": calls})

    def _scrubbed_match(self, match: Match) -> Match:
        """*** is a pattern too, so the match still selects its calls."""
        texts = match.model_dump(exclude_defaults=True).items() if self._target.secrets else ()
        return match.model_copy(
            update={name: self._target.scrub(text) for name, text in texts if isinstance(text, str)}
        )


async def _listening(link: Link) -> None:
    # An injector that has just been killed may still be giving up its sockets.
    for tries_left in range(10, -1, -1):
        try:
            await link.start()
            break
        except (OSError, DrillyardError) as error:
            if not tries_left:
                raise Refused(f"link {link.name}: {error}") from None
            await asyncio.sleep(0.1)
