"""What every kind of job must do. A new kind needs an entry in EXAMPLES."""

import asyncio
import contextlib
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import nats
import pytest
from aiohttp import web
from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from drillyard.activities.jobs.kinds import SENDERS, open_sender
from drillyard.activities.jobs.sender import Job
from drillyard.spec import jobs
from drillyard.spec.kinds import RunsOn
from drillyard.spec.registry import Registry
from support.injector import flag_command
from support.kinds import Setup
from support.servers import free_port
from support.till import running_till

BODY = {"job_id": "{job_id}"}


@dataclass(frozen=True)
class Example:
    working: Callable
    """Async. Takes a `Setup`, and gives the settings of a job that is answered with `{"job_id": ITS_ID}`."""
    unreachable: Callable
    """Takes an address at which nothing listens, and gives the settings of a job that is sent there."""


async def http_echo(setup):
    async def echo(request):
        return web.Response(body=await request.read())

    return {"url": await setup.http_server(echo), "json": BODY}


@workflow.defn
class Echo:
    @workflow.run
    async def run(self, body: dict[str, str]) -> dict[str, str]:
        return body


async def temporal_echo(setup):
    address, queue = setup.fixture("temporal").address, uuid.uuid4().hex
    client = await Client.connect(address)
    worker = Worker(client, task_queue=queue, workflows=[Echo], workflow_runner=UnsandboxedWorkflowRunner())
    await setup.stack.enter_async_context(worker)
    return {"address": address, "task_queue": queue, "workflow": "Echo", "args": [BODY]}


async def nats_echo(setup):
    async def echo(message):
        await message.respond(message.data)

    url, subject = setup.fixture("nats").url, uuid.uuid4().hex
    client = await setup.stack.enter_async_context(await nats.connect(url))
    await client.subscribe(subject, cb=echo)
    await client.flush(60)
    return {"url": url, "subject": subject, "json": BODY}


async def grpc_echo(setup):
    return {"address": setup.stack.enter_context(running_till()).address, "method": "shop.Till/GetEcho", "json": BODY}


async def python_echo(setup):
    (setup.folder / "shop.py").write_text("def echo(variables):\n    return variables\n")
    return {"call": "shop:echo"}


async def command_echo(setup):
    return {"run": ["echo", '{"job_id": "{job_id}"}']}


EXAMPLES = {
    "http": Example(http_echo, lambda address: {"url": f"http://{address}/"}),
    "temporal": Example(temporal_echo, lambda address: {"address": address, "task_queue": "q", "workflow": "Echo"}),
    "nats": Example(nats_echo, lambda address: {"url": f"nats://{address}", "subject": "orders"}),
    "grpc": Example(grpc_echo, lambda address: {"address": address, "method": "shop.Till/GetEcho"}),
    "command": Example(command_echo, lambda _: {"run": ["true"]}),
    "python": Example(python_echo, lambda _: {"call": "shop:echo"}),
}
DECLARED = jobs.Job.kinds()
every_kind = pytest.mark.parametrize("kind", DECLARED)


@pytest.fixture
async def setup(request, tmp_path):
    setup = Setup(request, tmp_path)
    async with setup.stack:
        yield setup


async def send(setup, kind, settings, *, count=1, injector_up=True):
    bench = await setup.bench(DECLARED[kind], injector_up=injector_up)
    target = bench.target(job={kind: settings}, commands={"flag": flag_command()})
    claim = bench.run(target, {"kind": "command", "name": "flag"}, load={"rate": "1/s"})
    if injector_up and DECLARED[kind] is RunsOn.INJECTOR:
        await claim.hold()
    registered = Registry(bench.host.registry).get(target.name)
    run = SimpleNamespace(id=claim.id, drill=claim.ticket.drill, registered=registered, injector=bench.client)
    now = time.time()
    sent = [
        Job(index, now, now + 60, {"job_id": uuid.uuid4().hex, "traceparent": "00-1-2-01"}, sent=now)
        for index in range(count)
    ]
    async with contextlib.aclosing(await open_sender(run)) as sender:
        await asyncio.gather(*(sender.send_until_deadline(job) for job in sent))
    return sent


def test_the_declared_kinds_are_those_that_are_implemented_and_have_an_example():
    assert SENDERS.keys() == DECLARED.keys() == EXAMPLES.keys()


@every_kind
async def test_jobs_sent_together_each_capture_their_own_answer(setup, kind):
    settings = await EXAMPLES[kind].working(setup) | {"capture": {"echoed": "$.job_id"}}

    sent = await send(setup, kind, settings, count=3)

    assert [(job.outcome, job.error) for job in sent] == [("ok", "")] * 3
    assert [job.values["echoed"] for job in sent] == [job.variables["job_id"] for job in sent]


@every_kind
async def test_a_job_that_reaches_nothing_ends_and_says_why(setup, kind):
    [job] = await send(setup, kind, EXAMPLES[kind].unreachable(f"127.0.0.1:{free_port()}"), injector_up=False)

    # When the injector does not answer, the worker cannot know whether it ran the job.
    outcome, cause = {
        RunsOn.WORKER: ("failed", "no connection: "),
        RunsOn.INJECTOR: ("unknown", "cannot be reached: "),
    }[DECLARED[kind]]
    assert (job.outcome, job.accepted) == (outcome, False)
    assert job.error.partition(cause)[2], job.error
