"""Faults on one tool, for both generations of the MCP SDK on both transports."""

import asyncio
import contextlib
import subprocess
import sys
from typing import get_args

import pytest

from drillyard.spec.faults.agent import ToolFailure
from drillyard.targets.injector.backends.process.readiness import accepts
from drillyard.targets.injector.intercept.relay import server_name
from support.agents import CLIENTS, client
from support.environments import python_with
from support.links import Gate, eventually, still_waiting
from support.servers import free_port


@pytest.fixture
def ledger(tmp_path):
    (tmp_path / "ledger").touch()
    return tmp_path / "ledger"


@contextlib.asynccontextmanager
async def session(sdk, transport, ledger, open_link):
    server = [await asyncio.to_thread(python_with, sdk), str(CLIENTS / "mcp_server.py"), str(ledger)]
    with contextlib.ExitStack() as stack:
        if transport == "stdio":
            rig = await open_link("mcp-stdio", "till")
            where = [sys.executable, "-m", "drillyard", "mcp", "--link", rig.address, "--", *server]
        else:
            process = stack.enter_context(subprocess.Popen([*server, str(port := free_port())]))
            stack.callback(process.kill)
            while not await accepts(f"127.0.0.1:{port}"):
                assert process.poll() is None
                await asyncio.sleep(0.05)
            rig = await open_link("http", f"127.0.0.1:{port}")
            where = [f"http://{rig.address}/mcp"]
        rig.record_calls()
        async with client(sdk, "mcp_client.py", *where) as ask:
            yield rig, ask


@pytest.mark.parametrize("transport", ["http", "stdio"])
@pytest.mark.parametrize("sdk", ["sdks", "mcp-1"])
async def test_each_fault_takes_one_tool_and_spares_the_other(sdk, transport, ledger, open_link):
    def paid():
        return len(ledger.read_text().split())

    async def under(kind, patience=None, **settings):
        """What the client got, and how often the tool ran."""
        before = paid()
        rig.add(kind, match={"tool": "pay"}, **settings)
        assert (await ask(tool="quote"))["text"] == "1250"
        answer = await ask(tool="pay", patience=patience)
        assert [(hit.on, hit.job) for hit in await eventually(lambda: rig.hits.pop(kind, None))] == [
            ("tool pay", "run7-1-4")
        ]
        rig.remove(kind)
        return answer, paid() - before

    async with session(sdk, transport, ledger, open_link) as (rig, ask):
        assert [(await ask(tool=it))["text"] for it in ("pay", "pay", "quote")] == [
            "charged 1250 as ch_1",
            "charged 1250 as ch_2",
            "1250",
        ]
        first, second, quote = [call for call in rig.calls if call.match.tool]
        assert [call.match.tool for call in rig.calls if call.write] == ["pay", "pay"]
        assert (first.content, quote.outcome) == (second.content, "accepted")
        assert first.names != second.names

        results = {does: await under("tool", does=does) for does in get_args(ToolFailure)}
        assert (results["error"][0]["is_error"], results["error"][1]) == (True, 0)
        assert results["protocol_error"] == ({"error": "mcperror"}, 0)
        # The tool's schema promises a result, and the client checks that.
        assert results["empty"] == ({"error": "runtimeerror"}, 1)
        assert (results["garbled"][0]["text"], results["garbled"][1]) == ("charged 12\ufffd\ufffd\ufffd", 1)
        assert results["oversized"][0]["size"] > 1_000_000
        answer, ran = await under("tool", does="error", moment="after_write")
        assert (answer["is_error"], ran) == (True, 1)
        assert await under("tool", does="protocol_error", moment="after_write") == ({"error": "mcperror"}, 1)
        assert (await under("latency", delay="10ms"))[1] == 1
        assert (await under("rewrite", set={"result.content.text": "free"}))[0]["text"] == "free"

        before = paid()
        await under("duplicate")
        await eventually(lambda: paid() == before + 2)

        for moment, ran in ("before_write", 0), ("after_write", 1):
            before, gate = paid(), Gate()
            rig.trigger(moment, gate, tool="pay")
            answer = asyncio.create_task(ask(tool="pay"))
            await gate.reached()
            assert (await still_waiting(answer), paid() - before) == (True, ran)
            gate.open(hit=False)
            assert (await answer)["text"].startswith("charged 1250")
            rig.remove("trigger")

        before = paid()
        rig.add("drop_reply", match={"tool": "pay"}, per_job=1)
        assert await ask(tool="pay", patience=0.5) == {"error": "timeouterror"}
        await eventually(lambda: rig.hits["drop_reply"])
        assert ((await ask(tool="pay"))["is_error"], paid() - before) == (False, 2)


async def test_a_wrapped_server_outlives_its_link_and_dies_by_a_reset(ledger, open_link):
    async with session("sdks", "stdio", ledger, open_link) as (rig, ask):
        assert (await ask(tool="quote"))["text"] == "1250"
        rig.add("drop_reply")
        waiting = asyncio.create_task(ask(tool="quote"))
        await eventually(lambda: rig.hits["drop_reply"])
        rig.remove("drop_reply")
        assert await waiting == {"error": "mcperror"}
        await rig.link.close()
        # A call that was sent just as the link went is lost with it.
        assert "1250" in [(await ask(tool="quote", patience=patience)).get("text") for patience in (1, 60)]
        await rig.link.start()
        rig.add("reset", match={"tool": "pay"})
        assert await ask(tool="pay") == {"error": "connectionclosederror"}
        assert (len(rig.hits["reset"]), ledger.read_text()) == (1, "")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/usr/bin/python3 -u /srv/My_Till.py --port 3", "my-till"),
        ("python -m shop.tools", "shop-tools"),
        ("npx -y @modelcontextprotocol/server-filesystem@1.2.3 /home", "server-filesystem"),
        ("uvx mcp-server-git --token hunter2", "mcp-server-git"),
        ("node --token hunter2 dist/index.js", "index"),
        ("./github-tools stdio", "github-tools"),
    ],
)
def test_a_server_is_named_after_its_script_or_package(command, name):
    assert server_name(command.split()) == name
