"""The records of evidence. Times are Unix seconds on the evidence database's clock; stages count from 0."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue, TypeAdapter

from drillyard.spec.authorization import Authorization
from drillyard.spec.drill import Drill
from drillyard.spec.faults import Match
from drillyard.spec.faults.agent import ModelFailure
from drillyard.spec.model import Model, added
from drillyard.spec.spending import Spent
from drillyard.spec.target import Link, Target

Outcome = Literal["ok", "failed", "unknown", "timeout", "unsent"]
"""`timeout` is the `unknown` of a passed deadline. `unsent` jobs were reserved and certainly never sent."""
Section = Literal["effects", "invariants", "dispositions", "steps"]
Unread = Literal[
    "tls", "http2", "upgrade", "other", "event_stream", "redis", "amqp", "kafka", "nats_cluster", "other_servers"
]
"""Why a link could not see the requests on a connection. `other` is bytes of no protocol that it knows.

The last two: the server told its client of other addresses, which lead round the link.
"""
JOB_COLUMN = " job"
"""In an effect's rows: the job whose id stands somewhere in a row that has no job's key."""
EXIT_STATUS, OUTPUT, ANSWER_IS = " exit", " output", " answer"
"""In a job's values: how a command ended, the masked end of its output, and `right` or `wrong`."""
AROUND_REPLY, AFTER_REPLY = " around", " after"
"""In a job's values: digests of its answer without the model's last reply, and of the answer from that reply's line."""
FREE_TEXT = "~"
"""In a call's `content`: ends the name of a field whose value is a sentence."""
Ending = Literal["completed", "stop_condition", "invariant", "stopped", "interrupted", "refused", "spent"]


class Opened(Model):
    """Always first. The drill names its target by reference; the target has its secrets masked."""

    kind: Literal["opened"] = "opened"
    at: float
    run_id: str
    drill: Drill
    target: Target | None
    """Missing where the run was refused because no such target is registered."""
    seed: int
    job_prefix: str
    """A job's id is `{job_prefix}-{generator}-{index}`."""
    version: str
    labels: dict[str, str] = Field(default_factory=dict)
    authorization: Authorization | None = None
    parent: str | None = None
    command: list[str] = Field(default_factory=list)
    """The arguments of `drillyard` that asked for this run, without seed or secrets."""


class Note(Model):
    kind: Literal["note"] = "note"
    at: float
    about: Literal["queued", "warning", "interruption"]
    text: str


class Baseline(Model):
    """The last of these that has `ended` is the baseline: an interrupted one is taken again."""

    kind: Literal["baseline"] = "baseline"
    started: float
    ended: float | None = None
    cpu_seconds: float | None = added(None)
    """How much processor time the worker's machine used meanwhile, for each of its cores."""


class OfAttempt(Model):
    at: float
    stage: int
    attempt: int
    """Counts from 1."""


class Injected(OfAttempt):
    kind: Literal["injected"] = "injected"


class Hit(Model):
    at: float
    on: str
    job: str | None = None
    write: bool = added(False)


class Hits(OfAttempt):
    kind: Literal["hits"] = "hits"
    fault: int
    count: int
    """All hits so far."""
    first: int
    """The position of `hits[0]` among them. Records may overlap."""
    hits: list[Hit]


class Lifted(OfAttempt):
    """Ends an attempt, perhaps one with no `Injected`. Only the first for an attempt counts."""

    kind: Literal["lifted"] = "lifted"
    why: Ending
    detail: str = ""


class RolledBack(OfAttempt):
    kind: Literal["rolled_back"] = "rolled_back"
    leftovers: list[str]


class Verified(OfAttempt):
    """The wait for recovery is over: the system recovered, or `recover_within` and a window have passed."""

    kind: Literal["verified"] = "verified"


class Intents(Model):
    """Jobs `first`, `first + 1`... of a generator, recorded before they are sent. A restart is a new generator."""

    kind: Literal["intents"] = "intents"
    generator: int
    first: int
    due: list[float]
    mix: list[int] = Field(default_factory=list)
    """Each job's entry in the target's mix, if it has one."""
    replayed: list[dict[str, JsonValue]] = Field(default_factory=list)
    """For each replayed job, the variables that effects refer to, and `tenant`."""


