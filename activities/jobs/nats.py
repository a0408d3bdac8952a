"""A job that is a NATS request or a JetStream publish."""

import nats.errors
import nats.js.errors
from nats.aio.client import Client
from pydantic import JsonValue

from drillyard.activities.jobs.sender import ConnectedSender, Job, LateAnswer, Sender, answer_or_text
from drillyard.activities.jobs.web import HttpClient
from drillyard.activities.runtime.run import Run
from drillyard.errors import Unavailable
from drillyard.records.evidence import Outcome
from drillyard.spec.jobs import NatsJob
from drillyard.spec.numbers import to_json
from drillyard.spec.templates import render, render_text


async def _ignore(_error: Exception) -> None:
    """Each affected job reports the error itself."""


def _without_line_breaks(text: str) -> str:
    """nats-py writes subjects and headers as they are, so a line break in a variable would become a command."""
    if "\r" in text or "\n" in text:
        raise ValueError("a variable in a NATS subject or header contains a line break, which is not allowed")
    return text


def _service_error(headers: dict[str, str]) -> tuple[Outcome, str] | None:
    """A NATS service reports an error in these headers, usually with a code as HTTP has."""
    given = {name.lower(): value for name, value in headers.items()}
    text, code = given.get("nats-service-error"), given.get("nats-service-error-code")
    if text is None and code is None:
        return None
    refused = code is not None and len(code) == 3 and code.startswith("4")
    return "failed" if refused else "unknown", f"the service answered with error {code or ''}: {text or ''}"


class NatsSender(ConnectedSender[Client]):
    def __init__(self, spec: NatsJob) -> None:
        super().__init__()
        self._spec = spec
        self._http = HttpClient()

    async def _connect(self) -> Client:
        client = Client()
        try:
            # With no reconnecting, the client keeps nothing back to send later.
            await client.connect(
                self._spec.url, allow_reconnect=False, max_reconnect_attempts=1, reconnect_time_wait=0, error_cb=_ignore
            )
        except (OSError, nats.errors.Error) as error:
            raise Unavailable(str(error)) from None
        return client

    def _is_open(self, connection: Client) -> bool:
        return connection.is_connected

    async def _send_over(self, connection: Client, job: Job) -> None:
        spec, timeout = self._spec, job.deadline - job.sent
        subject = render_text(spec.subject, job.variables, _without_line_breaks)
        templates = {"traceparent": "{traceparent}", **spec.headers}
        headers = {name: render_text(value, job.variables, _without_line_breaks) for name, value in templates.items()}
        payload = b"" if spec.json_body is None else to_json(render(spec.json_body, job.variables))
        try:
            if spec.jetstream:
                stored = await connection.jetstream().publish(subject, payload, timeout, headers=headers)
                answer: JsonValue = {"stream": stored.stream, "seq": stored.seq}
            else:
                reply = await connection.request(subject, payload, timeout, headers=headers)
                if error_of_service := _service_error(reply.headers or {}):
                    return job.end(*error_of_service)
                answer = answer_or_text(reply.data)
        except (nats.errors.NoRespondersError, nats.js.errors.NoStreamResponseError, nats.js.errors.APIError) as error:
            return job.end("failed", str(error))
        job.accepted = spec.jetstream or spec.poll is not None
        if not spec.poll:
            return job.end_with_answer(spec.capture, spec.result, answer)
        if job.capture(spec.capture, answer):
            await self._http.poll(spec.poll, job, {})
        return None

    async def ask_again(self, job: Job) -> LateAnswer:
        return await self._http.ask_once(self._spec.poll, job, {}) if self._spec.poll else "unknown"

    async def aclose(self) -> None:
        await self._http.aclose()
        if self._connection:
            await self._connection.close()


async def open_sender(spec: NatsJob, _run: Run) -> Sender:
    return await NatsSender(spec).connect_early()
