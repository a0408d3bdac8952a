import asyncio

import httpx
import pytest

from support.injector import SLEEPER, condition_of, eventually
from support.upstreams import SERVERS, UPSTREAMS, heard, http_upstream, writing


def at(moment, **more):
    return {"at": {"link": "up", "moment": moment}, **more}


@pytest.mark.parametrize("protocol", UPSTREAMS)
async def test_a_kill_lands_on_its_side_of_the_write(bench, protocol, request):
    server = request.getfixturevalue(SERVERS[protocol]) if protocol in SERVERS else None
    async with UPSTREAMS[protocol](server) as upstream:
        target = upstream.target(bench, replicas=3)
        for moment, unheard in [("after_write", 1), ("before_write", 0)]:
            run = await bench.run(target, at(moment, kind="kill", process="worker", count=2)).hold()
            pids = await writing(bench, target)
            await run.inject()
            fault = await run.hits(2)

            dead = [pid for pid in pids if any(f"(pid {pid}) at " in hit.on for hit in fault.hits)]
            assert [condition_of(pid) for pid in dead] == ["dead", "dead"]
            (survivor,) = set(pids) - set(dead)
            enough = heard(bench, survivor) + 3
            await eventually(lambda survivor=survivor, enough=enough: heard(bench, survivor) >= enough)
            assert await upstream.unheard(bench, dead) == [unheard, unheard]
            assert (await run.renew()).faults[0].count == 2
            assert await run.release(keep_open=moment == "after_write") == []


async def test_a_pause_after_the_write_hears_of_it_when_it_goes_on(bench):
    async with http_upstream() as upstream:
        target = upstream.target(bench, replicas=1)
        run = await bench.run(target, at("after_write", kind="pause", process="worker")).hold()
        (pid,) = await writing(bench, target)
        await run.inject()
        await run.hits(1)

        await eventually(lambda: condition_of(pid) == "paused")
        assert await upstream.unheard(bench, [pid]) == [1]
        before = heard(bench, pid)
        await run.revert()
        await eventually(lambda: heard(bench, pid) > before + 1)
        await run.release()


async def test_a_write_that_no_replica_owns_is_no_hit(bench):
    async with http_upstream() as upstream:
        target = upstream.target(bench, replicas=1, processes={"idle": {"command": SLEEPER}})
        run = await bench.run(target, at("after_write", kind="kill", process="idle")).hold()
        (pid,), idle = await writing(bench, target), await bench.pids(target, "idle")
        await run.inject()
        before = heard(bench, pid)

        await eventually(lambda: heard(bench, pid) > before + 2)
        assert (await run.renew()).faults[0].count == 0
        assert await bench.pids(target, "idle") == idle
        await run.release()


async def test_a_command_fires_once_before_the_answer_and_is_told_the_client(bench):
    told = {"inject": ["sh", "-c", "echo $DRILLYARD_CLIENT_ADDRESS >> told"], "undo": ["true"], "verify": ["true"]}
    async with http_upstream() as upstream:
        target = upstream.target(bench, replicas=1, processes={"worker": {"command": SLEEPER}}, commands={"tell": told})
        run = bench.run(target, at("after_write", kind="command", name="tell"))
        await run.inject()
        assert not (bench.folder / "told").exists()

        async with httpx.AsyncClient(trust_env=False, timeout=90) as client:
            url = f"http://{target.links['up'].listen}/writes"
            answer = await client.post(url, content="1-1")
            host, port = answer.extensions["network_stream"].get_extra_info("client_addr")
            assert (bench.folder / "told").read_text() == f"{host}:{port}\n"
            await asyncio.gather(*(client.post(url, content="1-2") for _ in range(3)))

        assert (bench.folder / "told").read_text() == f"{host}:{port}\n"
        assert (await run.renew()).faults[0].count == 1


async def test_learned_writes_name_the_process_that_made_them(bench):
    async with http_upstream() as upstream:
        target = upstream.target(bench, replicas=1, processes={"idle": {"command": SLEEPER}})
        run = bench.run(target, {"kind": "pause", "process": "idle"})
        run.ticket = run.ticket.model_copy(update={"learn_writes": True})
        await run.hold()

        async def learned():
            return [write for link in (await bench.client.observe(run.id)).links for write in link.writes]

        (write,) = await eventually(learned)
        assert (write.match.path, write.processes) == ("/writes", ["worker"])
        await run.release()
