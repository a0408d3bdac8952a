import asyncio
import time
import uuid

import asyncpg
import nats as nats_client
import pytest
from aiohttp import web

from drillyard.activities.sources import reader as reader_module
from drillyard.errors import Invalid, Unavailable
from drillyard.evidence.store import Store
from drillyard.records.wire import MissingFile
from support.kinds import running_prometheus
from support.servers import free_port
from support.sources import NOON, rows


@pytest.fixture
async def table(postgres):
    name, connection = f"charges_{uuid.uuid4().hex}", await asyncpg.connect(postgres.dsn)
    await connection.execute(
        f"""create table {name} (ref numeric, at timestamptz);
            insert into {name} values (1, to_timestamp({NOON - 1})), (2, to_timestamp({NOON + 1}))"""
    )
    yield name
    await connection.execute(f"drop table {name}")
    await connection.close()


async def test_a_query_sees_when_the_run_started_and_gives_plain_values(reader, postgres, table):
    query = f"""select ref, ':run_started' as step, at as started, null::timestamp as ended, 1.5 as price,
                       '{uuid.UUID(int=1)}'::uuid as id, array['NaN'::float8] as odd  -- it's not :run_started
                from {table} where at >= :run_started - interval '0.5 s' and :run_started::date is not null;"""
    steps = reader(steps={"sql": {"dsn": postgres.dsn, "query": query}, "job_id": "ref"})
    expected = {"ref": 2, "step": ":run_started", "started": NOON + 1, "ended": None, "price": 1.5}
    assert await rows(steps, "steps", "steps") == [{**expected, "id": str(uuid.UUID(int=1)), "odd": ["nan"]}]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("delete from {} returning ref", "read-only transaction"),
        ("commit; delete from {}", "multiple commands"),
        ("select ref as reff from {}", "no column 'ref'; did you mean 'reff'"),
        ("select ref, at as ref from {}", "two columns"),
        ("select ref from no_{}", "does not exist"),
    ],
)
async def test_a_bad_query_is_named_and_changes_nothing(reader, postgres, table, query, cause):
    shop = reader(
        effects={"charge": {"sql": {"dsn": postgres.dsn, "query": query.format(table)}, "job_id": "ref"}},
        probes={"count": {"sql": {"dsn": postgres.dsn, "query": f"select count(*) from {table}"}}},
    )
    with pytest.raises(Unavailable, match=rf"effects\.charge cannot be read: .*{cause}"):
        await rows(shop, "effects", "charge")
    assert await asyncio.gather(shop.probe("count"), shop.probe("count")) == [2, 2]


async def test_a_query_that_hangs_is_given_up_and_the_next_one_works(reader, postgres, monkeypatch):
    queries = {"stuck": "select pg_sleep(100)", "sound": "select 1", "wide": "select 1, 2 as two"}
    shop = reader(probes={name: {"sql": {"dsn": postgres.dsn, "query": query}} for name, query in queries.items()})
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match=r"no answer within|statement timeout"):
        patch.setattr(reader_module, "PROBE_TIMEOUT", 0.2)
        await shop.probe("stuck")
    assert await shop.probe("sound") == 1
    with pytest.raises(Unavailable, match="one row of one column"):
        await shop.probe("wide")


async def test_a_secret_that_comes_back_is_scrubbed(reader, postgres):
    probe = {"sql": {"dsn": postgres.dsn, "query": "select repeat('x', 440) || '${TOKEN}'"}}
    with pytest.raises(Unavailable, match=r"x\*\*\*"):
        await reader(variables={"TOKEN": "hunter2" * 20}, probes={"echo": probe}).probe("echo")


@pytest.fixture
async def site():
    async def answer(request):
        if request.headers.get("authorization") != "Bearer hunter2":
            return web.Response(status=401)
        if request.path == "/csv":
            return web.Response(text="ref;total\na;5", content_type="text/csv")
        return web.json_response({"data": {"charges": [{"ref": "a", "total": "5"}], "depth": 7}})

    runner, port = web.ServerRunner(web.Server(answer)), free_port()
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    yield lambda route, **more: {
        "http": {"url": f"http://127.0.0.1:{port}{route}", "headers": {"Authorization": "Bearer hunter2"}, **more}
    }
    await runner.cleanup()


async def test_a_sources_url_is_not_logged(reader, site, caplog):
    with caplog.at_level("INFO", logger="httpx"):
        assert await reader(probes={"depth": site("/?token=s3cret", path="$.data.depth")}).probe("depth") == 7
    assert "s3cret" not in caplog.text


