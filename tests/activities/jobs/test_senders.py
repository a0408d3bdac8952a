"""How each kind of job ends, against real servers."""

import asyncio
import contextlib
import dataclasses
import ssl
import time
import uuid
from pathlib import Path

import nats as nats_client
import pytest
from aiohttp import web
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.exceptions import ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from drillyard.activities.jobs.grpc import GrpcSender
from drillyard.activities.jobs.http import HttpSender
from drillyard.activities.jobs.nats import NatsSender
from drillyard.activities.jobs.sender import Job
from drillyard.activities.jobs.temporal import TemporalSender
from drillyard.spec.jobs import GrpcJob, HttpJob, NatsJob, TemporalJob
from support.bank import plain_authority
from support.links import serving
from support.servers import free_port
from support.till import FILE, running_till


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
            *(send(TemporalSender(spec, Path()), {"end": end}) for end in ("paid", "error", "?", "crash"))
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


class Encrypting(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(metadata={"encoding": b"binary/encrypted"}, data=it.data[::-1]) for it in payloads]

    async def decode(self, payloads):
        return list(payloads)


async def test_a_workflow_may_have_a_result_that_cannot_be_read(temporal):
    queue, converter = uuid.uuid4().hex, dataclasses.replace(DataConverter.default, payload_codec=Encrypting())
    plain = TemporalJob(address=temporal.address, task_queue=queue, workflow="Order", args=["paid"])
    reading = TemporalJob.model_validate(plain.model_dump() | {"result": {"state": "$.state", "ok": ["paid"]}})
    client = await Client.connect(temporal.address, data_converter=converter)
    async with Worker(client, task_queue=queue, workflows=[Order], workflow_runner=UnsandboxedWorkflowRunner()):
        assert [(await send(TemporalSender(spec, Path()))).outcome for spec in (plain, reading)] == ["ok", "unknown"]


async def test_a_workflow_is_started_over_mutual_tls(temporal, tmp_path):
    authority, certificate, key = plain_authority(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.load_verify_locations(authority)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])

    async def carry(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def front(reader, writer):
        from_server, to_server = await asyncio.open_connection(*temporal.address.split(":"))
        await asyncio.gather(carry(reader, to_server), carry(from_server, writer))

    queue, client = uuid.uuid4().hex, await Client.connect(temporal.address)
    async with (
        serving(front, ssl=context) as address,
        Worker(client, task_queue=queue, workflows=[Order], workflow_runner=UnsandboxedWorkflowRunner()),
    ):
        tls = {"ca_file": "ca.pem", "server_name": "localhost", "cert_file": "server.pem", "key_file": "server.key"}
        spec = TemporalJob(address=address, task_queue=queue, workflow="Order", args=["paid"], tls=tls)
        assert (await send(TemporalSender(spec, tmp_path))).outcome == "ok"
        assert "ca.pem" in (await send(TemporalSender(spec, tmp_path / "elsewhere"))).error


@pytest.mark.parametrize(
    ("name", "body", "outcome", "said"),
    [
        ("Repeat", {"count": 3}, "ok", "'count': 3"),
        ("Refuse", {}, "failed", "NOT_FOUND: no such order"),
        ("Charge", {"amount": 1}, "failed", 'no field named "amount"'),
        ("Absent", {}, "failed", "has no method shop.Till/Absent"),
    ],
)
async def test_a_grpc_call_is_described_by_a_file_and_ends_by_its_status(tmp_path, name, body, outcome, said):
    _, *chain = plain_authority(tmp_path)
    (tmp_path / "till.pb").write_bytes(FileDescriptorSet(file=[FILE]).SerializeToString())
    with running_till(tls=chain, reflects=False) as till:
        settings = {"address": till.address, "method": f"shop.Till/{name}", "json": body, "tls": {"ca_file": "ca.pem"}}
        job = await send(GrpcSender(GrpcJob(**settings, descriptor="till.pb"), tmp_path))
        assert (job.outcome, said in f"{job.error} {job.answer}") == (outcome, True), job
        assert "give a `descriptor`" in (await send(GrpcSender(GrpcJob(**settings), tmp_path))).error
