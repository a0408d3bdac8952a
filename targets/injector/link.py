"""A link: a listening port that forwards to an upstream, and the faults that are on at it."""

import asyncio
import socket
import ssl
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from drillyard.errors import Invalid, Unavailable
from drillyard.records.evidence import Hit, Traffic
from drillyard.spec import faults, target
from drillyard.spec.addresses import split
from drillyard.spec.protocols import PROTOCOLS
from drillyard.spec.sources import Calls
from drillyard.targets.injector.agents.models import Models
from drillyard.targets.injector.faults.link import LINK_FAULTS
from drillyard.targets.injector.protocols import reader_of
from drillyard.targets.injector.protocols.mcp_stdio import directory
from drillyard.targets.injector.protocols.postgres.negotiation import Negotiation
from drillyard.targets.injector.proxy.authority import Authority
from drillyard.targets.injector.proxy.calls import CallLog
from drillyard.targets.injector.proxy.cluster import Address
from drillyard.targets.injector.proxy.connection import Connection, Origin, Shared, Side
from drillyard.targets.injector.proxy.digests import Digests
from drillyard.targets.injector.proxy.fault import LinkContext
from drillyard.targets.injector.proxy.matching import JobAim, Jobs, Matcher
from drillyard.targets.injector.proxy.message import Message, Peer
from drillyard.targets.injector.proxy.tap import Tap
from drillyard.targets.injector.proxy.trigger import ClientFate, Fire, Trigger
from drillyard.targets.injector.proxy.upstream import Upstream


@dataclass(frozen=True)
class Surroundings:
    """What a link gets from its target."""

    folder: Path
    authority: Authority | None = None
    also_trusted: Sequence[Path] = ()
    effects: Mapping[str, Calls] = field(default_factory=dict)
    on_live_key: Callable[[str, str | None], None] | None = None
    """If set, a request that holds a live payment key is not passed on. It is told the host and the job."""
    models: Models = field(default_factory=Models)


class Link:
    def __init__(self, name: str, spec: target.Link, around: Surroundings) -> None:
        self.name = name
        self.spec = spec
        self._around, self._protocol = around, PROTOCOLS[spec.protocol]
        self._reader = reader_of(spec.protocol)
        upstream = Upstream(name, spec, around.folder, around.also_trusted)
        self._shared = Shared(
            upstream, Tap(name, spec.deadline_header), on_live_key=around.on_live_key, models=around.models
        )
        self._announced: int | None = None
        self._server: asyncio.Server | None = None

    @property
    def held(self) -> int:
        """How many pieces of traffic have been read and not yet passed on."""
        return self._shared.backlog.chunks

    @property
    def connections(self) -> int:
        return len(self._shared.connections)

    async def start(self) -> None:
        if self.spec.listen is None and not self._protocol.upstream_is_a_program:
            return
        host, port = split(self.spec.listen) if self.spec.listen else ("127.0.0.1", 0)
        tls = self._serving(host) if self.spec.tls else None
        if tls:
            tls.sni_callback = lambda client, name, _: setattr(client, "context", self._serving(name or host))
        accept: Callable[[], asyncio.Protocol] = partial(self._accept, None, None)
        if self._negotiates:
            accept, tls = partial(Negotiation, self._shared, partial(self._accept, None, None), tls), None
        self._shared.cluster.listen_on(host, partial(self._accept, None), tls)
        try:
            self._server = await asyncio.get_running_loop().create_server(accept, host, port, backlog=4096, ssl=tls)
        except OSError as error:
            raise Unavailable(f"link {self.name} cannot listen on {self.spec.listen}: {error.strerror}") from error
        if self.spec.listen is None:
            self._announced = int(self._server.sockets[0].getsockname()[1])
            directory.announce(self.spec.upstream, self._announced)

    async def take(
        self, client: socket.socket, origin: Origin, tls_name: str | None, server: Address | None = None
    ) -> None:
        """Takes over a steered connection. If it opens with TLS for that name, a link that reads TLS ends it.

        `server` is one of `other_servers`, if that is where the connection was going.
        """
        readable = tls_name and (self._shared.upstream.tls or self.spec.tls)
        tls = self._serving(tls_name) if tls_name and readable else None
        side = partial(self._accept, origin, server)
        accept: Callable[[], asyncio.Protocol] = side
        if self._negotiates:
            accept, tls = partial(Negotiation, self._shared, side, self._serving(self.spec.destination[0])), None
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            await asyncio.get_running_loop().connect_accepted_socket(accept, client, ssl=tls)
        except OSError:
            self._shared.tap.unread.add("tls")  # It does not trust the authority.

    @property
    def other_servers(self) -> Iterable[Address]:
        """Those that the upstream has named as its cluster."""
        return self._shared.cluster.servers

    @property
    def _negotiates(self) -> bool:
        return self._protocol.asks_for_tls and bool(self.spec.tls or self.spec.tls_scheme)

    async def probe(self) -> None:
        await self._shared.upstream.probe()

    def _accept(self, origin: Origin | None, server: Address | None) -> Side:
        return Side(Connection(self._shared, self._reader, origin, server), "request")

    def _serving(self, name: str) -> ssl.SSLContext:
        assert self._around.authority
        return self._around.authority.context_for(name, self._protocol.alpn)

    async def close(self) -> None:
        if self._announced:
            directory.withdraw(self.spec.upstream, self._announced)
        await self._shared.cluster.close()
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
        calls_salt: bytes | None = None,
        every_call: bool = True,
        job_of: Callable[[Peer], str | None] | None = None,
    ) -> None:
        """With `calls_salt`, it records every call or only those of agents, with digests that the salt protects."""
        calls = None
        if calls_salt is not None and job_prefix is not None:
            matcher = partial(Matcher, protocol=self._protocol, jobs=Jobs(job_prefix))
            effects = {name: matcher(it.match) for name, it in self._around.effects.items() if it.link == self.name}
            calls = CallLog(
                Digests(calls_salt, job_prefix), effects, [partial(_is_read, it, matcher(it)) for it in self.spec.reads]
            )
        self._shared.tap.watch(job_prefix, sightings, writes, calls, every_call)
        self._shared.tap.job_of = job_of

    def expect_only(self, job: str | None) -> None:
        """Calls that name no job are taken to be this one's."""
        self._shared.tap.sole_job = job

    def drain(self) -> Traffic:
        self._shared.tap.unread.update(filter(None, (each.unread for each in self._shared.connections)))
        return self._shared.tap.drain()


def _is_read(match: faults.Match, matches: Matcher, message: Message) -> bool:
    """Here `*` stands for one part of a path, or `/orders/*` would hide `/orders/7/pay`."""
    paths = (message.values or {}).get("path", ())
    return matches(message) and (match.path is None or any(match.path.count("/") == it.count("/") for it in paths))
