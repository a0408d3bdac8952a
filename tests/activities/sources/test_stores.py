"""Ledgers in SQLite, MySQL, MariaDB, Redis and rotated files."""

import asyncio
import contextlib
import gzip
import json
import sqlite3
import uuid

import pytest
import redis
from aiohttp import web

from drillyard.activities.sources import reader as reader_module
from drillyard.activities.sources.client import NotCreatedYet
from drillyard.activities.sources.selection import Wanted
from drillyard.errors import Unavailable
from drillyard.targets.injector.control import ledger_files
from support.brokers import running_redis
from support.shop import LOSE_A_REPLY, stage
from support.sources import NOON, rows, running_mysql

CHARGES = "select ref as `order` from charges"


@pytest.fixture(scope="session", params=["mariadbd", pytest.param("mysqld", marks=pytest.mark.frameworks)])
def mysql(request, tmp_path_factory):
    with running_mysql(tmp_path_factory.mktemp("mysql"), request.param) as server:
        yield server


def database(path, journal="wal"):
    connection = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    connection.executescript(f"pragma journal_mode = {journal}; create table charges (ref text, at integer)")
    return contextlib.closing(connection)


def sql(reader, dsn, query, **more):
    return reader(effects={"it": {"sql": {"dsn": dsn, "query": query}, "job_id": "ref"}}, **more)


@pytest.mark.parametrize("journal", ["wal", "delete"])
async def test_sqlite_is_read_without_keeping_its_writer_waiting(reader, tmp_path, journal):
    with database(tmp_path / "my app.db", journal) as writer:
        writer.executemany("insert into charges values (?, ?)", [("old", NOON - 1), ("a", NOON), ("b", NOON + 1)])
        query = "select ref, ':run_started' as text from charges where at >= :run_started;"
        shop = sql(reader, "sqlite:///my app.db", query, folder=str(tmp_path))
        found = await shop.read(
            "effects", "it", Wanted(lambda _: writer.execute("insert into charges values ('c', 0)"))
        )
        assert found.rows == [{"ref": it, "text": ":run_started"} for it in "ab"]
        assert writer.execute("select count(*) from charges").fetchone() == (5,)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("delete from charges returning ref", "must be a SELECT"),
        ("with x as (select 1) delete from charges", "syntax error"),
        ("select 1; delete from charges", "one statement"),
        ("select ref, at as ref from charges", "two columns"),
        ("select ref from refunds", "no such table"),
    ],
)
async def test_a_bad_sqlite_query_is_named_and_changes_nothing(reader, tmp_path, query, cause):
    with database(tmp_path / "app.db") as writer:
        writer.execute("insert into charges values ('a', 0)")
        with pytest.raises(Unavailable, match=cause):
            await rows(sql(reader, f"sqlite:///{tmp_path}/app.db", query), "effects", "it")
        assert writer.execute("select count(*) from charges").fetchone() == (1,)


async def test_a_sqlite_file_is_never_created(reader, tmp_path):
    with pytest.raises(NotCreatedYet, match="does not exist"):
        await rows(sql(reader, f"sqlite:///{tmp_path}/app.db", "select 1"), "effects", "it")
    assert not list(tmp_path.iterdir())