async def test_rows_and_numbers_over_http(reader, site):
    sources = {
        "json": site("/", path="$.data.charges"),
        "csv": site("/csv"),
        "denied": site("/", headers={}),
        "astray": site("/", path="$.charges"),
    }
    shop = reader(
        effects={name: {**source, "job_id": "ref"} for name, source in sources.items()},
        probes={"depth": site("/", path="$.data.depth")},
    )
    assert await rows(shop, "effects", "json") == await rows(shop, "effects", "csv") == [{"ref": "a", "total": "5"}]
    assert await shop.probe("depth") == 7
    for name, cause in {"denied": "401", "astray": r"no value at \$\.charges"}.items():
        with pytest.raises(Unavailable, match=cause):
            await rows(shop, "effects", name)


async def test_what_the_injectors_host_gives_is_a_number_or_an_error(reader):
    async def on_host(section, name, file):
        if section == "effects":
            raise MissingFile("no such file")
        file.write({"sound": b" 4.5\r\n", "silent": b"", "endless": b"inf"}[name])

    probes = {name: {"command": ["./depth"]} for name in ("sound", "silent", "endless")}
    shop = reader(on_host, probes=probes, effects={"charge": {"file": "ledger.jsonl", "job_id": "ref"}})
    assert await shop.probe("sound") == 4.5
    for name in ("silent", "endless"):
        with pytest.raises(Unavailable, match="not a number"):
            await shop.probe(name)
    with pytest.raises(Unavailable, match=r"ledger\.jsonl.*does not exist.*create it empty"):
        await rows(shop, "effects", "charge")


async def test_a_backlog_counts_what_is_undelivered_or_unacknowledged(reader, nats):
    stream = f"orders-{uuid.uuid4().hex}"
    probes = {name: {"jetstream": {"url": nats.url, "stream": stream, "consumer": name}} for name in ("paid", "none")}
    shop = reader(probes=probes)
    async with await nats_client.connect(nats.url) as client:
        jetstream = client.jetstream(timeout=60)
        await jetstream.add_stream(name=stream, subjects=[stream])
        consumer = await jetstream.pull_subscribe(stream, "paid")
        for _ in range(3):
            await jetstream.publish(stream, b"order")
        (first,), _ = await consumer.fetch(timeout=60), await consumer.fetch(timeout=60)
        await first.ack_sync(timeout=60)
        deadline = time.monotonic() + 60
        while (backlog := await shop.probe("paid")) != 2:
            assert time.monotonic() < deadline, backlog
            await asyncio.sleep(0.05)
    with pytest.raises(Unavailable, match="no consumer none"):
        await shop.probe("none")


@pytest.fixture
def prometheus(tmp_path):
    with running_prometheus(tmp_path) as url:
        yield url


async def test_a_prometheus_query_must_give_one_number(reader, prometheus):
    good = {"scalar": "1 + 2", "vector": "vector(3)"}
    bad = {
        "absent_metric": "0 series",
        'vector(1) or label_replace(vector(2), "a", "b", "", "")': "2 series",
        "sum(": "refused the query",
        "0 / 0": "not a number",
    }
    queries = good | {str(index): query for index, query in enumerate(bad)}
    shop = reader(probes={name: {"prometheus": {"url": prometheus, "query": query}} for name, query in queries.items()})
    assert await shop.probe("scalar") == 3
    assert await shop.probe("vector") == 3
    for index, cause in enumerate(bad.values()):
        with pytest.raises(Unavailable, match=cause):
            await shop.probe(str(index))


async def test_what_prometheus_warns_of_is_passed_on_and_a_histogram_is_named(reader, serve):
    async def answer(request):
        sample = {"value": [1, "3"]} if request.query["query"] == "up" else {"histogram": [1, {"count": "3"}]}
        data = {"resultType": "vector", "result": [{"metric": {}, **sample}]}
        return web.json_response({"status": "success", "warnings": ["a store is down"], "data": data})

    url = await serve(answer)
    shop = reader(probes={name: {"prometheus": {"url": url, "query": name}} for name in ("up", "latency")})
    assert [await shop.probe("up"), await shop.probe("up")] == [3, 3]
    assert (shop.new_warnings(), shop.new_warnings()) == (["probe up: Prometheus warned: a store is down"], [])
    with pytest.raises(Unavailable, match=r"native histogram.*histogram_quantile"):
        await shop.probe("latency")


async def test_urls_as_hosting_services_write_them_connect(reader, postgres):
    extra = "?connect_timeout=10&channel_binding=prefer&keepalives=1&keepalives_idle=30&pgbouncer=true&schema=my_own"
    query = "select length(current_setting('search_path'))"
    dsn = postgres.dsn.replace("://", "+psycopg://") + extra
    assert await reader(probes={"one": {"sql": {"dsn": dsn, "query": query}}}).probe("one") == len("my_own")
    await (await Store.connect(postgres.dsn + extra.partition("&schema")[0])).close()
    for wrong, cause in {"?conect_timeout=1": "conect_timeout", "?connect_timeout=soon": "whole number"}.items():
        with pytest.raises(Invalid, match=cause):
            await Store.connect(postgres.dsn + wrong)