class Outcomes(Model):
    """A job that has none once its generator has been replaced, or the run has closed, is an orphan."""

    kind: Literal["outcomes"] = "outcomes"
    generator: int
    through: float
    """Every job of this generator that ended before this time is now recorded. Written twice a second at least."""
    index: list[int]
    sent: list[float]
    ended: list[float]
    outcome: list[Outcome]
    accepted: list[bool]
    values: dict[int, dict[str, JsonValue]] = Field(default_factory=dict)
    """By index: what was captured, and the final `state`."""
    errors: dict[int, str] = Field(default_factory=dict)


class Sample(Model):
    kind: Literal["sample"] = "sample"
    at: float
    probe: str
    value: float | None
    error: str = ""


class Sighting(Model):
    """A request of one of this run's jobs, seen on a link."""

    at: float
    job: str
    on: str
    deadline: float | None = None
    """The seconds that the request said it had left."""
    content: int | None = added(None)
    """A checksum of the body, which tells a repeat from another message to the same address."""


class Write(Model):
    """A distinct write seen on a link, as a match that selects it again."""

    match: Match
    count: int
    processes: list[str]
    """The target's processes that made it."""


class ModelUse(Model):
    """What a call to a model asked for, and what it used."""

    model: str
    streamed: bool
    answered_by: Literal["provider", "recording", "fault", "cap"] = "provider"
    """`cap`: the run had spent all that it may, so the link refused the call."""
    took: float | None = None
    """Seconds until its reply was complete."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    """Both are missing where the reply gave no usage. Input includes cached tokens, and output includes reasoning."""
    dollars: float | None = None
    asks_for: list[str] = Field(default_factory=list)
    """The tools that the reply asks for, as the caller got it."""
    has_text: bool = False
    fault: ModelFailure | None = None
    kept_alive: bool = False
    """A stalled stream got keep-alives, so no timeout on a single read could end it."""

    @property
    def tokens(self) -> int | None:
        return (
            None if self.input_tokens is None or self.output_tokens is None else self.input_tokens + self.output_tokens
        )

    @property
    def spent(self) -> Spent:
        if self.answered_by != "provider":
            return Spent()
        uncounted = [self.model] if self.took is not None and self.tokens is None else []
        unpriced = [self.model] if self.tokens is not None and self.dollars is None else []
        return Spent(
            calls=1,
            measured=int(self.tokens is not None),
            tokens=self.tokens or 0,
            dollars=self.dollars or 0,
            uncounted=uncounted,
            unpriced=unpriced,
        )


class Call(Model):
    """One call on a link, and what became of it. A later record with the same `at` and `number` replaces it."""

    at: float
    number: int
    job: str | None = None
    guessed: bool = False
    """Nothing in it names the job. It was the only one running."""
    match: Match
    """Selects this call, and those that differ from it only in their ids."""
    write: bool
    process: str | None = None
    replica: str | None = None
    """As a kill's hit names it, such as `worker[1]`."""
    outcome: Literal["unanswered", "accepted", "refused", "injected", "uncommitted"] = "unanswered"
    """What the upstream answered, whether or not the caller heard it. An `injected` error kept it from the upstream."""
    expects_answer: bool = True
    gave_up_at: float | None = None
    """When the caller closed its connection while a fault kept the answer from it."""
    key: str | None = None
    """A digest of its idempotency key."""
    effect: str | None = None
    """The declared effect that it is."""
    content: dict[str, str] = Field(default_factory=dict)
    """Of a write: a digest of each field's value, by a digest of its name. Keys, nonces and times are left out."""
    resource: str | None = None
    """A digest of the id that the upstream gave to what the write made."""
    names: dict[str, str] = Field(default_factory=dict)
    """Digests of the other ids in the upstream's answer, as for `content`."""
    figures: str | None = None
    """A digest of the numbers in the upstream's answer."""
    names_job: bool = False
    repeat: Literal["unknown", "harmless", "overwrites", "adds", "changed_nothing"] = "unknown"
    """What the protocol says about doing it twice."""
    unheard: bool = False
    """A fault kept the upstream's answer from the caller."""
    use: ModelUse | None = added(None)
    queue: Literal["sends", "consumed", "delivers"] | None = added(None)
    """It put a message on a queue; it did, and the link saw a consumer get it; or it gave one to a consumer."""
    taken_off: bool = added(False)
    """The message that it delivered has left its queue for good."""
    unnamed: bool = added(False)
    """The fields of its answer have no names, so a new id in it may be that of the request."""


