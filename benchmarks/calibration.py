"""How often the judge errs, on simulated systems whose true success rate and percentiles are known.

python benchmarks/calibration.py [--trials N] [--seed N] [--repeat N] [--jobs N] [--model NAME]
"""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import signal, special

from drillyard.judge import groups
from drillyard.judge.history.run import History
from drillyard.judge.verdict import judge
from drillyard.records import evidence
from drillyard.records.result import Result
from drillyard.spec.drill import Drill
from drillyard.spec.target import Target

RATE = 20
DEADLINE = 60.0

# A model gives each job a score that is uniform from 0 to 1. The higher its score, the slower the job.
Scores = Callable[[np.random.Generator, int], np.ndarray]


def independent(random, count):
    return random.random(count)


def correlated(strength):
    """Normal scores, each `strength` times the last plus noise."""

    def scores(random, count):
        noise = random.standard_normal(count + 200) * np.sqrt(1 - strength**2)
        return special.ndtr(signal.lfilter([1], [1, -strength], noise)[200:])

    return scores


def queue(load):
    """Time in a queue with one server, random arrivals and random service (M/M/1), which is exponential."""

    def scores(random, count):
        service, gaps = random.exponential(1, count + 500), random.exponential(1 / load, count + 500)
        walk = np.concatenate([[0], np.cumsum(service[:-1] - gaps[1:])])
        return 1 - np.exp(-(1 - load) * (walk - np.minimum.accumulate(walk) + service))[500:]

    return scores


MODELS: dict[str, Scores] = {
    "independent": independent,
    "correlated 0.5": correlated(0.5),
    "correlated 0.8": correlated(0.8),
    "queue at 50%": queue(0.5),
}


@dataclass(frozen=True)
class Question:
    check: str
    wanted: float
    """The share of good jobs that just meets the check."""
    margins: tuple[float, float]
    """The shares of a clearly good and of a clearly bad system."""


QUESTIONS = [
    Question("success_rate >= 90%", 0.90, (0.99, 0.70)),
    Question("p50 <= 1s", 0.50, (0.75, 0.25)),
    Question("p95 <= 1s", 0.95, (0.999, 0.80)),
]
HAIR = 0.001


def judged(check: str, scores: np.ndarray, good: float) -> tuple[Drill, Result]:
    """A stage in which a job is good if its score is under `good`."""
    limit = DEADLINE if check.startswith("success_rate") else 1.0
    latency = limit * np.exp(0.5 * (special.ndtri(scores) - special.ndtri(good)))
    duration = len(scores) / RATE
    drill = Drill.model_validate(
        {
            "name": "calibration",
            "target": "model",
            "load": {"rate": f"{RATE}/s", "deadline": f"{DEADLINE}s"},
            "window": "1s",
            "steady_state": ["success_rate >= 80%"],
            "stages": [{"name": "s", "faults": [{"kind": "pause", "process": "p"}], "expect": [check]}],
        }
    )
    # The baseline and the recovery are a second of flawless jobs each.
    due = np.arange(-RATE, len(scores) + RATE) / RATE
    latency = np.pad(latency, RATE, constant_values=0.1)
    of_stage = {"stage": 0, "attempt": 1}
    history = History()
    for record in (
        evidence.Opened(at=0, run_id="r", drill=drill, target=Target(name="model"), seed=0, job_prefix="j", version=""),
        evidence.Baseline(started=-1, ended=0),
        evidence.Injected(at=0, **of_stage),
        evidence.Hits(at=0, fault=0, count=1, first=0, hits=[], **of_stage),
        evidence.Lifted(at=duration, why="completed", **of_stage),
        evidence.Verified(at=duration + 1.01, **of_stage),
        evidence.Intents(generator=1, first=0, due=due.tolist()),
        evidence.Outcomes(
            generator=1,
            through=duration + DEADLINE,
            index=list(range(len(due))),
            sent=due.tolist(),
            ended=(due + np.minimum(latency, DEADLINE)).tolist(),
            outcome=np.where(latency < DEADLINE, "ok", "timeout").tolist(),
            accepted=[False] * len(due),
        ),
        evidence.Closed(at=duration + DEADLINE, why="completed"),
    ):
        history.add(record)
    return drill, judge(history)


def shares(model: str, question: Question, jobs: int, good: float, trials: int, seed: int, repeat: int = 1) -> Counter:
    """The share of the trials that ended in each verdict."""
    random = np.random.default_rng(seed)
    counts = Counter()
    for _ in range(trials):
        drills, runs = zip(
            *(judged(question.check, MODELS[model](random, jobs), good) for _ in range(repeat)), strict=True
        )
        counts[(groups.repeats("r", drills[0], runs) if repeat > 1 else runs[0]).verdict] += 1
    return Counter({name: count / trials for name, count in counts.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000, help="for each error rate; a tenth as many for the rest")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeat", type=int, default=1, help="runs in each trial, as with `run --repeat`")
    parser.add_argument("--jobs", type=int, nargs="+", default=[100, 400, 1600], help="in each run")
    parser.add_argument("--model", action="append", choices=list(MODELS), help="only this one")
    options = parser.parse_args()
    print("| model | jobs | check | false pass | false fail | good system passes | bad system fails |")
    print("|---|---|---|---|---|---|---|")
    for model in options.model or MODELS:
        for jobs in options.jobs:
            for question in QUESTIONS:
                cases = [
                    (question.wanted - HAIR, "pass", options.trials),
                    (question.wanted + HAIR, "fail", options.trials),
                    (question.margins[0], "pass", options.trials // 10),
                    (question.margins[1], "fail", options.trials // 10),
                ]
                cells = [
                    shares(model, question, jobs, good, trials, options.seed, options.repeat)[it]
                    for good, it, trials in cases
                ]
                figures = " | ".join(f"{cell:.1%}" for cell in cells)
                print(f"| {model} | {jobs} | `{question.check}` | {figures} |", flush=True)


if __name__ == "__main__":
    main()
