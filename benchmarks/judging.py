"""The time and memory that judging a million jobs takes, beside the time to parse their records as plain JSON.

python benchmarks/judging.py [--jobs N] [--own-ids]
"""

import argparse
import json
import resource
import sys
import time
from collections.abc import Iterator

import numpy as np

from drillyard.judge.history.run import History
from drillyard.judge.verdict import judge
from drillyard.records import evidence as records
from drillyard.spec.drill import Drill
from drillyard.spec.target import Target

RATE = 2000
PREFIX = "dy0123456789"


def evidence(count: int, own_ids: bool) -> Iterator[records.Record]:
    """Two effects a job. One job is charged twice, and one is lost."""
    length = count / RATE
    source = {"file": "ledger.jsonl", "job_id": "order"} | ({"equals": "{order}"} if own_ids else {})
    job = {"http": {"url": "http://127.0.0.1:8000/", "capture": {"order": "$.id"}}}
    target = Target.model_validate({"name": "shop", "job": job, "effects": {"charge": source, "ship": source}})
    drill = Drill.model_validate(
        {
            "name": "a-million",
            "target": "shop",
            "load": {"rate": f"{RATE}/s"},
            "window": "1s",
            "stages": [{"name": "slow", "faults": [{"kind": "pause", "process": "bank"}]}],
            "expect": ["success_rate >= 99%", "p95 <= baseline * 1.5", "p99 <= 1s"],
        }
    )
    random, attempt = np.random.default_rng(1), {"stage": 0, "attempt": 1}

    def key(index: int) -> str:
        return f"order-{index:012}" if own_ids else f"{PREFIX}-1-{index}"

    yield records.Opened(at=0, run_id="r", drill=drill, target=target, seed=1, job_prefix=PREFIX, version="")
    yield records.Baseline(started=0, ended=length / 10)
    yield records.Injected(at=length / 10, **attempt)
    yield records.Hits(at=length / 10, fault=0, count=1, first=0, hits=[], **attempt)
    for first in range(0, count, 1000):
        index = np.arange(first, min(first + 1000, count))
        due = index / RATE
        yield records.Intents(generator=1, first=first, due=due.tolist())
        yield records.Outcomes(
            generator=1,
            through=due[-1],
            index=index.tolist(),
            sent=due.tolist(),
            ended=(due + random.lognormal(-4, 0.5, len(due))).tolist(),
            outcome=["ok"] * len(due),
            accepted=[False] * len(due),
            values={each: {"order": key(each)} for each in index.tolist()} if own_ids else {},
        )
    yield records.Lifted(at=length * 0.9, why="completed", **attempt)
    yield records.Verified(at=length, **attempt)
    for name in target.effects:
        for first in range(0, count, 10_000):
            keys = [key(each) for each in range(first, min(first + 10_000, count)) if each != count // 2]
            keys += [key(7)] if name == "charge" and not first else []
            yield records.Rows(at=length, section="effects", name=name, reading="final", columns={"key": keys})
    yield records.Settled(at=length, horizon=5)
    yield records.Closed(at=length, why="completed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--own-ids", action="store_true", help="join on an id that the system chose")
    options = parser.parse_args()
    history, folding, parsing = History(), 0.0, 0.0
    for record in evidence(options.jobs, options.own_ids):
        stored = record.model_dump_json()
        began = time.process_time()
        json.loads(stored)
        parsed = time.process_time()
        history.add(records.RECORD.validate_json(stored))
        parsing, folding = parsing + parsed - began, folding + time.process_time() - parsed
    began = time.process_time()
    result = judge(history)
    judging = time.process_time() - began
    assert result.effects.duplicates == [f"{PREFIX}-1-7"], result.effects
    assert result.effects.omissions == [f"{PREFIX}-1-{options.jobs // 2}"], result.effects
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    print(f"{options.jobs:,} jobs with two effects each, in CPU seconds")
    print(f"read and fold {folding:.1f} s, judge {judging:.1f} s, peak memory {peak:.0f} MB")
    print(f"together {(folding + judging) / parsing:.1f} times json.loads of the same records ({parsing:.1f} s)")


if __name__ == "__main__":
    main()
