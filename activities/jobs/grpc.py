"""A job that is a gRPC call."""

import asyncio
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError, Message
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from drillyard.activities.jobs.sender import ConnectedSender, Job, Sender
from drillyard.activities.jobs.tls import read_files
from drillyard.activities.runtime.run import Run
from drillyard.errors import Unavailable
from drillyard.spec.jobs import GrpcJob
from drillyard.spec.numbers import to_json
from drillyard.spec.templates import render, render_text

_REFUSALS = (
    *("INVALID_ARGUMENT", "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "UNAUTHENTICATED"),
    *("FAILED_PRECONDITION", "OUT_OF_RANGE", "UNIMPLEMENTED", "RESOURCE_EXHAUSTED"),
)
_OPTIONS = (("grpc.enable_retries", 0), ("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 500))
_ANSWERS_WITHIN = 5.0


@dataclass(frozen=True)
class _Method:
    channel: Any
    request: type[Message]
    reply: type[Message]


class GrpcSender(ConnectedSender[_Method]):
    def __init__(self, spec: GrpcJob, folder: Path) -> None:
        super().__init__()
        self._spec, self._folder = spec, folder

    async def _connect(self) -> _Method:
        service, _, name = self._spec.method.partition("/")
        try:
            pool = await asyncio.to_thread(self._described, service)
            method = pool.FindServiceByName(service).methods_by_name[name]
            channel = self._channel(grpc.aio)
        except KeyError:
            raise Unavailable(f"{self._spec.descriptor or 'the server'} has no method {self._spec.method}") from None
        except grpc.RpcError as error:
            lacks = error.code() is grpc.StatusCode.UNIMPLEMENTED
            raise Unavailable(
                "the server has no reflection: give a `descriptor`" if lacks else error.details()
            ) from None
        except (OSError, DecodeError, TypeError) as error:
            raise Unavailable(f"cannot read the job's `descriptor` or `tls` files: {error}") from None
        return _Method(channel, *map(message_factory.GetMessageClass, (method.input_type, method.output_type)))

    def _channel(self, api: Any) -> Any:
        spec = self._spec
        if spec.tls is None:
            return api.insecure_channel(spec.address, _OPTIONS)
        authority, certificate, key = read_files(spec.tls, self._folder)
        name = [("grpc.ssl_target_name_override", spec.tls.server_name)] * bool(spec.tls.server_name)
        return api.secure_channel(
            spec.address, grpc.ssl_channel_credentials(authority, key, certificate), [*_OPTIONS, *name]
        )

    def _described(self, service: str) -> descriptor_pool.DescriptorPool:
        if self._spec.descriptor:
            pool, data = descriptor_pool.DescriptorPool(), (self._folder / self._spec.descriptor).read_bytes()
            for file in descriptor_pb2.FileDescriptorSet.FromString(data).file:
                pool.Add(file)
            return pool
        with self._channel(grpc) as channel:
            database = ProtoReflectionDescriptorDatabase(grpc.intercept_channel(channel, _Deadline(self._spec)))
            pool = descriptor_pool.DescriptorPool(database)
            database.FindFileContainingSymbol(service)
            pool.FindServiceByName(service)
            return pool

    async def _send_over(self, connection: _Method, job: Job) -> None:
        spec = self._spec
        try:
            request = json_format.Parse(to_json(render(spec.json_body, job.variables)), connection.request())
        except json_format.ParseError as error:
            return job.end("failed", f"the job's `json` is not a {connection.request.DESCRIPTOR.full_name}: {error}")
        templates = {"traceparent": "{traceparent}", **spec.headers}
        metadata = [(name.lower(), render_text(value, job.variables)) for name, value in templates.items()]
        # On the wire, a call that does not stream is a stream of one message.
        call = connection.channel.unary_stream(
            f"/{spec.method}", connection.request.SerializeToString, connection.reply.FromString
        )
        last = connection.reply()
        try:
            async for last in call(request, metadata=metadata, timeout=job.deadline - job.sent):  # noqa: B007
                pass
        except grpc.aio.AioRpcError as error:
            status = error.code().name
            late = status == "DEADLINE_EXCEEDED" and time.time() >= job.deadline - 0.1
            return job.end(
                "failed" if status in _REFUSALS else "timeout" if late else "unknown", f"{status}: {error.details()}"
            )
        answer = json_format.MessageToDict(
            last, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
        return job.end_with_answer(spec.capture, spec.result, answer)

    async def aclose(self) -> None:
        if self._connection:
            await self._connection.channel.close()


class _Deadline(grpc.StreamStreamClientInterceptor):  # type: ignore[misc]
    """Reflection's client has no time limit, and sends none of the job's credentials."""

    def __init__(self, spec: GrpcJob) -> None:
        self._metadata = [(name.lower(), value) for name, value in spec.headers.items() if "{" not in value]

    def intercept_stream_stream(self, proceed: Any, details: Any, requests: Any) -> Any:
        return proceed(details._replace(timeout=_ANSWERS_WITHIN, metadata=self._metadata), requests)


async def open_sender(spec: GrpcJob, run: Run) -> Sender:
    return await GrpcSender(spec, Path(run.registered.live.folder or ".")).connect_early()
