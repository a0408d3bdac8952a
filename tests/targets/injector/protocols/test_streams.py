"""Replies that come as a stream: they are never held back, and `rewrite` changes each event."""

import asyncio
import json
import zlib

import httpx
import pytest

from drillyard.targets.injector.agents.events import Events
from support.links import eventually, serving

CHAT = {"model": "gpt-4o-mini", "stream": True, "messages": [{"role": "user", "content": "run7-1-1"}]}


@pytest.fixture
async def stream(open_link):
    """Opens a reply through a link. The test says what the upstream sends next, and None ends it."""
    parts = asyncio.Queue()

    async def upstream(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\nTransfer-Encoding: chunked\r\n\r\n" % await parts.get())
        while part := await parts.get():
            writer.write(b"%x\r\n%b\r\n" % (len(part), part))
        writer.write(b"0\r\n\r\n")
        await reader.read()

    async with serving(upstream) as address, httpx.AsyncClient(timeout=60, trust_env=False) as client:
        rig = await open_link("http", address)

        async def lines(*first, path="/watch", body=None):
            for part in first:
                parts.put_nowait(part)
            request = client.build_request(
                "POST" if body else "GET",
                f"http://{rig.address}{path}",
                json=body,
                headers={"Accept": "text/event-stream"},
            )
            return (line async for line in (await client.send(request, stream=True)).aiter_lines() if line)

        yield rig, lines, parts.put_nowait
        parts.put_nowait(None)


@pytest.mark.parametrize(
    ("kind", "form"),
    [(b"text/event-stream", b"data: %b\r\n\r\n"), (b"application/x-ndjson", b"%b\n"), (b"application/json", b"%b\n")],
)
async def test_rewrite_changes_each_event_of_an_endless_reply(stream, kind, form):
    rig, lines, send = stream
    rig.add("rewrite", set={"price": 0})
    got = await lines(kind, form % b'{"price": 1, "n": 1}')
    assert json.loads((await anext(got)).removeprefix("data: ")) == {"price": 0, "n": 1}
    second = form % b'{"price": 2, "n": 2}'
    send(second[:9]), send(second[9:])
    assert json.loads((await anext(got)).removeprefix("data: ")) == {"price": 0, "n": 2}
    rig.remove("rewrite")
    send(second), send(None)
    assert [json.loads(line.removeprefix("data: ")) async for line in got] == [{"price": 2, "n": 2}]
    assert len(rig.hits["rewrite"]) == 1


async def test_a_compressed_stream_of_mcp_is_not_held(stream):
    rig, lines, _ = stream
    rig.record_calls()
    packer, call = zlib.compressobj(), {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "pay"}}
    packed = packer.compress(b": working\n\n") + packer.flush(zlib.Z_SYNC_FLUSH)
    got = await lines(b"text/event-stream\r\nContent-Encoding: deflate", packed, path="/mcp", body=call)
    assert await anext(got) == ": working"


async def test_an_endless_array_passes_on_unchanged(stream):
    rig, lines, _ = stream
    rig.add("rewrite", set={"price": 0})
    assert await anext(await lines(b"application/json", b'[{"price": 1},\n')) == '[{"price": 1},'
    assert not rig.hits["rewrite"]


@pytest.mark.parametrize(("usage", "tokens"), [(b'{"prompt_tokens": 7, "completion_tokens": 2}', 9), (b"null", None)])
async def test_a_measured_stream_passes_as_it_comes_and_missing_usage_is_unknown(stream, usage, tokens):
    rig, lines, send = stream
    rig.record_calls()
    rig.add("model", does="truncated", match={"model": "another"})
    first = b'data: {"choices": [{"index": 0, "delta": {"content": "hi"}, "finish_reason": "stop"}]}'
    got = await lines(b"text/event-stream", first + b"\n\n", path="/v1/chat/completions", body=CHAT)
    assert await anext(got) == first.decode()
    send(b'data: {"choices": [], "usage": %b}\n\ndata: [DONE]\n\n' % usage)
    [call] = await eventually(lambda: [it for it in rig.calls if it.use.took is not None])
    assert (call.use.tokens, call.use.dollars is None, call.job, call.write) == (
        tokens,
        tokens is None,
        "run7-1-1",
        False,
    )


async def test_a_stalled_stream_gets_keep_alives_until_the_rollback(stream):
    rig, lines, _ = stream
    rig.add("model", does="stall")
    got = await lines(path="/v1/chat/completions", body=CHAT)
    assert [(await anext(got))[:6] for _ in range(3)] == ["data: ", ": keep", ": keep"]
    rig.remove("model")
    with pytest.raises(httpx.TransportError):
        [_ async for _ in got]


@pytest.mark.parametrize(
    "body",
    [
        [],
        {"messages": 3},
        {"messages": [{"role": "assistant", "tool_calls": [{}]}]},
        {"jsonrpc": "2.0", "method": 7, "params": 1},
    ],
)
async def test_a_request_of_an_unknown_shape_passes(stream, body):
    rig, lines, _ = stream
    rig.record_calls()
    rig.add("model", does="empty")
    assert (
        await anext(await lines(b"text/plain", b"fine\n", None, path="/v1/chat/completions", body=body or [1]))
        == "fine"
    )


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_events_are_found_however_the_bytes_are_cut(size):
    data, events = b"data: 1\r\n\r\n: hi\n\nevent: x\ndata: 2\ndata:3\n\ndata: 4", Events(lines=False)
    found = [it for at in range(0, len(data), size) for it in events.add(data[at : at + size])] + events.rest()
    assert (b"".join(found), list(map(events.data_of, found))) == (data, [b"1", b"", b"2\n3", b"4"])
