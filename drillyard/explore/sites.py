"""The places at which a fault can be tried. A site is one call of a job: its link, its operation and its position."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from drillyard.judge.history.calls import Calls, Operation
from drillyard.records.evidence import ModelUse
from drillyard.spec.protocols import PROTOCOLS, Protocol
from drillyard.spec.target import Target

PLACES_OF_A_WRITE = 20
"""How many of a job's calls of one operation get cases, if they are writes that leave the system."""
_PLACES_OF_ANOTHER_CALL = 3


@dataclass(frozen=True)
class Site:
    operation: Operation
    place: int
    """Which of the job's calls of this operation it is, counting from 1."""
    nth: int
    """Which of the calls that the operation's match selects, since a glob may select other operations too."""
    entry: int
    """The entry of the job's `mix` whose jobs make it, counting from 1. It is 0 if there is no mix."""
    protocol_name: str
    write: bool
    process: str | None
    guessed: bool
    """Nothing in it, or in another of the job's writes, names the job, so the job must run alone."""
    expects_answer: bool
    keyed: bool
    use: ModelUse | None = None
    """Set for a call to a model."""
    after_a_write: bool = False
    delivers: bool = False
    """It gives a consumer the job's message, so only its answer can be told to be the job's."""

    @property
    def protocol(self) -> Protocol:
        return PROTOCOLS[self.protocol_name]

    @property
    def external(self) -> bool:
        return self.protocol.usually_external and not self.operation.runs_a_queue

    @property
    def leaves_the_system(self) -> bool:
        """No transaction can undo it."""
        return self.write and self.external

    @property
    def is_housekeeping(self) -> bool:
        """Such as MCP's handshake."""
        return self.operation.match.rpc is not None and not self.write

    @property
    def is_ack(self) -> bool:
        patterns = self.operation.match.patterns(self.protocol)
        return any(pattern.startswith(field.ack_prefixes) for _, field, pattern in patterns)

    def __str__(self) -> str:
        return f"{self.operation}{f' (call {self.place})' * (self.place > 1)}"


def sites_of(calls: Calls, entry: int, target: Target) -> Iterator[Site]:
    """Calls of one operation count as one site until a write comes between them, so a polling loop is one site.

    Each turn of a model is a site.
    """
    wrote = False
    protocols = {name: link.protocol for name, link in target.links.items()}
    external = {link for link, name in protocols.items() if PROTOCOLS[name].usually_external}
    external -= {operation.link for operation, _ in calls if operation.runs_a_queue}
    any_external = any(call.write and operation.link in external for operation, call in calls)
    places, kept = Counter[Operation](), Counter[tuple[Operation, bool]]()
    # One path may carry both reads and writes, as in GraphQL.
    since_the_last_write: set[tuple[Operation, bool]] = set()
    for operation, call in [each for each in calls if each[0].link in protocols]:
        places[operation] += 1
        kind = operation, call.write
        most = PLACES_OF_A_WRITE if call.use or (call.write and operation.link in external) else _PLACES_OF_ANOTHER_CALL
        if call.match.rpc is not None and not call.write:
            most = int(call.expects_answer)
        if (call.use or kind not in since_the_last_write) and kept[kind] < most:
            kept[kind] += 1
            yield Site(
                operation,
                places[operation],
                sum(count for other, count in places.items() if _selects(operation, other)),
                entry,
                protocols[operation.link],
                call.write,
                call.process,
                call.guessed,
                call.expects_answer,
                call.key is not None,
                call.use,
                wrote,
                call.queue == "delivers",
            )
        wrote = call.write or (wrote and not call.use)
        since_the_last_write.add(kind)
        if call.write and (operation.link in external or not any_external):
            since_the_last_write.clear()


def learn(jobs: Sequence[tuple[int, Calls]], target: Target) -> list[Site]:
    """From clean jobs, each with its entry of the `mix`."""
    found: dict[tuple[Operation, int], Site] = {}
    for entry, calls in jobs:
        alike = [other for same, other in jobs if same == entry]
        counts = [Counter(operation for operation, _ in other) for other in alike]
        # Background traffic, such as heartbeats, is guessed to be a job's too. It does not repeat exactly.
        own = [(it, call) for it, call in calls if not call.guessed or len({each[it] for each in counts}) == 1]
        for site in sites_of(own, entry, target):
            # A later call that only some jobs make could seldom be hit again.
            if site.place == 1 or all(
                _makers(other, site.operation)[site.place - 1 :][:1] == [site.process] for other in alike
            ):
                known = found.setdefault((site.operation, site.place), site)
                found[site.operation, site.place] = replace(known, process=known.process or site.process)
    sites = list(found.values())
    # With no ledger, a write that names no job can be judged only while its job runs alone.
    alone = not target.ledgers and any(it.guessed and it.write and not it.operation.runs_a_queue for it in sites)
    return [replace(site, guessed=True) for site in sites] if alone else sites


def _makers(calls: Calls, operation: Operation) -> list[str | None]:
    return [call.process for made, call in calls if made == operation]


def _selects(operation: Operation, other: Operation) -> bool:
    if other == operation:
        return True
    theirs = dict(other.fields)
    return other.link == operation.link and all(
        name in theirs and fnmatchcase(theirs[name], it) for name, it in operation.fields
    )
