"""Whether each job made each write exactly once, judged by what the upstreams answered and with no ledger."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from drillyard.judge.checkers import shared_keys, sources
from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import Caveat, Doubt, Measured, Statement
from drillyard.judge.history.calls import Calls, Operation, calls_by_job
from drillyard.judge.history.jobs import OK, TIMEOUT, UNKNOWN, UNSENT
from drillyard.judge.history.repeats import Difference, Subject, Usual
from drillyard.judge.history.run import History
from drillyard.judge.stats.columns import Flags
from drillyard.judge.wording import counted, listed, out_of
from drillyard.records.result import Effects, Harm, Measure

_MOST_CLEAN_JOBS = 50
_MEASURES: dict[Measure, str] = {"duplicates": "duplicate", "omissions": "omission"}


def check(run: Analysis) -> Iterator[Statement]:
    history = run.history
    if not history.drill.is_judged_by_calls(history.target):
        return
    every_call = calls_by_job(history)
    calls = _judged_calls(history, every_call)
    of_keys = list(dict.fromkeys(shared_keys.statements(calls)))
    yield from of_keys
    if not run.any_injected:
        return
    jobs, ids, clean = history.jobs, history.ids(history.jobs), run.clean
    usual = {
        entry: Usual([calls.get(ids[at], []) for at in np.flatnonzero(clean & (jobs.mix == entry))[:_MOST_CLEAN_JOBS]])
        for entry in np.unique(jobs.mix[clean]).tolist()
    }
    doubts = list(_blind_spots(history, calls))
    if not (doubts or any(call.write and not it.runs_a_queue for job in ids for it, call in calls.get(job, []))):
        yield Caveat("no job made a write, so there was no effect to check")
        return
    clean_ids = set(history.ids(jobs[clean]))
    queues: defaultdict[int, set[Operation]] = defaultdict(set)
    for at in np.flatnonzero(clean).tolist():
        queues[jobs.mix[at]].update(it for it, call in every_call.get(ids[at], []) if call.queue == "delivers")
    kills = any(fault.ends_a_process for stage in history.drill.stages for fault in stage.faults)
    differing: defaultdict[tuple[str, Subject], list[tuple[int, Difference]]] = defaultdict(list)
    exposed = ~clean & ~run.capped & (jobs.outcome != UNSENT) & ~(jobs.ended < history.first_fault_at)
    for at in np.flatnonzero(exposed).tolist():
        if jobs.mix[at] in usual:
            queued = _may_be_queued(every_call.get(ids[at], []), queues[jobs.mix[at]])
            succeeded = bool(jobs.outcome[at] == OK or run.late["ok"][at])
            for it in usual[jobs.mix[at]].differences(calls.get(ids[at], []), succeeded=succeeded):
                if it.kind == "omission" and (doubts or not run.settled or _was_blocked(history, ids[at], clean_ids)):
                    it = Difference("perhaps_omission", it.subject, "Drillyard may have missed or refused its call")
                elif it.kind == "omission" and queued:
                    why = "its message may still be on the queue, and a longer `settle` would wait for it"
                    it = Difference("perhaps_omission", it.subject, why)
                differing[it.kind, it.subject].append((at, it))
            if kills and queued and (again := _may_be_made_again(history, every_call[ids[at]])):
                differing["perhaps_duplicate", again.subject].append((at, again))
    if unmatched := np.flatnonzero(exposed & ~np.isin(jobs.mix, list(usual))).tolist():
        text = f"{counted(len(unmatched), 'job')} had no job of the same kind that met no fault to be compared with"
        doubts.append(Doubt(f"{text}; send more jobs in the baseline", jobs=tuple(ids[at] for at in unmatched)))
    flagged: defaultdict[str, Flags] = defaultdict(lambda: np.zeros(len(jobs), np.bool_))
    for (kind, subject), found in differing.items():
        flags = np.isin(np.arange(len(jobs)), [at for at, _ in found])
        flagged[kind] |= flags
        yield from _statements(history, found[0][1], subject, flags)
    yield from doubts
    for measure, kind in _MEASURES.items():
        proved = run.settled and not doubts and not flagged[f"perhaps_{kind}"].any()
        proved &= not (kind == "omission" and any(isinstance(it, Doubt) for it in of_keys))
        yield Measured.of(measure, failed=bool(flagged[kind].any()), proved=proved)
    wrote = np.array(
        [
            any(call.write and call.outcome == "accepted" and not it.runs_a_queue for it, call in calls.get(job, []))
            for job in ids
        ],
        np.bool_,
    )
    kinds = {
        "duplicates": flagged["duplicate"],
        "omissions": flagged["omission"],
        "unacknowledged": wrote & np.isin(jobs.outcome, (UNKNOWN, TIMEOUT)),
    }
    counts = {kind: int(flags.sum()) for kind, flags in kinds.items()}
    yield Effects.model_validate(
        {kind: sources.ids(history, flags) for kind, flags in kinds.items()} | {"counts": counts}
    )


def _judged_calls(history: History, calls: dict[str | None, Calls]) -> dict[str | None, Calls]:
    """Beside a ledger, only the declared effects are judged by their calls."""
    if not history.target.ledgers:
        return calls
    return {job: [each for each in made if each[1].effect] for job, made in calls.items()}


def _may_be_queued(calls: Calls, usual_queues: set[Operation]) -> bool:
    """A queue may deliver again after an hour. Only AMQP shows that a message has left it."""
    of_queues = [(it, call) for it, call in calls if call.queue and call.outcome in ("accepted", "unanswered")]
    waiting = sum((call.queue != "delivers") - call.taken_off for _, call in of_queues)
    # One message may reach several queues.
    is_gone = dict.fromkeys(usual_queues, False) | {
        it: call.taken_off for it, call in of_queues if call.queue == "delivers"
    }
    return bool(of_queues) and (waiting > 0 or not (of_queues[-1][1].taken_off and all(is_gone.values())))


def _may_be_made_again(history: History, calls: Calls) -> Difference | None:
    """A consumer died just after a write, and its message did not come back while Drillyard watched."""
    delivered = max((place for place, (_, call) in enumerate(calls) if call.queue == "delivers"), default=len(calls))
    # The job's producer may go on polling after its consumer has died.
    writes = [(it, call) for it, call in calls[delivered:] if call.write and not it.runs_a_queue]
    if not (writes := [each for each in writes if each[1].effect or not history.target.ledgers]):
        return None
    operation, last = writes[-1]
    if not (last.outcome == "accepted" and last.unheard) or last.key or last.repeat not in ("unknown", "adds"):
        return None
    why = "it has no idempotency key, its consumer died just after it, and the queue may yet deliver its message again"
    return Difference("perhaps_repeated_later", last.effect or operation, why)


def _was_blocked(history: History, job: str, clean: set[str]) -> bool:
    """It asked for a host that clean jobs never do, such as a fallback provider, and was refused."""
    always = {it.host for it in history.refusals if it.job in clean}
    return any(it.job in (job, None) and it.host not in always for it in history.refusals)


def _blind_spots(history: History, calls: dict[str | None, Calls]) -> Iterator[Doubt]:
    if dropped := sum(traffic.calls_dropped for traffic in history.traffic.values()):
        yield Doubt(f"{counted(dropped, 'call')} came too fast to be recorded, so repeats may have been missed")
    untied = Counter(it for it, call in calls.get(None, []) if call.write and call.at >= history.log.first_due)
    if nobodys := [str(operation) for operation, count in untied.items() if count >= history.job_count / 2]:
        yield Doubt(
            f"cannot tell which job made each {listed(nobodys[:3])}, because nothing in the call names its job; "
            "run one job at a time, with `load: {jobs: N, concurrency: 1}`"
        )
    seen = {call.effect for made in calls.values() for _, call in made}
    for name in history.target.call_effects.keys() - seen:
        yield Doubt(f"effect {name} was not checked, because no call matches it: check its `link` and `match`")


def _statements(history: History, first: Difference, subject: Subject, flags: Flags) -> Iterator[Statement]:
    some = out_of(int(flags.sum()), int((history.jobs.outcome != UNSENT).sum()), "job")
    harms: dict[str, tuple[Harm, str]] = {
        "duplicate": ("duplicate", f"duplicate {subject} in {some}: {first.why}"),
        "omission": ("omission", f"{some} reported success without {subject}, which every job with no fault made"),
    }
    if first.kind in harms:
        yield from sources.finding(history, harms[first.kind][0], flags, str(subject), harms[first.kind][1])
        return
    if first.kind == "perhaps_repeated_later":
        text = f"{subject} may be done twice: {first.why}; a `settle` as long as the queue waits would tell"
        yield Doubt(text, jobs=tuple(sources.ids(history, flags)))
        return
    what = "may have been done twice" if first.kind == "perhaps_duplicate" else "may have been lost"
    advice = (
        _how_to_settle(history, subject) if first.kind == "perhaps_duplicate" else "a ledger in `effects` would tell"
    )
    yield Doubt(f"{subject} {what}: {first.why}; {advice}", jobs=tuple(sources.ids(history, flags)))


def _how_to_settle(history: History, subject: Subject) -> str:
    if not isinstance(subject, Operation):
        return "a ledger in `effects` would tell"
    if history.target.intercept and history.drill.exploring:
        named = shlex.quote(subject.what)
        return f"if doing it twice does harm, say so with --effect {named}; if it changes nothing, with --read {named}"
    return "if doing it twice does harm, declare it in `effects` with `calls`; if not, list it in the link's `reads`"
