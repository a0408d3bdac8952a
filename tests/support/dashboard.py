"""A pytest plugin: `drillyard ui` as a process, a page in Chromium, and a database of made runs."""

import asyncio
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asyncpg
import pytest

from drillyard.evidence.store import Store
from drillyard.records.requests import Heading
from support.servers import free_port
from support.waiting import until


class Dashboard:
    def __init__(self, yard, **env):
        self._yard, self._env, self._port = yard, env, free_port()
        self.url = f"http://127.0.0.1:{self._port}"

    def start(self):
        self.process = self._yard.start("ui", "--port", self._port, env=self._env)
        until(lambda: self.process.poll() is not None or os.pread(self.process.files[0].fileno(), 99, 0), "its address")
        assert self.process.poll() is None, self._yard.finish(self.process, None).stderr
        return self

    __enter__ = start

    def __exit__(self, *_):
        self.process.terminate()
        assert self._yard.finish(self.process).stdout == f"{self.url}\n"


def apart(coroutine):
    """Playwright's loop takes up the test's own thread."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


async def new_database(postgres):
    name, connection = f"runs_{uuid.uuid4().hex}", await asyncpg.connect(postgres.dsn)
    await connection.execute(f"create database {name}")
    await connection.close()
    return f"{postgres.dsn.rpartition('/')[0]}/{name}"


async def store_runs(dsn, *runs, ended=True):
    """Takes the runs of `made`."""
    store = await Store.connect(dsn)
    for run in runs:
        result = run.result
        await store.begin(Heading(result.run_id, "drill", result.drill, result.target, "", result.labels))
        for number, record in enumerate(run.records):
            await store.append(result.run_id, record, str(number))
        if ended:
            await store.finish(result)
    await store.close()


@pytest.fixture
def tab(browser):
    """At the end it fails on an error of a script, or a request to another host."""
    context, trouble = browser.new_context(viewport={"width": 1100, "height": 800}), []
    page = context.new_page()
    page.set_default_timeout(90_000)
    page.on("pageerror", trouble.append)
    page.on("request", lambda it: it.url.startswith(("http://127.0.0.1:", "data:")) or trouble.append(it.url))
    yield page
    context.close()
    assert not trouble


def check_looks(page, name):
    """In the dark, in a narrow window, nothing is wider than the page. With SCREENSHOTS set, pictures go there."""
    for width, scheme in ((380, "dark"), (1100, "light")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{scheme}.png"), full_page=True)
        assert not page.evaluate("document.documentElement.scrollWidth > innerWidth"), name
