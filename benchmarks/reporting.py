"""The HTML report of a million-job run: its time, its size, and whether it keeps single slow jobs.

    python benchmarks/reporting.py [JOBS]

The clock runs from the stored text of the records to the written file, Matplotlib's import included. The time to
fetch that text from PostgreSQL is not in it. Exits 1 beyond 15 s or 3 MB, or if a spike is lost.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from drillyard.evidence import chain
from drillyard.judge.history.run import History
from drillyard.judge.verdict import judge
from drillyard.records import evidence as r
from drillyard.report import files
from drillyard.report.timeline import timeline
from drillyard.spec.drill import Drill
from drillyard.spec.target import Target

START, RATE, BATCH = 1_900_000_000.0, 1000, 500
TARGET = {
    "name": "shop",
    "links": {"bank": {"protocol": "http", "listen": "127.0.0.1:1", "upstream": "127.0.0.1:2"}},
    "job": {"http": {"url": "http://127.0.0.1:3/orders"}},
    "effects": {"charge": {"file": "ledger.jsonl", "job_id": "order"}},
    "probes": {"queue": {"command": ["./queue"]}},
}


def evidence(jobs, spikes):
    """A third each of baseline, fault and recovery. One job in a thousand is charged twice during the fault."""
    third = jobs // 3 // RATE
    stage = {"name": "slow", "duration": f"{third}s", "faults": [{"kind": "latency", "link": "bank", "delay": "50ms"}]}
    drill = {"name": "million", "target": "shop", "load": {"rate": f"{RATE}/s"}, "stages": [stage]}
    due = START + np.arange(jobs) / RATE
    faulted = (due >= START + third) & (due < START + 2 * third)
    took = np.random.default_rng(1).lognormal(np.log(0.02), 0.3, jobs) + 0.05 * faulted
    took[list(spikes)] = list(spikes.values())
    end, attempt = due[-1] + 30, {"stage": 0, "attempt": 1}
    yield r.Opened(
        at=START,
        run_id="million",
        drill=Drill.model_validate(drill),
        target=Target.model_validate(TARGET),
        seed=1,
        job_prefix="dy",
        version="benchmark",
    )
    yield r.Baseline(started=START, ended=START + third)
    yield r.Injected(at=START + third, **attempt)
    yield r.Hits(at=START + 2 * third, fault=0, count=int(faulted.sum()), first=0, hits=[], **attempt)
    yield r.Lifted(at=START + 2 * third, why="completed", **attempt)
    yield r.RolledBack(at=START + 2 * third, leftovers=[], **attempt)
    yield r.Verified(at=due[-1], **attempt)
    for first in range(0, jobs, BATCH):
        index = np.arange(first, min(first + BATCH, jobs))
        yield r.Intents(generator=1, first=first, due=due[index].tolist())
        yield r.Outcomes(
            generator=1,
            through=end,
            index=index.tolist(),
            sent=due[index].tolist(),
            ended=(due[index] + took[index]).tolist(),
            outcome=["ok"] * len(index),
            accepted=[True] * len(index),
        )
        yield r.Sample(at=due[first], probe="queue", value=took[first] * RATE)
        keys = [f"dy-1-{job}" for job in [*index, *index[faulted[index] & (index % 1000 == 0)]]]
        yield r.Rows(at=end, section="effects", name="charge", reading="final", columns={"key": keys})
    yield r.Settled(at=end, horizon=5)
    yield r.Closed(at=end, why="completed")


def read(bodies):
    history = History()
    for body in bodies:
        history.add(r.RECORD.validate_json(body))
    return history


def main(jobs):
    spikes = {jobs // 7: 9.0, jobs // 2: 20.0, jobs - jobs // 9: 4.0}
    bodies = [chain.encode(record) for record in evidence(jobs, spikes)]
    # A run's result is stored when it ends, so judging is no part of a report's time.
    result = judge(read(bodies))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        began, processor = time.perf_counter(), time.process_time()
        history = read(bodies)
        parsed = time.perf_counter() - began
        files.write(path, result, {"million": history})
        took, processor, size = time.perf_counter() - began, time.process_time() - processor, path.stat().st_size
    drawn = timeline(history, result).jobs.slowest
    kept = sum(any(abs(value - spike) < 0.001 for value in drawn) for spike in spikes.values())
    print(f"{jobs:,} jobs, {result.effects.counts['duplicates']:,} duplicates")
    print(f"time    {took:.1f} s ({processor:.1f} s of processor), {took / parsed:.1f} times reading the records alone")
    print(f"size    {size / 1e6:.2f} MB")
    print(f"spikes  {kept} of {len(spikes)} kept")
    return 0 if took < 15 and size < 3e6 and kept == len(spikes) else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000))
