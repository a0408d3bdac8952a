import asyncio
import re
import ssl
import time

import aiohttp
import httpx
import pytest
from aiohttp import web

from drillyard.errors import Invalid
from drillyard.spec.faults import Match
from support.links import PREFIX, Gate, eventually, output_of, serving, still_waiting
from support.programs import program

JOB = f"{PREFIX}-0-12"


@pytest.fixture
async def rig(open_link, bank):
    return await open_link("http", bank.address, tenants={"acme": {"header": {"X-Tenant": "acme"}}})


@pytest.fixture
async def client(rig):
    async with httpx.AsyncClient(base_url=f"http://{rig.address}", timeout=60, trust_env=False, verify=False) as client:
        yield client


async def test_a_hit_names_the_request_and_its_job_but_holds_no_query_or_body(rig, client):
    rig.add("latency", delay="50ms", match={"method": "post", "path": "/charge*"})
    await client.get("/quote")
    started = time.monotonic()
    await client.post("/charge?key=hunter2", json={"card": "4242", "order": JOB})
    assert time.monotonic() - started >= 0.05
    assert rig.named("latency") == [("POST /charge", JOB)]


@pytest.mark.parametrize(
    ("narrowed", "refused"),
    [
        ({"tenant": "acme"}, [0, 1]),
        ({"match": {"jobs": "own"}}, [1, 2]),
        ({"tenant": "acme", "match": {"jobs": "own"}}, [1]),
        ({"match": {"body": "*other*"}}, [3]),
        ({"max_hits": 3}, [0, 1, 2]),
    ],
)
async def test_what_an_error_selects_never_reaches_the_upstream(rig, client, bank, narrowed, refused):
    rig.add("error", status=429, retry_after="1500ms", **narrowed)
    requests = [("acme", "a"), ("acme", JOB), ("globex", JOB), ("globex", "other-0-12")]
    replies = [await client.post("/charge", headers={"x-tenant": t}, content=body) for t, body in requests]
    assert [index for index, reply in enumerate(replies) if reply.status_code == 429] == refused
    assert replies[refused[0]].headers["retry-after"] == "2"
    assert len(bank.ledger) == 4 - len(refused)


async def test_a_rate_limit_admits_its_allowance(rig, client):
    rig.add("error", above="1/day")
    assert [(await client.get("/quote")).status_code for _ in range(3)] == [200, 429, 429]


async def test_the_same_seed_picks_the_same_requests(rig, client):
    async def statuses(seed):
        rig.add("error", share="25%", seed=seed)
        return [(await client.get("/quote")).status_code for _ in range(40)]

    first = await statuses(5)
    assert 3 < first.count(503) < 20
    assert await statuses(5) == first != await statuses(6)


async def test_pipelined_answers_keep_their_order_around_an_error(rig):
    rig.add("error", match={"path": "/no"})
    reader, writer = await rig.connect()
    lines = [b"HEAD /quote", b"GET /no", b"GET /quote", b"HEAD /no"]
    writer.write(b"".join(line + b" HTTP/1.1\r\nHost: x\r\n\r\n" for line in lines) + b"GET /no HTTP/1.0\r\n\r\n")
    assert re.findall(rb"HTTP/1.1 (\d+)", await reader.read()) == [b"200", b"503", b"200", b"503", b"503"]


async def test_a_dropped_reply_leaves_the_work_done_and_the_client_waiting_until_rollback(rig, client, bank):
    rig.add("drop_reply", max_hits=1)
    first = asyncio.create_task(client.post("/charge", content=JOB))
    await eventually(lambda: rig.hits["drop_reply"])
    assert bank.ledger == [JOB.encode()]
    assert (await client.post("/charge")).status_code == 200
    assert not first.done()
    rig.remove("drop_reply")
    with pytest.raises(httpx.TransportError):
        await first


async def test_a_client_that_gives_up_on_a_dropped_reply_frees_its_connection(rig):
    rig.add("drop_reply")
    _, writer = await rig.connect()
    writer.write(b"GET /quote HTTP/1.1\r\nHost: x\r\n\r\n")
    await eventually(lambda: rig.hits["drop_reply"])
    writer.close()
    await eventually(lambda: rig.link.connections == 0 and rig.link.held == 0)