class Traffic(Model):
    """What crossed a link since the last such record. Recorded about twice a second."""

    kind: Literal["traffic"] = "traffic"
    at: float
    link: str
    requests: int
    round_trips: list[float] = Field(default_factory=list)
    """A bounded sample, in seconds."""
    sightings: list[Sighting] = Field(default_factory=list)
    sightings_dropped: int = 0
    writes: list[Write] = Field(default_factory=list)
    unread: list[Unread] = added([])
    calls: list[Call] = added([])
    calls_dropped: int = added(0)


class Refusal(Model):
    """A connection of an intercepted program that Drillyard did not let through."""

    host: str
    why: Literal["not_allowed", "live_key"]
    job: str | None = None


class FoundLink(Model):
    """A link that interception made for a destination that the target does not declare."""

    link: Link
    unreadable: str = ""
    """Why it passes its traffic on untouched."""


class Intercepted(Model):
    """What interception has seen since the last such record."""

    kind: Literal["intercepted"] = "intercepted"
    at: float
    by: Literal["kernel", "proxy_variables"]
    links: dict[str, FoundLink] = Field(default_factory=dict)
    refusals: list[Refusal] = Field(default_factory=list)


class Rows(Model):
    """Part of one reading of a source, by column. Parts with the same section, name and `at` are one reading.

    Rows of other runs are left out. Effects have `key`, their `each` columns and perhaps `at`; dispositions `key` and
    `status`; steps `key`, `step`, `started` and `ended`; invariants their own, cut to 1,000 rows. `key` and `each`
    values are text, and times are Unix seconds.
    """

    kind: Literal["rows"] = "rows"
    at: float
    section: Section
    name: str
    reading: Literal["baseline", "watch", "final"]
    """Invariants are read at the end of the baseline, and through the run (recorded only if violated)."""
    columns: dict[str, list[JsonValue]] = Field(default_factory=dict)
    error: str = ""


class Census(Model):
    """How many rows an effect's ledger held: before the load, at the end of the baseline, or at the final reading."""

    kind: Literal["census"] = "census"
    at: float
    effect: str
    when: Literal["start", "baseline", "final"]
    rows: int
    unmatched: int
    """Those that have neither the key nor the id of one of this run's jobs."""
    rows_hold_ids: bool = False
    """Rows that have a job's key also have its id, so a row under another key would be recognised."""


class FollowedUp(Model):
    """What the system said, at the end of the run, about accepted jobs that had not finished by their deadline."""

    kind: Literal["followed_up"] = "followed_up"
    at: float
    jobs: dict[str, Literal["ok", "failed", "unfinished", "unknown"]]
    """`unknown`: the system could not be asked."""
    states: dict[str, str] = Field(default_factory=dict)
    still_finishing: bool = False
    """The time ran out while such jobs were still finishing, so the rest may only be late."""


class Settled(Model):
    """Follows the final readings, whose `at` is this record's. Without it, none is known to be complete."""

    kind: Literal["settled"] = "settled"
    at: float
    horizon: float
    """Seconds from the end of the load to the final readings."""
    problems: list[str] = Field(default_factory=list)
    """Records still changing, traffic still held, `until` never met."""


class Closed(Model):
    """Always last."""

    kind: Literal["closed"] = "closed"
    at: float
    why: Literal["completed", "stopped", "refused", "broken"]
    detail: str = ""
    leftovers: list[str] = Field(default_factory=list)
    """What may not have been undone. It is empty only if the injector confirmed that nothing of this run is left."""


Record = (
    Opened
    | Note
    | Baseline
    | Injected
    | Hits
    | Lifted
    | RolledBack
    | Verified
    | Intents
    | Outcomes
    | Sample
    | Traffic
    | Intercepted
    | Rows
    | Census
    | FollowedUp
    | Settled
    | Closed
)
RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="kind")])