async def test_mysql_gives_plain_values_and_is_never_changed(reader, mysql, monkeypatch):
    dsn, connection = mysql
    connection.query("create table sales (ref varchar(9), price decimal(30, 12), at timestamp)")
    for ref, at in ("old", NOON - 1), ("é", NOON), ("b", NOON):
        connection.query(f"insert into sales values ('{ref}', 1.5, from_unixtime({at}))")
    shop = sql(reader, dsn, "select ref, price from sales where at >= :run_started and ref like '%é%' # :run_started")
    assert await rows(shop, "effects", "it") == [{"ref": "é", "price": 1.5}]
    for query in "delete from sales", "drop table sales", "commit; delete from sales", "select ref, ref from sales":
        with pytest.raises(Unavailable, match=r"READ ONLY|syntax|two columns"):
            await rows(sql(reader, dsn, query), "effects", "it")
    queries = {
        "count": "select count(*) from sales",
        "many": "select 1 from sales",
        "stuck": "select 1 where sleep(99)",
    }
    url = dsn.replace("://", "+pymysql://") + "?charset=utf8mb4"
    shop = reader(probes={name: {"sql": {"dsn": url, "query": query}} for name, query in queries.items()})
    assert await shop.probe("count") == 3
    with pytest.raises(Unavailable, match="one row of one column"):
        await shop.probe("many")
    monkeypatch.setattr(reader_module, "PROBE_TIMEOUT", 0.2)
    with pytest.raises(Unavailable):
        await shop.probe("stuck")


async def test_each_shape_in_redis_gives_rows(reader, tmp_path):
    one = json.dumps({"order": "é"})
    with running_redis(tmp_path) as server, redis.Redis(port=server.port, db=2) as client:
        client.rpush("list", *[one] * 30_000)
        client.xadd("stream", {"order": "é", "data": one}, "1-1")
        client.hset("hash", "ch_1", one)
        client.zadd("scores", {one: 5})
        client.sadd("set", "é")
        client.set("text", f"[{one}]")
        client.acl_setuser("app", enabled=True, passwords=["+p@ss"], commands=["+@all"], keys=["*"])

        async def read(command, job_id="order"):
            source = {"url": f"redis://app:p%40ss@{server.address}/2", "command": command.split()}
            shop = reader(effects={"it": {"redis": source, "job_id": job_id}})
            return await rows(shop, "effects", "it"), shop.new_warnings()

        assert await read("lrange list 0 -1") == ([{"order": "é"}] * 30_000, [])
        assert await read("XRANGE stream - +") == ([{"id": "1-1", "order": "é", "data": {"order": "é"}}], [])
        assert await read("HGETALL hash") == ([{"field": "ch_1", "order": "é"}], [])
        assert await read("ZRANGE scores 0 -1 WITHSCORES") == ([{"score": "5", "order": "é"}], [])
        assert await read("GET text") == ([{"order": "é"}], [])
        assert await read("GET absent") == await read("LRANGE absent 0 -1") == ([], [])
        found, [warning] = await read("SMEMBERS set", "value")
        assert found == [{"value": "é"}] and "a duplicate cannot show" in warning
        for command, cause in {"LPOP list": "cannot use the command 'LPOP'", "LRANGE hash 0 -1": "WRONGTYPE"}.items():
            with pytest.raises(Unavailable, match=cause):
                await read(command)
        assert client.llen("list") == 30_000


@pytest.fixture
def files(reader, tmp_path):
    async def on_host(_section, _name, file):
        file.writelines(ledger_files.chunks(tmp_path, "ledger.csv*"))

    async def orders():
        shop = reader(on_host, effects={"it": {"file": "ledger.csv*", "job_id": "order"}})
        return sorted(row["order"] for row in await rows(shop, "effects", "it"))

    return orders


async def test_a_rotated_ledger_is_read_whole_and_no_file_twice(files, tmp_path):
    with pytest.raises(NotCreatedYet):
        await files()
    for name, order in {"ledger.csv": "a", "ledger.csv.1": "b", "ledger.csv.2": "c"}.items():
        (tmp_path / name).write_text(f"order\n{order}\n")
    (tmp_path / "ledger.csv.2.gz").write_bytes(gzip.compress(b"order\nc\n")[:12])
    (tmp_path / "ledger.csv.3.gz").write_bytes(gzip.compress(b"order\nd\n"))
    (tmp_path / "ledger.csv.current").symlink_to("ledger.csv")
    assert await files() == list("abcd")
    (tmp_path / "ledger.csv.4").write_text("order\ne,f\n")
    with pytest.raises(Unavailable, match=r"ledger\.csv\.4: line 2"):
        await files()


