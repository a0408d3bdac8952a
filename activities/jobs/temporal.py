"""A job that is a Temporal workflow."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import JsonValue
from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import RawValue, WorkflowIDReusePolicy
from temporalio.converter import DataConverter, DefaultPayloadConverter
from temporalio.exceptions import TimeoutError as WorkflowTimeout
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from drillyard.activities.jobs.sender import ConnectedSender, Job, LateAnswer, Sender, parse_answer
from drillyard.activities.jobs.tls import read_files
from drillyard.activities.runtime.run import Run
from drillyard.errors import Unavailable
from drillyard.spec.jobs import ClientTls, TemporalJob
from drillyard.spec.numbers import to_json
from drillyard.spec.templates import render, render_text

_REFUSALS = (
    RPCStatusCode.INVALID_ARGUMENT,
    RPCStatusCode.NOT_FOUND,
    RPCStatusCode.PERMISSION_DENIED,
    RPCStatusCode.UNAUTHENTICATED,
)


class _AnyPayloads(DefaultPayloadConverter):
    """A result may be encrypted, or of a protobuf type that only the system knows. Such a one has no fields."""

    def from_payloads(self, payloads: Sequence[Payload], type_hints: list[type] | None = None) -> list[Any]:
        return [parse_answer(it.data) if it.metadata["encoding"].startswith(b"json/") else None for it in payloads]


def _payload(value: JsonValue) -> RawValue | None:
    """The SDK's own JSON would round a long decimal."""
    return None if value is None else RawValue(Payload(metadata={"encoding": b"json/plain"}, data=to_json(value)))


class TemporalSender(ConnectedSender[Client]):
    def __init__(self, spec: TemporalJob, folder: Path) -> None:
        super().__init__()
        self._spec, self._folder = spec, folder

    async def _connect(self) -> Client:
        spec, converter = self._spec, DataConverter(payload_converter_class=_AnyPayloads)
        try:
            tls = await asyncio.to_thread(_tls, spec.tls, self._folder) if spec.tls else None
            return await Client.connect(
                spec.address, namespace=spec.namespace, api_key=spec.api_key, tls=tls, data_converter=converter
            )
        except (RuntimeError, ValueError, OSError) as error:
            raise Unavailable(str(error)) from None

    async def _send_over(self, connection: Client, job: Job) -> None:
        spec = self._spec
        try:
            # The SDK may repeat this call, under a request id by which the server starts the workflow once.
            handle = await connection.start_workflow(
                spec.workflow,
                args=[_payload(render(each, job.variables)) for each in spec.args],
                id=render_text(spec.id, job.variables),
                task_queue=spec.task_queue,
                task_timeout=timedelta(seconds=spec.task_timeout) if spec.task_timeout else None,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )
        except WorkflowAlreadyStartedError:
            return job.end("failed", "a workflow with this id already exists. Check that the job's `id` is unique")
        except RPCError as error:
            return job.end("failed" if error.status in _REFUSALS else "unknown", error.message)
        job.accepted = True
        while True:
            try:
                return job.end_with_answer(spec.capture, spec.result, await handle.result())
            except WorkflowFailureError as error:
                return job.end("timeout" if isinstance(error.cause, WorkflowTimeout) else "failed", str(error.cause))
            except RPCError as error:
                job.error = error.message
                await asyncio.sleep(0.1)

    async def ask_again(self, job: Job) -> LateAnswer:
        if self._connection is None:
            return "unknown"
        handle = self._connection.get_workflow_handle(render_text(self._spec.id, job.variables))
        try:
            if (await handle.describe()).status == WorkflowExecutionStatus.RUNNING:
                return "unfinished"
            job.end_with_answer({}, self._spec.result, await handle.result())
        except WorkflowFailureError as error:
            # Temporal gave up on a workflow that never finished.
            return "unfinished" if isinstance(error.cause, WorkflowTimeout) else "failed"
        except RPCError:
            return "unknown"
        return "unknown" if job.outcome == "unknown" else job.late_answer


def _tls(spec: ClientTls, folder: Path) -> TLSConfig:
    authority, certificate, key = read_files(spec, folder)
    return TLSConfig(
        server_root_ca_cert=authority, domain=spec.server_name, client_cert=certificate, client_private_key=key
    )


async def open_sender(spec: TemporalJob, run: Run) -> Sender:
    return await TemporalSender(spec, Path(run.registered.live.folder or ".")).connect_early()
