"""`validate` and `doctor` read each source once."""

import json
import sqlite3

import pytest
from aiohttp import web

from drillyard.client import doctor, validation
from drillyard.errors import Invalid
from drillyard.loading.files import load
from support.servers import free_port


def with_source(drill_file, source, place="effects.charge"):
    drill_file.with_name("depth").write_text("#!/bin/sh\necho 3\n")
    drill_file.with_name("depth").chmod(0o755)
    return load(drill_file, overrides=[f"target.{place}={json.dumps(source)}"])


def sql(dsn, query="select ref from charges"):
    return {"sql": {"dsn": dsn, "query": query}, "job_id": "ref"}


@pytest.fixture(autouse=True)
def app_db(tmp_path, monkeypatch):
    monkeypatch.setenv("DRILLYARD_HOME", str(tmp_path / "home"))
    connection = sqlite3.connect(tmp_path / "app.db")
    connection.executescript("create table charges (ref); insert into charges values ('a')")
    connection.close()


async def status(drill):
    return {it.name: it.status for it in await doctor.diagnose([drill.target])}["target shop: effects.charge"]


async def test_a_sound_source_gives_no_remark(drill_file):
    drill = with_source(drill_file, sql("sqlite:///app.db"))
    assert (await validation.try_out(drill), await status(drill)) == ([], "ok")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (sql("oracle://db/shop"), "`dsn` must be a URL such as"),
        (sql("sqlite:///app.db", "selec ref"), "syntax error"),
        (sql("sqlite:///app.db", "select ref as reff from charges"), "did you mean 'reff'"),
        (sql("sqlite:///app.db") | {"at": "ref"}, "'a' is not a time"),
        ({"redis": {"url": "redis://127.0.0.1:1", "command": ["FLUSHALL"]}, "job_id": "ref"}, "cannot use the command"),
    ],
)
async def test_a_mistake_is_refused(drill_file, source, cause):
    drill = with_source(drill_file, source)
    with pytest.raises(Invalid, match=cause):
        await validation.try_out(drill)
    assert await status(drill) == "failed"


@pytest.mark.parametrize("dsn", ["sqlite:///later.db", "mysql://127.0.0.1:{}/shop", "postgresql://127.0.0.1:{}/shop"])
async def test_what_the_system_may_yet_start_is_only_remarked_on(drill_file, dsn):
    drill = with_source(drill_file, sql(dsn.format(free_port())))
    [remark] = await validation.try_out(drill)
    assert "once the system runs" in remark and await status(drill) == "warning"


async def test_an_invariant_in_an_envelope_is_told_to_use_path(drill_file, serve):
    async def answer(_request):
        return web.json_response({"data": [], "has_more": False})

    drill_file.with_name("ledger.jsonl").touch()
    source = {"url": await serve(answer)}
    [remark] = await validation.try_out(with_source(drill_file, {"http": source}, "invariants.late"))
    assert remark.endswith("`path: $.data`")
    mended = with_source(drill_file, {"http": source | {"path": "$.data"}}, "invariants.late")
    assert await validation.try_out(mended) == []
