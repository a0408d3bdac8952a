import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from drillyard.errors import Refused
from drillyard.records import wire
from drillyard.spec import authorization
from drillyard.spec.addresses import split
from support.injector import SLEEPER, condition_of, eventually, flag_command

FLAG = {"kind": "command", "name": "flag"}
PAUSE = {"kind": "pause", "process": "worker"}


async def test_a_lease_that_nobody_renews_ends_every_kind_of_fault(bench, echo_link):
    processes = {"worker": {"command": SLEEPER}, "other": {"command": SLEEPER}}
    target = bench.target(links={"echo": echo_link}, processes=processes, commands={"flag": flag_command()})
    run = bench.run(target, {"kind": "partition", "link": "echo"}, PAUSE, {"kind": "kill", "process": "other"}, FLAG)
    await run.hold()
    (worker,), (other,) = await bench.pids(target), await bench.pids(target, "other")
    await run.inject(renewing=False)
    reader, writer = await asyncio.open_connection(*split(echo_link["listen"]))
    writer.write(b"held")

    assert await reader.readexactly(4) == b"held"
    writer.close()
    await eventually(lambda: condition_of(worker) == "running" and not (bench.folder / "flag").exists())

    async def restarted():
        return await bench.pids(target, "other") not in ([other], [None])

    await eventually(restarted)
    lease = await run.renew()
    assert (lease.state, lease.detail) == (
        "lapsed",
        "the lease was not renewed for 5s, so the injector assumed that the worker had died and ended the faults",
    )
    assert [bool(fault.count) for fault in lease.faults] == [True] * 4
    assert (await bench.client.inject(run.ticket, run.fence, {})).state == "lapsed"
    assert (await run.revert()).state == "lapsed"
    assert not (bench.folder / "flag").exists()


async def test_renewal_cannot_outlast_the_hard_expiry(bench):
    run = bench.run(bench.target(commands={"flag": flag_command()}), FLAG, duration="100ms")
    await run.inject()

    assert "time ran out" in (await run.lapsed()).detail
    await eventually(lambda: not (bench.folder / "flag").exists())


async def test_the_cap_on_fault_time_has_no_grace_and_retries_share_it(bench, echo_link):
    target = bench.target(links={"echo": echo_link}, limits={"fault_duration": "2s"})
    run = bench.run(target, {"kind": "partition", "link": "echo"}, duration="2s")
    await run.inject(renewing=False)
    reader, writer = await asyncio.open_connection(*split(echo_link["listen"]))
    writer.write(b"held")

    assert await reader.readexactly(4) == b"held"
    writer.close()
    # Without the cap, the lease would have ended it, and said so.
    lease = await run.renew()
    assert lease.state != "active" and "not renewed" not in lease.detail
    with pytest.raises(Refused, match=r"and the target's limits\.fault_duration is 2s"):
        await run.inject(attempt=2)


async def test_an_inject_that_arrives_after_its_revert_is_refused(bench):
    run = await bench.run(bench.target(commands={"flag": flag_command()}), FLAG).hold()
    reverted = await bench.client.revert(run.fence_of(2), [])

    assert (reverted.state, reverted.applied_at) == ("reverted", None)
    for attempt in (1, 2):
        with pytest.raises(Refused, match="rolled back already"):
            await run.inject(attempt)
    assert not (bench.folder / "flag").exists()
    assert (await run.inject(3)).faults[0].count == 1
    await bench.client.revert(run.fence_of(2), [])
    assert (bench.folder / "flag").exists()
    assert await run.release() == []
    with pytest.raises(Refused, match="rolled back already"):
        await bench.client.inject(run.ticket, run.fence_of(4), {})
    with pytest.raises(Refused, match="has ended"):
        await run.claim()
    assert not (bench.folder / "flag").exists()


async def test_inject_and_revert_happen_once_however_often_they_are_asked(bench):
    command = {"inject": ["sh", "-c", "echo on >> log"], "undo": ["sh", "-c", "echo off >> log"], "verify": ["true"]}
    run = await bench.run(bench.target(commands={"flag": command}), FLAG).hold()

    leases = await asyncio.gather(*(bench.client.inject(run.ticket, run.fence, {}) for _ in range(8)))
    await asyncio.gather(*(run.revert() for _ in range(8)))

    assert len({lease.applied_at for lease in leases}) == 1
    assert (bench.folder / "log").read_text().split() == ["on", "off"]


