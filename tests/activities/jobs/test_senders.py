"""How each kind of job ends, against real servers."""

import asyncio
import contextlib
import time
import uuid

import nats as nats_client
import pytest
from aiohttp import web
from temporalio import workflow
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from drillyard.activities.jobs.http import HttpSender
from drillyard.activities.jobs.nats import NatsSender
from drillyard.activities.jobs.sender import Job
from drillyard.activities.jobs.temporal import TemporalSender
from drillyard.spec.jobs import HttpJob, NatsJob, TemporalJob
from support.servers import free_port


async def send(sender, *variables):
    async with contextlib.aclosing(sender):
        for each in variables or [{}]:
            known = {"job_id": uuid.uuid4().hex, "traceparent": "00-1-2-01", **each}
            job = Job(0, time.time(), time.time() + 60, known, sent=time.time())
            await sender.send(job)
    return job


@pytest.fixture
async def service():
    seen = []

    async def answer(request):
        seen.append(request)
        if request.match_info["status"] == "hang-up":
            request.transport.close()
            return web.Response()
        return web.json_response({"id": 7}, status=int(request.match_info["status"]), headers={"location": "/200"})

    app, port = web.Application(), free_port()
    app.router.add_route("*", "/{status}", answer)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    yield f"http://127.0.0.1:{port}", seen
    await runner.cleanup()


@pytest.mark.parametrize(
    ("status", "fields", "outcome", "accepted"),
    [
        (201, {}, "ok", False),
        (202, {}, "unknown", True),
        (202, {"ok": [202]}, "ok", True),
        (307, {}, "failed", False),
        (409, {}, "failed", False),
        (409, {"ok": [200, 409]}, "ok", False),
        (503, {}, "unknown", False),
        (200, {"capture": {"id": "$.missing"}}, "unknown", False),
    ],
)
async def test_an_http_status_decides_the_outcome(service, status, fields, outcome, accepted):
    url, seen = service

    job = await send(HttpSender(HttpJob(url=f"{url}/{status}", **fields)))

    assert (job.outcome, job.accepted, len(seen)) == (outcome, accepted, 1)


async def test_no_connection_is_a_definite_failure():
    job = await send(HttpSender(HttpJob(url=f"http://127.0.0.1:{free_port()}/")))

    assert job.outcome == "failed"


async def test_a_put_lost_on_a_kept_connection_is_not_sent_again(service):
    url, seen = service

    job = await send(HttpSender(HttpJob(url=f"{url}/{{to}}", method="PUT")), {"to": "200"}, {"to": "hang-up"})

    assert (job.outcome, len(seen)) == ("unknown", 2)


async def test_a_variable_stays_text_in_a_url(service):
    url, seen = service

    await send(HttpSender(HttpJob(url=f"{url}/200?name={{name}}")), {"name": "a&admin=1#/ b"})

    assert dict(seen[0].query) == {"name": "a&admin=1#/ b"}


async def test_nats_requests_and_publishes(nats):
    subject, connection = uuid.uuid4().hex, await nats_client.connect(nats.url)

    async def reply(message):
        await message.respond(message.data)

    await connection.subscribe(f"{subject}.ask", cb=reply)
    await connection.jetstream(timeout=60).add_stream(name=subject, subjects=[f"{subject}.keep"])

    def sender(last, **fields):
        return NatsSender(NatsJob(url=nats.url, subject=f"{subject}.{last}", json={"n": 5}, **fields))

    asked = await send(sender("ask", capture={"n": "$.n"}))
    kept = await send(sender("keep", jetstream=True))
    unheard = await send(sender("nobody"))
    await connection.close()

    assert (asked.outcome, asked.values) == ("ok", {"n": 5})
    assert (kept.outcome, kept.accepted) == ("ok", True)
    assert (unheard.outcome, unheard.accepted) == ("failed", False)


@workflow.defn
class Order:
    @workflow.run
    async def run(self, state: str) -> dict[str, str]:
        if state == "crash":
            raise ApplicationError("no stock")
        return {"state": state}


async def test_a_workflows_result_decides_the_outcome(temporal):
    queue, states = uuid.uuid4().hex, {"state": "$.state", "ok": ["paid"], "failed": ["error"]}
    spec = TemporalJob(address=temporal.address, task_queue=queue, workflow="Order", args=["{end}"], result=states)
    client = await Client.connect(temporal.address)

    async with Worker(client, task_queue=queue, workflows=[Order], workflow_runner=UnsandboxedWorkflowRunner()):
        jobs = await asyncio.gather(
            *(send(TemporalSender(spec), {"end": end}) for end in ("paid", "error", "?", "crash"))
        )

    assert [job.outcome for job in jobs] == ["ok", "failed", "unknown", "failed"]
    assert all(job.accepted for job in jobs)


@pytest.mark.parametrize(
    ("headers", "body", "outcome"),
    [
        ({"Nats-Service-Error": "no stock", "Nats-Service-Error-Code": "409"}, b'{"status": "done"}', "failed"),
        ({"Nats-Service-Error": "down", "Nats-Service-Error-Code": "500"}, b'{"status": "done"}', "unknown"),
        (None, b'{"status": "declined"}', "failed"),
        (None, b'{"status": "done"}', "ok"),
    ],
)
async def test_a_nats_service_reports_errors_in_headers_or_in_the_body(nats, headers, body, outcome):
    subject, states = uuid.uuid4().hex, {"state": "$.status", "ok": ["done"], "failed": ["declined"]}
    async with await nats_client.connect(nats.url) as connection:

        async def reply(message):
            await connection.publish(message.reply, body, headers=headers)

        await connection.subscribe(subject, cb=reply)
        await connection.flush(60)
        job = await send(NatsSender(NatsJob(url=nats.url, subject=subject, result=states)))

    assert job.outcome == outcome
