"""Evidence written by script, for tests of the judge."""

from collections import defaultdict

from drillyard.judge.history.run import History
from drillyard.judge.verdict import judge
from drillyard.records import evidence as r
from drillyard.spec.drill import Drill
from drillyard.spec.target import Target

SLOW = {"kind": "latency", "link": "bank", "delay": "200ms"}
LINK = {"protocol": "http", "listen": "127.0.0.1:9001", "upstream": "127.0.0.1:9000"}
JOB = {"http": {"url": "http://127.0.0.1:8000/orders"}}
SOURCE = {"file": "ledger.jsonl", "job_id": "order"}


def shop(**fields):
    return Target.model_validate({"name": "shop", "links": {"bank": LINK}, "job": JOB, **fields})


def drill(**fields):
    plain = {"name": "slow-bank", "target": "shop", "load": {"rate": "10/s", "deadline": "5s"}, "baseline": "10s"}
    return Drill.model_validate({**plain, "stages": [{"name": "slow", "duration": "10s", "faults": [SLOW]}], **fields})


class Script:
    """A run at ten jobs a second. Each call goes on from where the last one ended."""

    def __init__(self, target=None, run_id="run", **fields):
        self.drill, self.target = drill(**fields), target or shop()
        self.history, self.records = History(), []
        self.now, self.generator, self.index, self.ids = 1000.0, 1, 0, []
        self.add(
            r.Opened(
                at=self.now, run_id=run_id, drill=self.drill, target=self.target, seed=1, job_prefix="j", version="1"
            )
        )

    def add(self, *records):
        for record in records:
            self.records.append(record)
            self.history.add(record)

    def jobs(self, count, outcome="ok", latency=0.02, *, accepted=False, values=None, mix=None, late=0.0):
        """`outcome`, `latency` and `values` may be functions of a job's place. An outcome of None is not recorded."""

        def each(value):
            return [value(place) if callable(value) else value for place in range(count)]

        due = [round(self.now + place / 10, 6) for place in range(count)]
        outcomes, latencies, first = each(outcome), each(latency), self.index
        self.now, self.index = round(self.now + count / 10, 6), first + count
        done = [place for place in range(count) if outcomes[place]]
        self.add(
            r.Intents(generator=self.generator, first=first, due=due, mix=[] if mix is None else each(mix)),
            r.Outcomes(
                generator=self.generator,
                through=self.now,
                index=[first + place for place in done],
                sent=[due[place] + late for place in done],
                ended=[due[place] + (5 if outcomes[place] == "timeout" else latencies[place]) for place in done],
                outcome=[outcomes[place] for place in done],
                accepted=[accepted] * len(done),
                values={first + place: value for place, value in enumerate(each(values)) if value},
            ),
            *(r.Traffic(at=at, link="bank", requests=0) for at in [*due[10::10], self.now]),
        )
        ids = [f"j-{self.generator}-{first + place}" for place in range(count)]
        self.ids += ids
        return ids

    def samples(self, values, probe="queue"):
        """Two a second."""
        for value in values:
            self.add(r.Sample(at=self.now + 0.25, probe=probe, value=value, error="refused" if value is None else ""))
            self.now += 0.5

    def baseline(self, count=100, *args, **how):
        started = self.now
        ids = self.jobs(count, *args, **how)
        self.add(r.Baseline(started=started, ended=self.now))
        return ids

    def inject(self, stage=0, attempt=1, hits=1):
        self.at = {"stage": stage, "attempt": attempt}
        self.add(
            r.Injected(at=self.now, **self.at), r.Hits(at=self.now, fault=0, count=hits, first=0, hits=[], **self.at)
        )

    def lift(self, why="completed", detail=""):
        self.add(
            r.Lifted(at=self.now, why=why, detail=detail, **self.at), r.RolledBack(at=self.now, leftovers=[], **self.at)
        )

    def verify(self, count=110, *args, **how):
        ids = self.jobs(count, *args, **how) if count else []
        self.add(r.Verified(at=self.now, **self.at))
        return ids

    def stage(self, count=100, *args, hits=1, why="completed", attempt=1, **how):
        """One attempt, and a recovery at once."""
        self.inject(attempt=attempt, hits=hits)
        ids = self.jobs(count, *args, **how)
        self.lift(why)
        self.verify(values=how.get("values") and {"state": "rejected"})
        return ids

    def restart(self, gap=3.0):
        self.generator, self.index, self.now = self.generator + 1, 0, self.now + gap

    def rows(self, section, name, rows, reading="final", error=""):
        """A row is a job's key, or a mapping of columns."""
        columns = defaultdict(list)
        for row in rows:
            for column, value in (row if isinstance(row, dict) else {"key": row}).items():
                columns[column].append(value)
        self.add(r.Rows(at=self.now, section=section, name=name, reading=reading, columns=columns, error=error))

    def close(self, why="completed", *, settled=True, problems=(), **more):
        if settled:
            self.add(r.Settled(at=self.now, horizon=5, problems=list(problems)))
        self.add(r.Closed(at=self.now, why=why, **more))
        return judge(self.history)


def run(count=100, *args, script=None, **how):
    """The result of a healthy baseline, and one stage with these jobs."""
    script = script or Script()
    script.baseline()
    script.stage(count, *args, **how)
    return script.close()


def failing(every, outcome="failed"):
    return lambda place: outcome if place % every == every - 1 else "ok"
