"""How soon the dashboard's pages answer with 10,000 stored runs and a run of a million jobs, and an event shows.

    PYTHONPATH=tests python benchmarks/dashboard.py

The peer is `drillyard list` or `drillyard report` on the same database. A page's first answer may say that it is
loading, so the time until it is complete is given too. Exits 1 if an answer or an event takes over a second.
"""

import asyncio
import sys
import tempfile
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import httpx
import orjson
from playwright.sync_api import sync_playwright
from reporting import evidence

from drillyard.evidence.store import Store
from drillyard.judge.history.run import History
from drillyard.judge.verdict import judge
from drillyard.records.evidence import Note
from drillyard.records.requests import NO_REGRESSION
from support import made
from support.dashboard import Dashboard, apart, store_runs
from support.programs import program
from support.yard import Yard

RUNS, JOBS, EVENTS = 10_000, 1_000_000, 20


async def fill(dsn):
    """Twenty drills, of which every other one has `--no-regression`. One run in seven fails."""
    store, patterns, rows = await Store.connect(dsn), [made.run(it).result for it in ("pass", "fail")], []
    for number in range(RUNS):
        pattern = patterns[number % 7 == 0]
        fields = {
            "run_id": f"r{number}",
            "drill": f"drill-{number % 20}",
            "labels": NO_REGRESSION if number % 2 else {},
        }
        it = pattern.model_copy(
            update={**fields, "started": pattern.started - timedelta(days=2000, hours=RUNS - number)}
        )
        rows.append(
            (it.run_id, it.drill, orjson.dumps(it.labels).decode(), it.started, it.verdict, it.model_dump_json())
        )
    await store.fetch(
        "insert into runs (run_id, drill, labels, started, verdict, result, kind, target, request_digest, closed)"
        " select *, 'drill', 'shop', '', true"
        " from unnest($1::text[], $2::text[], $3::jsonb[], $4::timestamptz[], $5::text[], $6::text[])",
        *zip(*rows, strict=True),
        timeout=None,
    )
    await store.close()
    records, history = list(evidence(JOBS, {})), History()
    for record in records:
        history.add(record)
    result = judge(history)
    await store_runs(dsn, SimpleNamespace(result=result, records=records))
    unfinished = [record for record in records if record.kind not in ("rows", "settled", "closed")]
    await store_runs(
        dsn, SimpleNamespace(result=result.model_copy(update={"run_id": "live"}), records=unfinished), ended=False
    )
    return result.findings[0].jobs[-1]


def time_page(client, path):
    """The slowest answer, and the time until the page no longer says that it is waiting."""
    began, slowest = time.perf_counter(), 0.0
    while True:
        reply = client.get(path).raise_for_status()
        slowest = max(slowest, reply.elapsed.total_seconds())
        if 'class="waiting"' not in reply.text and "… comparing" not in reply.text:
            return slowest, time.perf_counter() - began
        time.sleep(0.3)


async def add_note(dsn, text):
    store = await Store.connect(dsn)
    began = time.perf_counter()
    await store.append("live", Note(at=store.now(), about="warning", text=text))
    await store.close()
    return began


def time_events(url, dsn):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        page.goto(f"{url}/runs/live")
        for number in range(EVENTS):
            page.wait_for_timeout(37 * number)
            began = apart(add_note(dsn, text := f"event {number}."))
            page.wait_for_function("text => document.body.textContent.includes(text)", arg=text)
            yield time.perf_counter() - began


def time_command(yard, *words):
    began = time.perf_counter()
    yard.run(*words)
    return time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory() as folder, closing(Yard(Path(folder, "home"))) as yard:
        Path(folder).chmod(0o755)
        yard.run("up")
        dsn = yard.json("env")["DRILLYARD_DATABASE_URL"]
        job = asyncio.run(fill(dsn))
        listing = time_command(yard, "list")
        reporting = time_command(yard, "report", "million", "-o", Path(folder, "report.html"))
        print(f"peers: list {listing:.2f} s, report of {JOBS:,} jobs {reporting:.1f} s")
        of_runs = (
            "/",
            "/?verdict=fail",
            "/?drill=drill-3",
            "/trend?drill=drill-3",
            "/compare?after=r9999",
            "/schedules",
        )
        of_jobs = ("/runs/million", f"/runs/million/jobs/{job}", "/runs/live")
        answers = []
        with Dashboard(yard) as dashboard, httpx.Client(base_url=dashboard.url) as client:
            yard.run("schedule", "add", "demo", "--name", "nightly", "--every", "1d", "--start", "2099-01-01")
            for path in (*of_runs, *of_jobs):
                (slowest, whole), (_, again) = time_page(client, path), time_page(client, path)
                ratio = whole / (listing if path in of_runs else reporting)
                complete = f"complete {whole:5.2f} s ({ratio:.2f} of its peer)"
                print(f"{path:36} slowest answer {slowest:.2f} s, {complete}, again {again:.2f} s")
                answers.append(slowest)
            delays = sorted(time_events(dashboard.url, dsn))
        print(f"{EVENTS} events, stored to shown: median {delays[EVENTS // 2]:.2f} s, most {delays[-1]:.2f} s")
    return int(max(*answers, *delays) > 1)


if __name__ == "__main__":
    sys.exit(main())
