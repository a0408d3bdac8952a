"""Simulated systems whose true behaviour is known, and the evidence that a drill of each would record."""

import heapq
import math
import random
from dataclasses import dataclass, field

from drillyard.judge.history.run import History
from drillyard.records import evidence as r
from drillyard.spec.drill import Drill
from drillyard.spec.target import Target

WINDOW, DELAY, RECOVER_WITHIN = 1.0, 0.2, 4.0
FAULTS = {
    "error": {"kind": "error", "link": "bank"},
    "latency": {"kind": "latency", "link": "bank", "delay": f"{DELAY}s"},
    "drop_reply": {"kind": "drop_reply", "link": "bank", "max_hits": 3},
    "kill": {"kind": "kill", "process": "worker"},
}
HARMS = {
    "error": ["fails", "lost", "charged though refused"],
    "latency": ["amplified", "stays slow", "relapses"],
    "drop_reply": ["duplicate", "new id"],
    "kill": ["stuck", "lost", "duplicate"],
}


@dataclass
class Job:
    due: float
    ended: float
    outcome: str = "ok"
    hit_at: float | None = None
    rows: list[tuple[float, bool]] = field(default_factory=list)
    """When each was written, and whether it has the key that the job was told."""


class System:
    """Each job works, calls the bank at some point, and works on. `harm` is None for a sound system."""

    def __init__(self, seed):
        dice = self.dice = random.Random(seed)
        self.fault = dice.choice(list(FAULTS))
        self.harm = dice.choice(HARMS[self.fault]) if seed % 2 else None
        self.stage = dice.choice([1.0, 2.0, 4.0])
        self.rate = dice.choice([40, 60]) / self.stage
        self.length = math.exp(dice.uniform(math.log(0.01), math.log(10 * self.stage)))
        self.shape = dice.choice(["constant", "spread", "two kinds", "queue"])
        self.call_at = dice.choice([0.0, 0.5, 1.0])
        self.captured = dice.random() < 0.5 or self.harm in ("new id", "charged though refused")
        self.rows_hold_ids = dice.random() < 0.5
        self.shared = dice.random() < 0.3
        self.rotated = not self.harm and dice.random() < 0.1
        self.crashes = dice.random() < 0.1
        self.waits_for_baseline = dice.random() < 0.9
        if self.harm in ("amplified", "stays slow", "relapses") and self.shape == "two kinds":
            self.shape = "spread"  # Slowed fast jobs hide among slow ones, so no median shows the harm.
        self.longest = self.length * (6 if self.shape == "queue" else 2) + 2 * DELAY
        self.deadline = 20 * self.longest

    @property
    def hidden(self):
        """A few rows that have no job's key or id, among other people's rows, cannot be told from theirs."""
        return self.harm == "new id" and self.shared and not self.rows_hold_ids

    def __repr__(self):
        return str({name: value for name, value in vars(self).items() if name != "dice"})

    def _lengths(self):
        dice, servers = self.dice, [0.0] * max(round(self.rate * self.length / 0.6), 1)
        due = 0.0
        while True:
            if self.shape == "queue":
                start = max(heapq.heappop(servers), due)
                heapq.heappush(servers, end := start + self.length * min(dice.expovariate(1), 3))
                took = min(end - due, 6 * self.length)
            elif self.shape == "two kinds":
                took = self.length if dice.random() < 0.2 else 0.01
            else:
                took = self.length * (dice.uniform(0.7, 1.3) if self.shape == "spread" else 1)
            yield due, took
            due += 1 / self.rate

    def _run(self, due, took, spans, hits):
        call = due + took * self.call_at
        job = Job(due, due + took, rows=[(call, True)])
        span = next((span for span in spans if span[0] <= call < span[1]), None)
        if self.fault == "kill":
            span = next((span for span in spans if due <= span[0] + 0.5 < due + took + 1 / self.rate), None)
        since = due - spans[-1][1]
        if (self.harm == "stays slow" and since >= 0) or (self.harm == "relapses" and since >= WINDOW * 1.2):
            job.ended = due + 17 * max(took, 0.02, self.length)
        if not span or (self.fault == "drop_reply" and hits.count(span) == 3):
            return job
        hits.append(span)
        job.hit_at, job.ended = span[0] + 0.5 if self.fault == "kill" else call, job.ended + DELAY
        if self.harm == "fails":
            job.outcome, job.rows = "unknown", []
        elif self.harm == "lost":
            job.rows = []
        elif self.harm == "charged though refused":
            job.outcome, job.rows = "failed", [(call, False)]
        elif self.harm == "amplified":
            job.ended += 4 * self.longest
        elif self.harm in ("duplicate", "new id"):
            job.rows.append((call + DELAY, self.harm == "duplicate"))
        elif self.harm == "stuck":
            job.outcome, job.ended = "timeout", due + self.deadline
        return job

    def history(self):
        baseline_end = 40 / self.rate
        start = baseline_end + (self.longest if self.waits_for_baseline else 0.01)
        spans = [(start, start + self.stage)]
        if self.crashes:
            again = start + self.stage / 2 + self.longest + 2 * WINDOW + 0.5
            spans = [(start, start + self.stage / 2 + 0.01), (again, again + self.stage)]
        end = spans[-1][1] + RECOVER_WITHIN + 2 * WINDOW + 0.5
        jobs, hits = [], []
        for due, took in self._lengths():
            if due > end:
                break
            jobs.append(self._run(due, took, spans, hits))
        history = History()
        for record in self._records(jobs, baseline_end, spans, end):
            history.add(record)
        return history

    def _records(self, jobs, baseline_end, spans, end):
        source = {"file": "ledger", "job_id": "order", "equals": "{order}" if self.captured else "{job_id}"}
        link = {"protocol": "http", "listen": "127.0.0.1:1", "upstream": "127.0.0.1:2"}
        drill = Drill(
            name="truth",
            target="system",
            load={"rate": f"{self.rate}/s", "deadline": f"{self.deadline:.3f}s"},
            window=f"{WINDOW}s",
            recover_within=f"{RECOVER_WITHIN}s",
            stages=[{"name": "s", "duration": f"{self.stage}s", "faults": [FAULTS[self.fault]]}],
            expect=["success_rate >= 90%", f"p50 <= baseline * 3 + {2 * DELAY}s"],
        )
        target = Target(name="system", links={"bank": link}, effects={"charge": source})
        final = max(job.ended for job in jobs) + 1
        yield r.Opened(at=0, run_id="r", drill=drill, target=target, seed=0, job_prefix="j", version="")
        yield r.Baseline(started=0, ended=baseline_end)
        for number, (start, stop) in enumerate(spans, 1):
            at = {"stage": 0, "attempt": number}
            hits = [
                r.Hit(at=job.hit_at, on="POST /charges", job=None if self.fault == "kill" else f"j-1-{index}")
                for index, job in enumerate(jobs)
                if job.hit_at is not None and start <= job.hit_at < stop
            ]
            yield r.Injected(at=start, **at)
            yield r.Hits(at=stop, fault=0, count=len(hits), first=0, hits=hits, **at)
            yield r.Lifted(at=stop, why="completed" if number == len(spans) else "interrupted", **at)
            yield r.Verified(at=end if number == len(spans) else spans[number][0] - 0.01, **at)
        yield from (r.Traffic(at=at, link="bank", requests=1) for at in range(0, int(end) + 3, 2))
        told = [self.captured and job.outcome in ("ok", "timeout") for job in jobs]
        yield r.Intents(generator=1, first=0, due=[job.due for job in jobs])
        yield r.Outcomes(
            generator=1,
            through=final,
            index=list(range(len(jobs))),
            sent=[job.due for job in jobs],
            ended=[job.ended for job in jobs],
            outcome=[job.outcome for job in jobs],
            accepted=[job.outcome == "timeout" for job in jobs],
            values={index: {"order": f"o{index}"} for index in range(len(jobs)) if told[index]},
        )
        if stuck := {f"j-1-{index}": "unfinished" for index, job in enumerate(jobs) if job.outcome == "timeout"}:
            yield r.FollowedUp(at=final, jobs=stuck)
        yield from self._ledger(jobs, spans[0][0], final, baseline_end / 2 if self.rotated else -1)
        yield r.Settled(at=final, horizon=1)
        yield r.Closed(at=final, why="completed")

    def _ledger(self, jobs, first_fault, final, rotated_at):
        keys, by_id, nobodys = [], [], 0
        for index, job in enumerate(jobs):
            for keyed in (keyed for at, keyed in job.rows if at > rotated_at):
                if keyed or self.rows_hold_ids:
                    keys.append((f"o{index}" if self.captured else f"j-1-{index}") if keyed else None)
                    by_id.append(None if keyed else f"j-1-{index}")
                else:
                    nobodys += 1
        others, at = [], 0.0
        while self.shared and (at := at + self.dice.uniform(0.1, 0.3)) < final:
            others.append(at)
        before = sum(at < first_fault for at in others)
        census = {"effect": "charge", "rows_hold_ids": self.rows_hold_ids}
        yield r.Census(at=0, when="start", rows=0, unmatched=0, **census)
        yield r.Census(at=first_fault, when="baseline", rows=before, unmatched=before, **census)
        unmatched = len(others) + nobodys
        yield r.Census(at=final, when="final", rows=len(keys) + unmatched, unmatched=unmatched, **census)
        columns = {"key": keys, r.JOB_COLUMN: by_id}
        yield r.Rows(at=final, section="effects", name="charge", reading="final", columns=columns)
