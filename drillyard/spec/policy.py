"""Whether a drill may run on a target now: the caps of its `limits`, and the rules for production."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from drillyard.errors import Refused
from drillyard.spec.authorization import Authorization
from drillyard.spec.drill import Drill, Stage
from drillyard.spec.faults import ProcessFault
from drillyard.spec.target import Limits, Target, parse_hours
from drillyard.spec.units import format_duration, format_share


def admit(drill: Drill, target: Target, authorization: Authorization | None, now: datetime) -> None:
    """Raises Refused with every rule that is broken. `target` is the declared form, whose digest was signed."""
    reasons = [*standing_objections(drill, target), *_outside_hours(drill, target.limits, now)]
    if target.environment == "production":
        reasons += unauthorized(drill, target, authorization, now)
    if reasons:
        raise Refused(f"drill {drill.name} may not run on target {target.name}: {'; '.join(reasons)}")


def standing_objections(drill: Drill, target: Target) -> Iterator[str]:
    """The reasons to refuse a drill that hold at any hour, and with any authorization."""
    cap = target.limits.fault_duration
    total = round(sum(stage.duration for stage in drill.stages), 6)
    # Counted stages have no set length. The injector ends them at the cap.
    if cap is not None and total > cap and not drill.counted:
        yield (
            f"its stages last {format_duration(total)} in all, but the target's limits.fault_duration is "
            f"{format_duration(cap)}"
        )
    for stage in drill.stages:
        yield from (
            f"stage {stage.name} {excess}"
            for excess in _excesses(stage, target, (drill.counted and drill.counted.jobs) or 1)
        )
    if target.environment == "production":
        if not drill.stop_when:
            yield "a production drill needs a `stop_when` condition, so that it stops itself if it does harm"
        if drill.load != "none" and not target.sandboxed:
            yield (
                "the jobs that Drillyard sends could have real effects in production: set `sandboxed: true` in "
                "the target if they cannot, or set `load: none` in the drill to send none"
            )


def replicas_taken_down(stage: Stage, target: Target) -> int:
    """Faults that each wait for their own job fire one at a time, and the injector checks the limit at each."""
    faults = [it for it in stage.faults if not (isinstance(it, ProcessFault) and target.is_job_process(it.process))]
    by_job = [fault.blast_radius.replicas_down for fault in faults if fault.only_job]
    return sum(fault.blast_radius.replicas_down for fault in faults if not fault.only_job) + max(by_job, default=0)


def _excesses(stage: Stage, target: Target, jobs: int) -> Iterator[str]:
    limits, aimed = target.limits, set()
    # Faults on one link pick their traffic independently, so at worst their shares add up.
    shares: defaultdict[str, float] = defaultdict(float)
    for fault in stage.faults:
        if traffic := fault.blast_radius.traffic:
            share = traffic.share
            if fault.only_job:
                share = 0 if (traffic.link, fault.only_job) in aimed else 1 / jobs
                aimed.add((traffic.link, fault.only_job))
            shares[traffic.link] = min(1.0, shares[traffic.link] + share)
            if limits.tenants is not None and traffic.tenant not in limits.tenants:
                whom = f"tenant {traffic.tenant}" if traffic.tenant else "every tenant"
                allowed = f"only {', '.join(limits.tenants)}" if limits.tenants else "none"
                yield f"aims {fault} at {whom}, but the target's limits.tenants allows {allowed}"
    for link, share in shares.items():
        if limits.share is not None and round(share, 9) > limits.share:
            yield (
                f"affects {format_share(round(share, 9))} of the traffic on link {link}, "
                "but the target's limits.share is "
                f"{format_share(limits.share)}"
            )
    down = replicas_taken_down(stage, target)
    if limits.replicas_down is not None and down > limits.replicas_down:
        yield f"takes down {down} replicas at once, but the target's limits.replicas_down is {limits.replicas_down}"


def _seconds_left(limits: Limits, now: datetime) -> float:
    """Until `limits.hours` ends, by the clock on the wall. Zero or less outside them."""
    opens, length = parse_hours(limits.hours or "00:00-24:00")
    if length == timedelta(days=1):
        return math.inf
    local = now.astimezone(ZoneInfo(limits.timezone))
    since = (local - local.replace(hour=0, minute=0, second=0, microsecond=0) - opens) % timedelta(days=1)
    return (length - since).total_seconds()


def within_hours(limits: Limits, now: datetime) -> bool:
    return _seconds_left(limits, now) > 0


def _outside_hours(drill: Drill, limits: Limits, now: datetime) -> Iterator[str]:
    left = _seconds_left(limits, now)
    if left < max(map(drill.longest, drill.stages), default=1):
        local = now.astimezone(ZoneInfo(limits.timezone))
        short = ", which leaves too little time for the drill's longest stage" if left > 0 else ""
        yield (
            f"it is {local:%H:%M} in {limits.timezone}, and the target's limits.hours allows faults only in "
            f"{limits.hours}{short}"
        )


def unauthorized(drill: Drill, target: Target, authorization: Authorization | None, now: datetime) -> Iterator[str]:
    if authorization is None:
        yield "a production target needs a signed authorization (see `drillyard authorize`)"
    elif not authorization.is_genuine():
        yield "the authorization's signature does not match its content: the file was changed after it was signed"
    elif authorization.public_key not in target.authorizers:
        yield f"the authorization's key, {authorization.public_key}, is not among the target's `authorizers`"
    elif authorization.target_digest != target.digest:
        yield "the authorization is for another target, or the target has changed since it was signed"
    elif authorization.drill_digest != drill.model_copy(update={"target": target}).digest:
        yield "the authorization is for another drill, or the drill has changed since it was signed"
    elif authorization.expires <= now:
        yield f"the authorization expired at {authorization.expires.isoformat(timespec='seconds')}"
