"""Runs made from records, so that every time and order in them is known."""

import random
from dataclasses import dataclass
from importlib.metadata import version

from drillyard.evidence import chain
from drillyard.judge import groups
from drillyard.judge.history.run import History
from drillyard.judge.verdict import judge
from drillyard.records import evidence as r
from drillyard.records.result import Result
from drillyard.spec.drill import Drill
from drillyard.spec.target import Target

START = 1_900_000_000.0
RATE = 10
TWICE, LOST, REFUSED = "dy-1-120", "dy-1-150", "dy-1-160"
STEPS = ("reserve", "charge", "confirm")


@dataclass
class Run:
    records: list
    history: History
    result: Result
    entries: list


def _target(steps):
    return Target.model_validate(
        {
            "name": "shop",
            "links": {"bank": {"protocol": "http", "listen": "127.0.0.1:1", "upstream": "127.0.0.1:2"}},
            "job": {"http": {"url": "http://127.0.0.1:3/orders"}},
            "effects": {"charge": {"file": "ledger.jsonl", "job_id": "order", "at": "at"}},
            "steps": {"file": "steps.jsonl", "job_id": "order"} if steps else None,
            "probes": {"queue": {"command": ["./queue"]}},
        }
    )


def _stage(start, attempt, why, hits):
    at = {"stage": 0, "attempt": attempt}
    end = start + (10 if why == "completed" else 3)
    return [
        r.Injected(at=start, **at),
        r.Hits(at=end, fault=0, count=len(hits), first=0, hits=hits, **at),
        r.Lifted(at=end, why=why, **at),
        r.RolledBack(at=end + 0.1, leftovers=[], **at),
        r.Verified(at=end + 4, **at),
    ]


def run(ending="fail", *, run_id="r1", name="lost-reply", text="", steps=True, delay=0.2, day=0, rate=RATE, **opened):
    """Ten seconds of baseline, ten of lost replies and five of recovery.

    `ending` is pass, fail, inconclusive (the fault hits nothing), interrupted or stopped. `text` is put wherever a
    user's or a target's words can go.
    """
    zero, dice = START + day * 86400, random.Random(1)
    stage = {"name": text or "lose-replies", "duration": "10s", "faults": [{"kind": "drop_reply", "link": "bank"}]}
    drill = {
        "name": name,
        "hypothesis": text or "A lost reply delays an order, and none is charged twice.",
        "target": "shop",
        "load": {"rate": f"{rate}/s", "deadline": "2s"},
        "baseline": "10s",
        "window": "2s",
        "stages": [stage],
        "expect": ["success_rate >= 90%", "p50 <= baseline * 2 + 1s"],
    }
    began = 18 if ending == "interrupted" else 10
    due = [zero + index / rate for index in range((began + 15) * rate)]
    ids = [f"dy-1-{index}" for index in range(len(due))]
    faulted = [began <= at - zero < began + 10 for at in due]
    took = [0.03 + dice.random() * 0.02 + delay * slow for slow in faulted]
    outcome = ["ok"] * len(due)
    charges = [(job, at + 0.02) for job, at in zip(ids, due, strict=True)]
    passed = [
        (job, step, at + n / 100 + 0.002, at + n / 100 + 0.007)
        for job, at in zip(ids, due, strict=True)
        for n, step in enumerate(STEPS)
    ]
    on = text or "POST /charge"
    seen = [r.Sighting(at=at + 0.01, job=job, on=on) for job, at in zip(ids, due, strict=True)]
    hits = (
        []
        if ending == "inconclusive"
        else [r.Hit(at=due[began * rate + 20] + 0.025, on=on, job=ids[began * rate + 20])]
    )
    errors = {}
    if ending == "fail":
        took[120], took[150], outcome[150], outcome[160] = 1.05, 2.0, "timeout", "failed"
        errors = {160: text or "HTTP 409", 120: text} if text else {160: "HTTP 409"}
        seen.append(r.Sighting(at=due[120] + 1.01, job=TWICE, on=on))
        # The ledger is out of order, as a query's rows may be.
        charges = [(TWICE, due[120] + 1.02), *(row for row in charges if row[0] not in (LOST, REFUSED))]
        passed = [row for row in passed if row[0] not in (LOST, REFUSED)]
        passed += [(LOST, "reserve", due[150] + 0.002, due[150] + 0.007), (LOST, "charge", due[150] + 0.012, None)]
    end = due[-1] + 3

    def rows(section, source, names, values):
        columns = dict(zip(names, map(list, zip(*values, strict=True)), strict=True))
        return r.Rows(at=end, section=section, name=source, reading="final", columns=columns)

    records = [
        r.Opened(
            **{"version": version("drillyard"), "command": ["run", text or "lost-reply.yaml"], **opened},
            at=zero - 1,
            run_id=run_id,
            drill=Drill.model_validate(drill),
            target=_target(steps),
            seed=7,
            job_prefix="dy",
        ),
        r.Baseline(started=zero, ended=zero + 10),
        r.Intents(generator=1, first=0, due=due),
        *(_stage(zero + 10, 1, "interrupted", []) if ending == "interrupted" else []),
        *_stage(zero + began, 1 + (ending == "interrupted"), "stopped" if ending == "stopped" else "completed", hits),
        r.Outcomes(
            generator=1,
            through=end,
            index=list(range(len(due))),
            sent=[at + 0.001 for at in due],
            ended=[at + seconds for at, seconds in zip(due, took, strict=True)],
            outcome=outcome,
            accepted=[it != "failed" for it in outcome],
            errors=errors,
        ),
        r.Traffic(at=end, link="bank", requests=len(seen), sightings=seen),
        *(
            r.Sample(at=at, probe="queue", value=2 + 5 * slow)
            for at, slow in zip(due[::rate], faulted[::rate], strict=True)
        ),
        rows("effects", "charge", ("key", "at"), charges),
        *(
            [rows("steps", "steps", ("key", "step", "started", "ended"), [(a, text or b, *c) for a, b, *c in passed])]
            if steps
            else []
        ),
        r.Settled(at=end, horizon=3),
        r.Closed(at=end + 1, why="stopped" if ending == "stopped" else "completed"),
    ]
    return of(records)


def of(records):
    history, entries, head = History(), [], chain.START
    for seq, record in enumerate(records, 1):
        body = chain.encode(record)
        head = chain.extend(head, body)
        entries.append(chain.Entry(seq, record.kind, body, head))
        history.add(entries[-1].record())
    return Run(records, history, judge(history).model_copy(update={"evidence_head": head}), entries)


def suite(*endings, **options):
    """The suite's result, and its runs by id."""
    runs = {
        f"s1.{number}": run(ending, run_id=f"s1.{number}", name=f"case-{number}", parent="s1", **options)
        for number, ending in enumerate(endings, 1)
    }
    return groups.suite("s1", "nightly", [member.result for member in runs.values()]), runs