async def test_a_duplicate_reaches_the_upstream_twice_and_none_outlives_the_fault(rig, client, bank):
    rig.add("duplicate", max_hits=1)
    assert [(await client.post("/charge", content=body)).json()["size"] for body in ("a", "bb")] == [1, 2]
    await eventually(lambda: sorted(bank.ledger) == [b"a", b"a", b"bb"])
    rig.add("duplicate", after="1h")
    await client.post("/charge", content="c")
    assert bank.ledger.count(b"c") == 1
    rig.remove("duplicate")
    await eventually(lambda: bank.ledger.count(b"c") == 2)


async def test_reorder_holds_a_request_until_a_later_one_is_answered(rig, client, bank):
    rig.add("reorder")
    first = asyncio.create_task(client.post("/charge", content=JOB))
    await eventually(lambda: rig.link.held)
    assert not rig.hits["reorder"]
    await client.post("/charge", content="later")
    await first
    assert bank.ledger == [b"later", JOB.encode()]
    assert rig.named("reorder") == [("POST /charge", JOB)]


@pytest.mark.parametrize("url", ["/quote", "/quote?gzip"])
async def test_rewrite_changes_plain_and_compressed_chunked_json(rig, client, url):
    rig.add("rewrite", rename={"price": "cost", "lines.sku": "id"}, remove=["note"], set={"lines.0.n": 2, "v.w": None})
    reply = await client.get(url, headers={"accept-encoding": "br, gzip"})
    assert reply.json() == {"cost": 10.1, "lines": [{"id": "a", "n": 2}, {"id": "b"}], "v": {"w": None}}
    assert "10.10" in reply.text
    assert len(rig.hits["rewrite"]) == 1


async def test_a_rewrite_that_changes_nothing_is_no_hit(rig, client, bank):
    plain = await client.get("/quote")
    rig.add("rewrite", remove=["secret"], direction="both")
    assert (await client.get("/quote")).content == plain.content
    await client.post("/charge", content="{not json")
    assert not rig.hits["rewrite"]
    await client.post("/charge", json={"secret": 1, "kept": 2})
    assert bank.ledger == [b"{not json", b'{"kept":2}']


async def test_an_event_stream_flows_is_partitioned_in_the_middle_and_flows_again(rig, client, bank):
    rig.add("rewrite", set={"a": 1})
    async with client.stream("GET", "/events") as reply:
        chunks = reply.aiter_text()
        bank.more.put_nowait("one")
        assert "one" in await anext(chunks)
        rig.add("partition")
        bank.more.put_nowait("two")
        second = asyncio.ensure_future(anext(chunks))
        await eventually(lambda: rig.hits["partition"])
        assert await still_waiting(second)
        rig.remove("partition")
        assert "two" in await second


async def test_an_event_stream_is_cut_in_the_middle(rig, client, bank):
    rig.add("reset", after_bytes=1000)
    async with client.stream("GET", "/events") as reply:
        chunks = reply.aiter_text()
        bank.more.put_nowait("one")
        assert "one" in await anext(chunks)
        assert not rig.hits["reset"]
        bank.more.put_nowait("x" * 2000)
        with pytest.raises(httpx.TransportError):
            _ = [chunk async for chunk in chunks]
    assert rig.named("reset") == [("GET /events", None)]


async def test_a_narrowed_partition_holds_only_what_it_matches(rig, client, bank):
    rig.add("partition", match={"path": "/charge"})
    charge = asyncio.create_task(client.post("/charge", content="a"))
    await eventually(lambda: rig.hits["partition"])
    assert (await client.get("/quote")).status_code == 200
    assert bank.ledger == []
    rig.remove("partition")
    assert (await charge).status_code == 200


@pytest.mark.parametrize("fault", [False, True])
@pytest.mark.parametrize("chunked", [False, True])
async def test_curl_uploads_beyond_the_body_limit_with_expect(rig, bank, fault, chunked):
    if fault:
        rig.add("latency", delay="1ms", match={"body": "abc*"}, direction="request")
    body = b"abc" * 1_000_000
    options = ["-sSi", "--noproxy", "*", "--expect100-timeout", "200", "-H", "Expect: 100-continue"]
    options += ["-H", "Transfer-Encoding: chunked"] if chunked else []
    shown = await output_of(program("curl"), *options, "--data-binary", "@-", f"{rig.address}/charge", stdin=body)
    assert shown.count("100 Continue") == 1
    assert bank.ledger == [body]
    assert len(rig.hits["latency"]) == fault


