"""A link: a listening port that forwards to an upstream, and the faults that are on at it."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from drillyard.errors import Invalid, Unavailable
from drillyard.records.evidence import Hit, Traffic
from drillyard.spec import faults, target
from drillyard.spec.addresses import split
from drillyard.spec.protocols import PROTOCOLS
from drillyard.targets.injector.faults.link import LINK_FAULTS
from drillyard.targets.injector.protocols import READERS
from drillyard.targets.injector.proxy.connection import Connection, Shared, Side
from drillyard.targets.injector.proxy.fault import LinkContext
from drillyard.targets.injector.proxy.matching import JobAim, Jobs, Matcher
from drillyard.targets.injector.proxy.message import Message, Peer
from drillyard.targets.injector.proxy.tap import Tap
from drillyard.targets.injector.proxy.trigger import ClientFate, Fire, Trigger
from drillyard.targets.injector.proxy.upstream import Upstream


class Link:
    def __init__(self, name: str, spec: target.Link, folder: Path) -> None:
        self.name = name
        self.spec = spec
        self._protocol = PROTOCOLS[spec.protocol]
        self._shared = Shared(Upstream(name, spec, folder), Tap(name, spec.deadline_header))
        self._server: asyncio.Server | None = None

    @property
    def held(self) -> int:
        """How many pieces of traffic have been read and not yet passed on."""
        return self._shared.backlog.chunks

    @property
    def connections(self) -> int:
        return len(self._shared.connections)

    async def start(self) -> None:
        reader = READERS[self.spec.protocol]
        try:
            self._server = await asyncio.get_running_loop().create_server(
                lambda: Side(Connection(self._shared, reader), "request"), *split(self.spec.listen), backlog=4096
            )
        except OSError as error:
            raise Unavailable(f"link {self.name} cannot listen on {self.spec.listen}: {error.strerror}") from error

    async def close(self) -> None:
        if self._server:
            self._server.close()
            self._server = None
            await asyncio.sleep(0)  # lets connections that were just accepted make themselves known
        self._shared.rules.clear()
        for connection in list(self._shared.connections):
            connection.close(reset=True)
        for task in self._shared.tasks:
            task.cancel()
        await asyncio.gather(*self._shared.tasks, return_exceptions=True)
        await asyncio.sleep(0)  # the loop releases sockets on its next turn

    def add(
        self,
        key: str,
        fault: faults.LinkFault,
        *,
        seed: int,
        job_prefix: str,
        on_hit: Callable[[Hit], None],
        only_job: str | None = None,
        takes_job: Callable[[str], bool] = lambda _: True,
    ) -> None:
        jobs = self._shared.rules.jobs = Jobs(job_prefix)
        matches = [fault.match]
        if fault.tenant is not None:
            if fault.tenant not in self.spec.tenants:
                raise Invalid(f"link {self.name} has no tenant {fault.tenant}")
            matches.append(self.spec.tenants[fault.tenant])
        matchers = [Matcher(match, self._protocol, jobs) for match in matches if match and match != faults.Match()]
        takes = (lambda job: job == only_job) if only_job else takes_job
        aim = JobAim(jobs, fault.nth, fault.per_job, takes) if fault.goes_by_job else None

        def hit(message: Message) -> None:
            on_hit(jobs.hit(message, guessing=fault.goes_by_job))

        context = LinkContext(self._protocol, seed, matchers, hit, self._shared.wake, aim)
        self._shared.rules.put(key, LINK_FAULTS[type(fault)](fault, context), only_job)
        if only_job is None:
            self._shared.wake()

    def add_trigger(
        self,
        key: str,
        at: faults.Trigger,
        *,
        job_prefix: str,
        fire: Fire,
        client: ClientFate,
        only_job: str | None = None,
    ) -> None:
        """Calls `fire` at each matching write, and holds the traffic until it has said whether it hit."""
        jobs = self._shared.rules.jobs = Jobs(job_prefix)
        matcher = Matcher(at.match or faults.Match(), self._protocol, jobs)
        aim = JobAim(jobs, at.nth, None, lambda job: only_job in (None, job)) if at.nth or at.job else None
        self._shared.rules.put(key, Trigger(at.moment, matcher, client, jobs, fire, aim), only_job)

    def remove(self, *keys: str) -> None:
        for key in keys:
            self._shared.rules.remove(key)
        self._shared.wake()

    def watch(
        self,
        job_prefix: str | None,
        *,
        sightings: bool,
        writes: Callable[[Peer], str | None] | None,
        calls: bool = False,
        job_of: Callable[[Peer], str | None] | None = None,
    ) -> None:
        self._shared.tap.watch(job_prefix, sightings, writes, calls)
        self._shared.tap.job_of = job_of

    def expect_only(self, job: str | None) -> None:
        """Calls that name no job are taken to be this one's."""
        self._shared.tap.sole_job = job

    def drain(self) -> Traffic:
        self._shared.tap.unread.update(filter(None, (each.unread for each in self._shared.connections)))
        return self._shared.tap.drain()