async def test_a_rotation_in_the_middle_of_a_reading_loses_and_repeats_nothing(files, tmp_path, monkeypatch):
    current, opened = tmp_path / "ledger.csv", ledger_files._open
    current.write_text("order\na\n")

    def rotate_then_open(path):
        monkeypatch.setattr(ledger_files, "_open", opened)
        current.rename(tmp_path / "ledger.csv.1")
        current.write_text("order\nb\n")
        return opened(path)

    monkeypatch.setattr(ledger_files, "_open", rotate_then_open)
    assert await files() == ["a", "b"]


async def test_only_the_wanted_rows_are_kept_or_checked(reader):
    async def on_host(_section, _name, file):
        file.write(b'{"event": "started"}\n{"order": "other", "at": "noon"}\n{"order": "ours", "at": 1772366400}\n')

    shop = reader(on_host, effects={"it": {"file": "ledger", "job_id": "order", "at": "at"}})
    found = await shop.read("effects", "it", Wanted(lambda row: row["order"] == "ours"))
    assert (found.rows, found.total, found.blank) == ([{"order": "ours", "at": NOON}], 3, 1)


@pytest.mark.parametrize("mode", ["retrying", "careful"])
async def test_each_store_shows_a_planted_duplicate_and_passes_a_sound_ledger(
    yard, shop, mysql, redis_server, serve, mode
):
    (dsn, connection), key, failing = mysql, uuid.uuid4().hex, []
    connection.query("drop table if exists charges")
    connection.query("create table charges (ref varchar(99))")

    async def pages(request):
        first, ledger = int(request.query.get("after", -1)) + 1, shop.rows("ledger.jsonl")
        if first and failing:
            return web.Response(status=502)
        data = [{"id": place, **row} for place, row in enumerate(ledger)][first : first + 7]
        return web.json_response({"data": data, "has_more": first + 7 < len(ledger)})

    async def copy_the_ledger(sqlite, client):
        copied = 0
        while True:
            for copied, row in list(enumerate(shop.rows("ledger.jsonl"), 1))[copied:]:  # noqa: B020
                sqlite.execute("insert into charges values (?, 0)", [row["order"]])
                connection.query(f"insert into charges values ('{row['order']}')")
                client.rpush(key, json.dumps(row))
                with (shop.folder / f"charges.log.{copied // 10}").open("a") as log:
                    print(json.dumps(row), '{"event": "tick"}', sep="\n", file=log)
            await asyncio.sleep(0.02)

    paging = {"param": "after", "from": "$.data[-1].id", "while": "$.has_more"}
    sources = {
        "sqlite": {"sql": {"dsn": "sqlite:///app.db", "query": CHARGES}},
        "mysql": {"sql": {"dsn": dsn, "query": CHARGES}},
        "redis": {"redis": {"url": f"redis://{redis_server.address}", "command": ["LRANGE", key, 0, -1]}},
        "pages": {"http": {"url": await serve(pages), "pages": paging}},
        "rotated": {"file": "charges.log*"},
    }
    shop.make(mode)
    shop.target |= {"effects": {name: source | {"job_id": "order"} for name, source in sources.items()}, "settle": "2s"}
    drill = shop.drill(stage(LOSE_A_REPLY))
    with database(shop.folder / "app.db") as sqlite, redis.Redis(port=redis_server.port) as client:
        copying = asyncio.create_task(copy_the_ledger(sqlite, client))
        try:
            result = await asyncio.to_thread(yard.json, "run", drill, exits=int(mode == "retrying"))
            found = {(it["kind"], it["subject"]) for it in result["findings"]}
            assert found == {("duplicate", name) for name in sources if mode == "retrying"}
            assert "had a blank order column" in str(result["warnings"])
            if mode == "careful":
                failing.append(True)
                result = await asyncio.to_thread(yard.json, "run", drill, exits=3)
                assert not result["findings"] and "page 2: the server answered with HTTP 502" in str(result["doubts"])
        finally:
            copying.cancel()