async def test_racing_injects_and_reverts_leave_nothing(bench):
    run = await bench.run(bench.target(commands={"flag": flag_command()}), FLAG).hold()

    async def revert_after(seconds, fence):
        await asyncio.sleep(seconds)
        return await bench.client.revert(fence, [])

    for attempt in range(1, 13):
        fence = run.fence_of(attempt)
        injected, reverted = await asyncio.gather(
            bench.client.inject(run.ticket, fence, {}),
            revert_after((attempt - 1) * 0.003, fence),
            return_exceptions=True,
        )
        assert isinstance(injected, wire.Lease | Refused)
        assert reverted.leftovers == []
        assert not (bench.folder / "flag").exists()


async def test_a_later_attempt_ends_the_one_before_it(bench):
    command = {"inject": ["sh", "-c", "echo on >> log"], "undo": ["sh", "-c", "echo off >> log"], "verify": ["true"]}
    run = bench.run(bench.target(commands={"flag": command}), FLAG)
    await run.inject(1)
    await run.inject(2)

    assert (bench.folder / "log").read_text().split() == ["on", "off", "on"]
    assert (await bench.client.renew(run.fence_of(1), [])).state == "lapsed"


async def test_hits_that_were_seen_are_not_sent_again(bench):
    run = bench.run(bench.target(processes={"worker": {"command": SLEEPER, "replicas": 3}}), {**PAUSE, "count": 3})
    (fault,) = (await run.inject()).faults
    (later,) = (await run.renew([2])).faults

    assert (later.count, later.first, later.hits) == (3, 2, fault.hits[2:])


async def test_runs_take_a_target_in_turn_and_clean_up_only_their_own(bench):
    target = bench.target(commands={"flag": flag_command()})
    first, second, third, fourth = (bench.run(target, FLAG) for _ in range(4))
    await first.inject()

    for position, run in enumerate([second, third, fourth], 1):
        assert await run.claim() == wire.Claim(state="queued", holder=first.id, position=position)
    with pytest.raises(Refused, match=f"run {first.id} is using"):
        await bench.client.inject(second.ticket, second.fence, {})
    assert await second.release() == []
    assert (bench.folder / "flag").exists()
    await first.release()
    assert not (bench.folder / "flag").exists()
    assert await fourth.claim() == wire.Claim(state="queued", holder=third.id, position=1)
    await third.hold()


async def test_static_limits_and_unknown_names_are_refused(bench):
    target = bench.target(processes={"worker": {"command": SLEEPER, "replicas": 2}}, limits={"replicas_down": 1})

    with pytest.raises(Refused, match="replicas_down is 1"):
        await bench.run(target, {**PAUSE, "count": 2}).claim()
    with pytest.raises(Refused, match="no command 'flag'"):
        await bench.run(target, FLAG).claim()
    with pytest.raises(Refused, match="not registered"):
        await bench.run(target.model_copy(update={"name": "stranger"}), PAUSE).claim()
    with pytest.raises(Refused, match="not registered"):
        await bench.run(target.model_copy(update={"environment": "staging"}), PAUSE).claim()


async def test_replicas_that_are_down_already_count_against_the_cap(bench):
    processes = {"worker": {"command": SLEEPER}, "absent": {"pidfile": "absent.pid"}}
    run = bench.run(bench.target(processes=processes, limits={"replicas_down": 1}), PAUSE)

    with pytest.raises(Refused, match="1 down already"):
        await run.inject()


async def test_production_is_authorized_again_at_each_injection(bench):
    key = bench.folder / "key"
    commands = {"flag": flag_command()}
    target = bench.target(environment="production", commands=commands, authorizers=[authorization.public_key(key)])
    run = bench.run(target, FLAG, stop_when=["probe.one.last > 1"])
    with pytest.raises(Refused, match="needs a signed authorization"):
        await run.claim()

    def signed(lasting):
        drill, expires = run.ticket.drill.model_copy(update={"target": target}), datetime.now(UTC) + lasting
        leave = authorization.sign(drill, owner="on-call", reason="test", expires=expires, key_file=key)
        return run.ticket.model_copy(update={"authorization": leave})

    run.ticket = signed(timedelta(hours=1))
    assert (await run.inject()).faults[0].count == 1
    await run.revert()
    run.ticket = signed(timedelta(seconds=-1))
    with pytest.raises(Refused, match="authorization expired"):
        await run.inject(2)
    assert not (bench.folder / "flag").exists()
