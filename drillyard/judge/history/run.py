"""A run's records, folded into the form that is judged."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from drillyard.errors import Invalid
from drillyard.judge.history.jobs import PENDING, JobLog, Jobs
from drillyard.judge.history.series import Attempt, FaultHits, LinkTraffic, Reading, Samples
from drillyard.judge.stats.columns import MISSING, Codes, Flags, Positions, Texts
from drillyard.records import evidence
from drillyard.spec import templates
from drillyard.spec.drill import Drill, Load
from drillyard.spec.faults import Fault, Latency
from drillyard.spec.sources import JobSource
from drillyard.spec.target import Link, Target

__all__ = ["Attempt", "History"]

_FEWEST_ROUND_TRIPS = 5
_TEXT_COLUMNS = {"dispositions": {"key", "status"}, "steps": {"key", "step"}}


class History:
    def __init__(self) -> None:
        self._opened: evidence.Opened | None = None
        self.baseline: evidence.Baseline | None = None
        """The last one that ended or, until one has, the one under way."""
        self.baselines_taken = 0
        self.first_rules = False
        """Judge it by the rules of 0.1.0, so that a result which that release stored can be verified."""
        self.census: dict[tuple[str, str], evidence.Census] = {}
        self.followed_up: evidence.FollowedUp | None = None
        self.settled: evidence.Settled | None = None
        self.closed: evidence.Closed | None = None
        self.notes: list[evidence.Note] = []
        self.texts = Texts()
        self.log = JobLog(self.texts, "", 0.0, [])
        self.samples: defaultdict[str, Samples] = defaultdict(Samples)
        self.traffic: defaultdict[str, LinkTraffic] = defaultdict(LinkTraffic)
        self.intercepted_by: str | None = None
        self.found_links: dict[str, evidence.FoundLink] = {}
        self.refusals: list[evidence.Refusal] = []
        self._attempts: dict[tuple[int, int], Attempt] = {}
        self._readings: defaultdict[tuple[str, str], dict[tuple[str, float], Reading]] = defaultdict(dict)
        self._jobs: Jobs | None = None
        self._keys: dict[str, Codes] = {}

    def add(self, record: evidence.Record) -> None:
        match record:
            case evidence.Opened() if self._opened is None:
                self._opened, self.first_rules = record, record.version == "0.1.0"
                mix = self.target.job.mix if self.target.job else []
                self.log = JobLog(self.texts, record.job_prefix, self.load.deadline if self.load else 0.0, mix)
            case evidence.Note():
                self.notes.append(record)
            case evidence.Baseline():
                self.baselines_taken += record.ended is not None
                if record.ended is not None or not self.baseline_span:
                    self.baseline = record
            case evidence.Census():
                self.census[record.effect, record.when] = record
            case evidence.FollowedUp():
                self.followed_up = record
            case evidence.Intents():
                self.log.intend(record)
                self._jobs, self._keys = None, {}
            case evidence.Outcomes():
                self.log.conclude(record)
                self._jobs, self._keys = None, {}
            case evidence.Sample():
                self.samples[record.probe].add(record)
            case evidence.Traffic():
                self.traffic[record.link].add(record, self.texts, self.log.number_of, before_faults=not self._attempts)
            case evidence.Intercepted():
                self.intercepted_by = record.by
                self.found_links |= record.links
                self.refusals += record.refusals
            case evidence.Rows():
                self._add_rows(record)
            case evidence.Settled():
                self.settled = record
            case evidence.Closed() if self.closed is None:
                self.closed, self.log.closed, self._jobs = record, True, None
            case evidence.OfAttempt():
                self._add_to_attempt(record)

    def _add_to_attempt(self, record: evidence.OfAttempt) -> None:
        if not 0 <= record.stage < len(self.drill.stages):
            raise Invalid(f"the evidence is damaged: it names stage number {record.stage}, which the drill lacks")
        key = (record.stage, record.attempt)
        if key not in self._attempts:
            self._attempts[key] = Attempt(*key, [FaultHits() for _ in self.drill.stages[record.stage].faults])
        attempt = self._attempts[key]
        match record:
            case evidence.Injected():
                attempt.injected = attempt.injected or record
            case evidence.Hits():
                attempt.faults[record.fault].add(record, self.texts, self.log.number_of)
            case evidence.Lifted():
                attempt.lifted = attempt.lifted or record
            case evidence.RolledBack():
                attempt.rolled_back = record
            case evidence.Verified():
                attempt.verified = record

    def _add_rows(self, record: evidence.Rows) -> None:
        effect = self.target.ledgers.get(record.name)
        text_columns = _TEXT_COLUMNS.get(record.section, {"key", evidence.JOB_COLUMN, *(effect.each if effect else ())})
        readings = self._readings[record.section, record.name]
        reading = readings.setdefault((record.reading, record.at), Reading(record.at, record.reading))
        reading.add(record, self.texts, text_columns)

    @property
    def opened(self) -> evidence.Opened:
        if self._opened is None:
            raise Invalid("the evidence is damaged: it does not begin with the record that opens a run")
        return self._opened

    @property
    def is_open(self) -> bool:
        """Whether `opened` is there yet."""
        return self._opened is not None

    @property
    def drill(self) -> Drill:
        return self.opened.drill

    @property
    def target(self) -> Target:
        """An empty one, where the run was refused because its target is not registered."""
        return self.opened.target or Target(name="unregistered")

    @property
    def links(self) -> dict[str, Link]:
        """Those that the target declares, and those that interception made."""
        return {name: found.link for name, found in self.found_links.items()} | self.target.links

    @property
    def load(self) -> Load | None:
        return self.drill.load if isinstance(self.drill.load, Load) else None

    @property
    def baseline_span(self) -> tuple[float, float] | None:
        if self.baseline is None or self.baseline.ended is None:
            return None
        return self.baseline.started, self.baseline.ended

    @property
    def attempts(self) -> list[Attempt]:
        return [self._attempts[key] for key in sorted(self._attempts)]

    def attempt(self, stage: int, attempt: int) -> Attempt | None:
        return self._attempts.get((stage, attempt))

    @property
    def first_fault_at(self) -> float:
        return min((attempt.injected.at for attempt in self._attempts.values() if attempt.injected), default=np.inf)

    def earlier_faults_ended(self, stage: int, attempt: int) -> float:
        """Jobs that were due before this belong to an earlier attempt's faults, and may still be timing out."""
        earlier = [other for other in self.attempts if (other.stage, other.number) < (stage, attempt)]
        if not earlier or not earlier[-1].lifted:
            return self.baseline.started if self.baseline else 0.0
        lifted, verified = earlier[-1].lifted, earlier[-1].verified
        return max(lifted.at, verified.at - self.drill.window) if verified else lifted.at

    def stage_at(self, time: float) -> str | None:
        """The name of the stage whose faults were the last to be injected by then."""
        begun = [attempt.stage for attempt in self.attempts if attempt.injected and attempt.injected.at <= time]
        return self.drill.stages[begun[-1]].name if begun else None

    @property
    def generators(self) -> list[int]:
        return self.log.generators

    @property
    def job_count(self) -> int:
        return len(self.log)

    @property
    def through(self) -> float:
        return self.log.through

    @property
    def jobs(self) -> Jobs:
        """All of them, unsent and orphaned ones too."""
        if self._jobs is None:
            self._jobs = self.log.between(-np.inf, np.inf)
        return self._jobs

    def ids(self, jobs: Jobs) -> list[str]:
        return list(self.log.ids(jobs))

    def positions(self, job_ids: Iterable[str]) -> Positions:
        """Where these jobs stand in `jobs`, or MISSING."""
        return self.jobs.positions(np.fromiter(map(self.log.number_of, job_ids), np.int64))

    def pending(self, now: float) -> int:
        """How many jobs of the present generator are due by `now` and have no outcome."""
        if not self.load:
            return 0
        oldest = min(now, self.through) - 2 * self.load.deadline
        return int(np.count_nonzero(self.log.between(oldest, now).outcome == PENDING))

    def of_tenant(self, jobs: Jobs, tenant: str) -> Jobs:
        return jobs[self.log.variable(jobs, "tenant") == self.texts.code(tenant)]

    def link_jitter(self, link: str) -> float | None:
        """The standard deviation of the link's round trips in the baseline."""
        if not self.baseline_span or link not in self.traffic:
            return None
        traffic = self.traffic[link]
        trips = traffic.trip.values[traffic.trip_at.values >= self.baseline_span[0]]
        return float(trips.std(ddof=1)) if len(trips) >= _FEWEST_ROUND_TRIPS else None

    def relative_delay(self, fault: Fault) -> float | None:
        """What a fault's `times_jitter` comes to, if it has one and the jitter was measured."""
        if isinstance(fault, Latency) and fault.times_jitter and (jitter := self.link_jitter(fault.link)):
            return fault.times_jitter * jitter
        return None

    def readings(self, section: evidence.Section, name: str) -> list[Reading]:
        return sorted(self._readings.get((section, name), {}).values(), key=lambda reading: reading.at)

    def final(self, section: evidence.Section, name: str) -> Reading | None:
        """The reading that the run settled on. In a run that never settled, the last one begun."""
        finals = [reading for reading in self.readings(section, name) if reading.reading == "final"]
        if self.settled:
            finals = [reading for reading in finals if reading.at == self.settled.at]
        return finals[-1] if finals else None

    def keys(self, source: JobSource) -> Codes:
        """What `equals` renders to for each of `jobs`. MISSING where the job lacks a value for it."""
        if source.equals not in self._keys:
            names = sorted(templates.names(source.equals))
            if len(names) == 1 and source.equals == f"{{{names[0]}}}":
                self._keys[source.equals] = self.log.variable(self.jobs, names[0])
            else:
                self._keys[source.equals] = self.texts.codes(self._render(source.equals, names))
        return self._keys[source.equals]

    def _render(self, template: str, names: list[str]) -> Iterator[str | None]:
        # The template is parsed once, into a format string, and not once for each job.
        marked = templates.render_text(template, {name: f"\0{place}\0" for place, name in enumerate(names)})
        form = re.sub(r"\0(\d+)\0", r"{\1}", marked.replace("{", "{{").replace("}", "}}"))
        columns = [self._values(name) for name in names] or [iter([""] * len(self.jobs))]
        for values in zip(*columns, strict=True):
            yield None if None in values else form.format(*values)

    def _values(self, name: str) -> Iterator[str | None]:
        if name == "job_id":
            return self.log.ids(self.jobs)
        return (None if code == MISSING else self.texts[code] for code in self.log.variable(self.jobs, name).tolist())

    def join_keys(self, source: JobSource) -> set[str]:
        """The values of the source's `job_id` column that belong to this run."""
        return {self.texts[code] for code in self.keys(source).tolist() if code != MISSING}

    def owners(self, source: JobSource, reading: Reading) -> Positions:
        """For each row, the position in `jobs` of the one job that it belongs to, or MISSING."""
        keys = self.keys(source)
        joinable = np.flatnonzero(self.joinable(source))
        owner = np.full(len(self.texts) + 1, MISSING, np.int32)
        owner[keys[joinable]] = joinable
        return owner[reading.codes["key"].values].astype(np.int64)

    def joinable(self, source: JobSource) -> Flags:
        """Which of `jobs` have a key, and share it with no other."""
        keys = self.keys(source)
        return np.asarray((keys != MISSING) & (np.bincount(keys + 1)[keys + 1] == 1))
