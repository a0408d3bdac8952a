"""The pages that only read."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import get_args

from aiohttp import web
from markupsafe import Markup

from drillyard.client import queries, reports
from drillyard.errors import Invalid
from drillyard.evidence import regressions
from drillyard.evidence.store import Store
from drillyard.judge.checkers.statements import MOST_NAMED
from drillyard.judge.comparison import Comparison, compare
from drillyard.records.result import Result, Verdict
from drillyard.report import changes, html, links, tables
from drillyard.report.content import document
from drillyard.report.sequence import Sequence, job_sequence
from drillyard.report.story import Story, job_story
from drillyard.web.actions import Actions
from drillyard.web.background import Background
from drillyard.web.evidence import Histories, read_history
from drillyard.web.rendering import CALM, LIVE, page
from drillyard.web.run_index import RunIndex
from drillyard.web.watching import Watch, Watched

_RUNS_IN_A_TREND = 50
_MOST_EVENTS = 400
_AGES = {"1d": "the last day", "7d": "the last week", "30d": "the last 30 days"}


@dataclass(frozen=True)
class _Job:
    story: Story
    sequence: Sequence
    among_cases: bool
    """Its drill tried many cases at once, so its findings are only suspicions."""
    parent: str | None


class Pages:
    def __init__(self, store: Store, actions: Actions) -> None:
        self._store, self._actions = store, actions
        self._index, self._histories = RunIndex(store), Histories(store)
        self._gated: Background[Result] = Background(16)
        self._drawn: Background[Markup] = Background(16)
        self._watched: Background[Watched] = Background(8)
        self._jobs: Background[_Job] = Background(32)
        self._compared: Background[tuple[Result, Result, Comparison]] = Background(8)
        # Matplotlib's settings are global, so only one thread draws.
        self._drawing = ThreadPoolExecutor(1)

    async def runs(self, request: web.Request) -> web.Response:
        asked = {name: request.query.get(name, "").strip() for name in ("drill", "target", "verdict", "label", "age")}
        wanted = _filter(asked, request.query.get("before"))
        found = await self._index.page(wanted)
        return page(
            request,
            "runs.html",
            refresh=LIVE,
            found=found,
            asked=asked,
            verdicts=get_args(Verdict),
            ages=_AGES,
            halted=await self._store.halted(),
            problems=self._actions.problems(),
        )

    async def run(self, request: web.Request) -> web.Response:
        result = await self._stored(request)
        running, key = result.status == "running", (result.run_id, result.started)
        if regressions.awaits_gate(stored := result):
            if not (gated := await self._gated.get(key, lambda: regressions.gate(self._store, stored))):
                return page(request, "loading.html", refresh=LIVE, what="Comparing the run with the last that passed")
            result = gated
        watched = sections = None
        if running or (result.kind == "exploration" and "report" not in request.query):
            watched = await self._watched.get((key, running), Watch(self._store, result.run_id).refresh, again=running)
        else:
            sections = await self._drawn.get(key, lambda: self._report(result))
        return page(
            request,
            "run.html",
            refresh=LIVE if running or (watched is None and sections is None) else CALM,
            result=result,
            watched=watched,
            sections=sections,
            members=(await self._store.listing(parent=result.run_id))[::-1],
            stopping=self._actions.is_stopping(result.run_id),
            problems=self._actions.problems(),
            now=self._store.now(),
        )

    async def job(self, request: web.Request) -> web.Response:
        result, job_id = await self._stored(request), request.match_info["job"]
        running = result.status == "running"
        key = result.run_id, result.started, running, job_id
        job = await self._jobs.get(key, lambda: self._job(result, job_id), again=running)
        parent = await self._store.result(job.parent) if job and job.parent else None
        told = [it for it in parent.findings if it.run_id == result.run_id and it.story] if parent else []
        return page(
            request,
            "job.html",
            refresh=LIVE if running or not job else CALM,
            result=result,
            job_id=job_id,
            job=job,
            findings=[it for it in told or result.findings if job_id in it.jobs],
            cut_short=any(len(it.jobs) >= MOST_NAMED for it in result.findings),
        )

    async def trend(self, request: web.Request) -> web.Response:
        drill, target = request.query.get("drill", ""), request.query.get("target")
        if not drill:
            raise Invalid("a trend is of one drill. Open a run, and choose Trend")
        listed = await self._store.listing(drill=drill, target=target, limit=_RUNS_IN_A_TREND)

        async def draw() -> Markup:
            trends = await reports.read_trends(self._store, drill, target, {}, _RUNS_IN_A_TREND)
            return await self._draw(lambda: html.trend_page(trends, in_dashboard=True))

        sections = await self._drawn.get((drill, target, *listed), draw)
        return page(request, "drill_trend.html", refresh=CALM if sections else LIVE, drill=drill, sections=sections)

    async def compare(self, request: web.Request) -> web.Response:
        before, after = (request.query.get(name, "").strip() for name in ("before", "after"))
        runs = [await queries.stored_result(self._store, run) for run in (before, after or "latest") if run]

        async def read() -> tuple[Result, Result, Comparison]:
            first, second = await queries.pair_to_compare(self._store, before or None, runs[-1].run_id)
            return first, second, compare(first, second)

        if running := [run.run_id for run in runs if run.status == "running"]:
            return page(request, "loading.html", refresh=LIVE, what=f"Waiting for run {running[0]} to end")
        compared = await self._compared.get(tuple((run.run_id, run.started) for run in runs), read)
        if not compared:
            return page(request, "loading.html", refresh=LIVE, what="Comparing the runs")
        return page(request, "compare.html", refresh=CALM, compared=compared, changes=changes)

    async def _stored(self, request: web.Request) -> Result:
        """A short id is made whole, so that a page of `latest` does not turn to another run while it is read."""
        result = await queries.stored_result(self._store, request.match_info["run"])
        if result.run_id != request.match_info["run"]:
            job = request.match_info.get("job")
            raise web.HTTPFound(links.job(result.run_id, job) if job else links.run(result.run_id))
        return result

    async def _draw(self, draw: Callable[[], str]) -> Markup:
        return Markup(await asyncio.get_running_loop().run_in_executor(self._drawing, draw))

    async def _report(self, result: Result) -> Markup:
        if result.kind == "drill":
            async with self._histories.open(result.run_id) as history:
                report = await asyncio.to_thread(document.build, result, {result.run_id: history})
        else:
            histories = {it.run_id: await read_history(self._store, it.run_id) for it in tables.reported_drills(result)}
            report = await asyncio.to_thread(document.build, result, histories)
        return await self._draw(lambda: html.report_page(report, in_dashboard=True))

    async def _job(self, result: Result, job_id: str) -> _Job:
        async with self._histories.open(result.run_id) as history:
            if not (history.is_open and history.job_count):
                raise Invalid(f"run {result.run_id} has sent no job itself")
            story = await asyncio.to_thread(job_story, history, job_id)
            sequence = await asyncio.to_thread(job_sequence, history, story, result.findings)
            parent_id, among_cases = history.opened.parent, history.drill.tries_cases
        return _Job(story.abridged(2 * _MOST_EVENTS), sequence, among_cases, parent_id)


def _filter(asked: dict[str, str], before: str | None) -> queries.RunFilter:
    key, equals, value = asked["label"].partition("=")
    if key and not equals:
        raise Invalid(f"the label filter {key} has no value. Write it as KEY=VALUE")
    try:
        until = datetime.fromisoformat(before).astimezone(UTC) if before else None
    except (ValueError, OverflowError):
        raise Invalid(f"{before} is not a time") from None
    since = datetime.now(UTC) - timedelta(days=int(asked["age"][:-1])) if asked["age"] in _AGES else None
    drill, target, verdict = (asked[name] or None for name in ("drill", "target", "verdict"))
    return queries.RunFilter(drill, target, verdict, {key: value} if key else {}, since, until)