async def test_the_rest_of_a_large_refused_request_is_discarded(rig, client, bank):
    rig.add("error", max_hits=1)
    assert (await client.post("/charge", content=b"x" * 3_000_000)).status_code == 503
    assert (await client.post("/charge", content=b"next")).status_code == 200
    assert bank.ledger == [b"next"]


async def test_an_upgrade_passes_and_takes_byte_faults(rig):
    async with aiohttp.ClientSession() as session, session.ws_connect(f"http://{rig.address}/ws") as socket:
        rig.add("latency", delay="5ms")
        rig.add("error")
        await socket.send_str("GET / HTTP/1.1\r\n\r\n")
        assert await socket.receive_str() == "GET / HTTP/1.1\r\n\r\n"
        assert (len(rig.hits["latency"]), len(rig.hits["error"])) == (1, 0)


async def test_a_reply_that_ends_with_its_connection_is_rewritten(open_link):
    async def old_server(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b'HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{"a": 1}')

    async with serving(old_server) as address:
        rig = await open_link("http", address)
        rig.add("rewrite", set={"a": 2})
        assert await output_of(program("curl"), "-sS", "--noproxy", "*", rig.address) == '{"a":2}'


async def test_a_tls_upstream_is_verified_and_gets_its_own_name(open_link, bank, tmp_path, caplog):
    cert, key, names = tmp_path / "cert.pem", tmp_path / "key.pem", []
    options = "req -x509 -newkey ed25519 -nodes -days 2 -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    await output_of(program("openssl"), *options.split(), "-keyout", key, "-out", cert)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    context.sni_callback = lambda _, name, __: names.append(name)
    await web.TCPSite(bank.runner, "127.0.0.1", 0, ssl_context=context).start()
    port = bank.runner.addresses[-1][1]

    rig = await open_link("http", f"https://localhost:{port}", ca_file=str(cert))
    rig.add("duplicate", max_hits=1)
    async with httpx.AsyncClient(timeout=60, trust_env=False, verify=False) as client:
        for size in 1, 2_000_000:
            assert (await client.post(f"http://{rig.address}/charge", content=b"x" * size)).json() == {"size": size}
        await eventually(lambda: bank.hosts == [f"localhost:{port}"] * 3)
        assert set(names) == {"localhost"}
        for upstream, ca_file in (f"https://localhost:{port}", None), (f"https://127.0.0.1:{port}", str(cert)):
            untrusted = await open_link("http", upstream, ca_file=ca_file)
            with pytest.raises(ConnectionError):
                await untrusted.listen_only()
    assert caplog.text.count("certificate verify failed") == 2
    reader, writer = await rig.connect()
    writer.write(b"GET /quote HTTP/1.1\r\nHost: x\r\n\r\n")
    writer.write_eof()
    assert (await reader.read()).endswith(b'"x"}')
    await eventually(lambda: rig.link.connections == 0)
    with pytest.raises(Invalid, match="cannot read certificates from ca_file missing"):
        await open_link("http", f"https://localhost:{port}", ca_file="missing")


async def test_after_write_fires_once_the_ledger_has_it_and_before_the_caller_hears(rig, client, bank):
    rig.trigger("after_write", gate := Gate())
    await client.get("/quote")
    await client.post("/charge?status=409", content="refused")
    call = asyncio.create_task(client.post("/charge", content=JOB))
    peer, hit = await gate.reached()
    assert (hit.job, peer.local_port, bank.ledger[-1]) == (JOB, rig.port, JOB.encode())
    assert await still_waiting(call)
    gate.open(hit=False)
    assert (await call).extensions["network_stream"].get_extra_info("client_addr")[1] == peer.port


async def test_a_kill_before_the_write_discards_it_even_if_the_trigger_is_removed_meanwhile(rig, client, bank):
    rig.trigger("before_write", gate := Gate(), client="dies")
    call = asyncio.create_task(client.post("/charge", content="a"))
    await gate.reached()
    rig.remove("trigger")
    assert await still_waiting(call)
    gate.open(hit=True)
    with pytest.raises(httpx.TransportError):
        await call
    await client.post("/charge", content="b")
    assert bank.ledger == [b"b"]


async def test_a_pause_before_the_write_keeps_it_until_rollback(rig, client, bank):
    rig.trigger("before_write", gate := Gate(), client="freezes")
    call = asyncio.create_task(client.post("/charge", content="a"))
    await gate.reached()
    gate.open(hit=True)
    assert await still_waiting(call)
    assert bank.ledger == []
    rig.remove("trigger")
    assert (await call).status_code == 200


