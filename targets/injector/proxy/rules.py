"""The faults and triggers that are on at a link, arranged for the protocols to consult."""

from collections.abc import Iterable, Sequence

from drillyard.spec.faults import Moment
from drillyard.targets.injector.proxy.fault import AnyFault
from drillyard.targets.injector.proxy.matching import Jobs
from drillyard.targets.injector.proxy.message import Message, Passage, Way
from drillyard.targets.injector.proxy.trigger import Trigger

Rule = AnyFault | Trigger


class Rules:
    def __init__(self) -> None:
        self.jobs = Jobs("")
        self._general: dict[str, Rule] = {}
        self._by_job: dict[str, dict[str, Rule]] = {}
        """Those that are aimed at one job. A message meets only its own job's, however many there are."""
        self._job_of: dict[str, str] = {}
        self._arrange()

    def put(self, key: str, rule: Rule, job: str | None = None) -> None:
        self.remove(key)
        if job is None:
            self._general[key] = rule
        else:
            self._job_of[key], self._by_job.setdefault(job, {})[key] = job, rule
        self._arrange()

    def remove(self, key: str) -> None:
        if (job := self._job_of.pop(key, None)) is None:
            rule = self._general.pop(key, None)
        else:
            rule = self._by_job[job].pop(key)
            if not self._by_job[job]:
                del self._by_job[job]
        if rule is None:
            return
        self._arrange()
        if isinstance(rule, Trigger):
            rule.active = False
        else:
            rule.lift()

    def clear(self) -> None:
        for key in [*self._general, *self._job_of]:
            self.remove(key)

    def apply(self, passage: Passage) -> Passage:
        for fault in self._on_messages:
            fault.offer(passage)
        if self._by_job:
            message = passage.message
            for rule in self._of_jobs(filter(None, [message, passage.cause, *(message.commits or ())])):
                if not isinstance(rule, Trigger):
                    rule.offer(passage)
        return passage

    def slow_down_answer(self, refused: Passage) -> None:
        """The error that a link gives in the upstream's place is delayed or paced as any other reply would be."""
        reply = Passage(refused.message, "reply")
        for fault in self._faults_for(refused.message):
            if fault.spec.outcome in ("delay", "hold", "pace"):
                fault.offer(reply)
        refused.waits, refused.paces = refused.waits + reply.waits, [*refused.paces, *reply.paces]
        refused.aside = refused.aside or reply.aside

    def editors(self, message: Message, way: Way) -> list[AnyFault]:
        """The faults that will want its body."""
        return [
            f
            for f in self._faults_for(message)
            if f.edits and way in f.ways and f.matches(message) and f.picks(message)
        ]

    def _faults_for(self, message: Message) -> list[AnyFault]:
        return [*self._on_messages, *(it for it in self._of_jobs([message]) if not isinstance(it, Trigger))]

    def triggered(self, moment: Moment, messages: Sequence[Message]) -> list[tuple[Trigger, Message]]:
        triggers = [*self._triggers, *(it for it in self._of_jobs(messages) if isinstance(it, Trigger))]
        return [(t, message) for t in triggers if t.moment == moment and (message := t.select(messages))]

    def _of_jobs(self, messages: Iterable[Message]) -> list[Rule]:
        jobs = dict.fromkeys(map(self.jobs.find_or_guess, messages)) if self._by_job else {}
        return [rule for job in jobs for rule in self._by_job.get(job or "", {}).values()]

    def _arrange(self) -> None:
        faults = [rule for rule in self._general.values() if not isinstance(rule, Trigger)]
        self._triggers = [rule for rule in self._general.values() if isinstance(rule, Trigger)]
        self._on_messages = [fault for fault in faults if not fault.on_wire]
        self.on_wire = [fault for fault in faults if fault.on_wire]
        """Act on bytes, whatever they say."""
        self.on_opaque = [fault for fault in faults if fault.on_bytes and not fault.matchers]
        """Act on a connection that cannot be read."""
        self.active = bool(self._general or self._by_job)
        self.intercepting = bool(self._on_messages or self._triggers or self._by_job)
