"""The worker's memory and time for a ledger of other people's rows, at one size and at ten times that.

python benchmarks/ledgers.py [--rows N] [--only NAME ...]
"""

import argparse
import asyncio
import contextlib
import json
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import types
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from drillyard.activities.sources.reader import Reader
from drillyard.activities.sources.selection import Wanted
from drillyard.activities.watching.ours import Ours
from drillyard.spec.registry import resolve
from drillyard.spec.target import Target
from drillyard.targets.injector.control import ledger_files

COLUMNS = "concat('order-', n) as ref, 1250 as amount, '2026-03-01T12:00:00Z' as at, 'tea and jam' as note"


def row(number: int) -> dict[str, object]:
    return {"ref": f"order-{number:012}", "amount": 1250, "at": "2026-03-01T12:00:00Z", "note": "tea"}


class Pages(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        count, _, page = self.path.lstrip("/").partition("?page=")
        first = 1000 * (int(page or 1) - 1)
        body = json.dumps({"data": list(map(row, range(first, min(first + 1000, int(count)))))}).encode()
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))


def source(kind: str, count: int, folder: Path, stack: contextlib.ExitStack) -> dict[str, object]:
    import redis

    from support import brokers, servers, sources

    path, rows = folder / f"ledger.{kind}", map(row, range(count))
    if kind in ("jsonl", "json", "csv"):
        if kind == "csv":
            path.write_text(",".join(row(0)) + "\n" + "".join(",".join(map(str, it.values())) + "\n" for it in rows))
        else:
            path.write_text(json.dumps({"charges": list(rows)}) if kind == "json" else "\n".join(map(json.dumps, rows)))
        return {"file": str(path)}
    if kind == "sqlite":
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            database.execute("create table charges (ref, amount, at, note)")
            database.executemany("insert into charges values (:ref, :amount, :at, :note)", rows)
        return {"sql": {"dsn": f"sqlite:///{path}", "query": "select * from charges"}}
    if kind == "postgres":
        dsn = stack.enter_context(servers.running_postgres(folder)).dsn
        return {"sql": {"dsn": dsn, "query": f"select {COLUMNS} from generate_series(1, {count}) n"}}
    if kind == "mariadb":
        dsn, _ = stack.enter_context(sources.running_mysql(folder, "mariadbd"))
        return {"sql": {"dsn": dsn, "query": f"select {COLUMNS} from (select seq n from seq_1_to_{count}) it"}}
    if kind == "redis":
        server = stack.enter_context(brokers.running_redis(folder))
        redis.Redis(port=server.port).rpush("charges", *map(json.dumps, rows))
        return {"redis": {"url": f"redis://{server.address}", "command": ["LRANGE", "charges", "0", "-1"]}}
    site = ThreadingHTTPServer(("127.0.0.1", 0), Pages)
    threading.Thread(target=site.serve_forever, daemon=True).start()
    stack.callback(site.shutdown)
    return {"http": {"url": f"http://127.0.0.1:{site.server_port}/{count}", "pages": {"param": "page"}}}


async def read(settings: dict[str, str]) -> None:
    """As the baseline's reading, which remembers the most about other rows."""

    async def on_host(_section, _name, file):
        file.writelines(ledger_files.chunks(Path(), settings["file"]))

    target = Target.model_validate({"name": "shop", "effects": {"it": {**settings, "job_id": "ref", "at": "at"}}})
    registered, history = resolve(target, {}), types.SimpleNamespace(join_keys=lambda _: set())
    opened = types.SimpleNamespace(job_prefix="dy0123456789")
    run = types.SimpleNamespace(scrub_judged=registered.scrub_value_text, opened=opened, history=history)
    ours, before, began = Ours(run, target.ledgers["it"]), psutil.Process().memory_info().rss, time.monotonic()
    reader = Reader(registered, on_host, 0)
    found = await reader.read("effects", "it", Wanted(ours.has, fingerprint=ours.fingerprint))
    peak = next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    print(json.dumps([found.total, time.monotonic() - began, (peak * 1024 - before) / 1e6]))
    await reader.aclose()


def measure(kind: str, count: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        Path(folder).chmod(0o755)
        settings = json.dumps(source(kind, count, Path(folder), stack))
        total, seconds, megabytes = json.loads(subprocess.check_output([sys.executable, __file__, "--read", settings]))
    assert total == count, total
    return seconds, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument(
        "--only", nargs="+", default=["jsonl", "json", "csv", "sqlite", "postgres", "mariadb", "redis", "pages"]
    )
    parser.add_argument("--read", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.read:
        return asyncio.run(read(json.loads(options.read)))
    for kind in options.only:
        (short, _), (long, megabytes) = measure(kind, options.rows // 10), measure(kind, options.rows)
        print(f"| {kind} | {megabytes:.0f} MB | {long:.1f} s | {long / short:.1f} |", flush=True)
    return None


if __name__ == "__main__":
    main()