async def test_a_command_before_the_write_lets_it_go_on_if_the_client_lives(rig, client):
    rig.trigger("before_write", gate := Gate(), method="GET")
    gate.open(hit=True)
    assert (await client.get("/quote")).status_code == 200
    assert gate.calls.qsize() == 1


async def test_sightings_carry_deadlines_and_writes_are_learnt_as_globs(rig, client):
    asked = []
    rig.link.watch(PREFIX, sightings=True, writes=lambda peer: asked.append(peer) or "worker")
    await client.post(f"/charge/v1/{JOB}/items/17?x=1", headers={"X-Deadline-Ms": "1500"})
    await client.post("/charge/v1/9f1c2a7e-55aa/items/3", headers={"X-Deadline-Ms": "nan"}, content=JOB)
    await client.get("/quote")
    traffic = rig.link.drain()
    assert [(each.job, each.deadline) for each in traffic.sightings] == [(JOB, 1.5), (JOB, None)]
    [write] = traffic.writes
    assert (write.match, write.count) == (Match(method="POST", path="/charge/v1/*/items/*"), 2)
    assert (write.processes, len(asked), traffic.requests, len(traffic.round_trips)) == (["worker"], 1, 3, 3)


async def test_a_rewritten_reply_cannot_be_cached(open_link):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        head = b'HTTP/1.1 200 OK\r\nETag: "1"\r\nCache-Control: max-age=60\r\nLast-Modified: x\r\nContent-Length: 8'
        writer.write(head + b'\r\n\r\n{"n": 1}')

    async with serving(answer) as address, aiohttp.ClientSession() as session:
        rig = await open_link("http", address)
        rig.add("rewrite", set={"n": 2}, match={"path": "/changed"})
        changed, intact = [(await session.get(f"http://{rig.address}/{path}")).headers for path in ("changed", "same")]

    assert (changed["Cache-Control"], "ETag" in changed, "Last-Modified" in changed) == ("no-store", False, False)
    assert (intact["Cache-Control"], intact["ETag"]) == ("max-age=60", '"1"')


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"\x16\x03\x01\x02\x00", "tls"),
        (b"GET /events HTTP/1.1\r\nHost: bank\r\n\r\n", "event_stream"),
    ],
)
async def test_the_link_records_why_it_sees_no_requests(rig, sent, cause):
    _, writer = await rig.connect()
    writer.write(sent)
    assert await eventually(lambda: rig.link.drain().unread) == [cause]
    writer.close()


async def test_a_path_is_matched_as_it_reads(rig, client):
    rig.add("error", match={"path": "/charge/café *"})
    assert [(await client.post(path)).status_code for path in ("/charge/café au lait", "/charge/tea")] == [503, 200]


async def test_a_plain_upstream_gets_its_own_name_unless_the_client_depends_on_another(rig, client, bank):
    signed = {"Authorization": "AWS4-HMAC-SHA256 SignedHeaders=host"}
    for headers in {}, {}, {"Host": "shop.test"}, signed, {"Origin": f"http://{rig.address}"}:
        await client.post("/charge", headers=headers)
    assert bank.hosts == [bank.address, bank.address, "shop.test", rig.address, rig.address]


@pytest.mark.parametrize(("body", "kind"), [({"code": "épuisé"}, "application/json"), ("<h1>down</h1>", "text/html")])
async def test_an_error_can_be_slow_and_have_its_own_body_and_headers(rig, client, body, kind):
    rig.add("error", status=402, body=body, headers={"content-type": kind, "X-Left": 0})
    rig.add("latency", delay="50ms")
    started = time.monotonic()
    reply = await client.post("/charge")
    assert (time.monotonic() - started >= 0.05, len(rig.hits["latency"])) == (True, 1)
    assert (reply.headers["content-type"], reply.headers["x-left"]) == (kind, "0")
    assert (reply.text if isinstance(body, str) else reply.json()) == body


@pytest.mark.parametrize("headers", [{"X-A": "1\r\nX-B: 2"}, {"a b": "1"}, {"Content-Length": 3}])
async def test_an_error_refuses_a_header_that_would_break_its_reply(rig, headers):
    with pytest.raises(ValueError, match=r"one line|by the link itself"):
        rig.add("error", headers=headers)
