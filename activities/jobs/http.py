"""A job that is an HTTP request, perhaps followed by polling."""

import aiohttp

from drillyard.activities.jobs.sender import Job, LateAnswer, Sender, answer_or_text, parse_answer
from drillyard.activities.jobs.web import ConnectionLost, HttpClient
from drillyard.activities.runtime.run import Run
from drillyard.spec.jobs import HttpJob
from drillyard.spec.numbers import to_json
from drillyard.spec.templates import render, render_text


class HttpSender(Sender):
    def __init__(self, spec: HttpJob, keeps_answers: bool = False) -> None:
        self._keeps_answers = keeps_answers
        self._spec = spec
        self._http = HttpClient()
        has_body = spec.json_body is not None or spec.body is not None
        self._method = (spec.method or ("POST" if has_body else "GET")).upper()
        content_type = {} if spec.json_body is None else {"content-type": "application/json"}
        given = {name.lower(): value for name, value in spec.headers.items()}
        self._headers = {"traceparent": "{traceparent}", **content_type, **given}

    async def send(self, job: Job) -> None:
        spec = self._spec
        headers = self._headers_of(job)
        try:
            status, reply = await self._http.request(self._method, spec.url, job, headers, self._body(job))
        except aiohttp.ClientConnectorError as error:
            return job.end("failed", f"no connection: {error.strerror or error}")
        except (aiohttp.ClientError, ConnectionLost) as error:
            return job.end("unknown", f"connection lost: {error}")
        if not (status in spec.ok if spec.ok else 200 <= status < 300):
            refused = 300 <= status < 500
            return job.end("failed" if refused else "unknown", f"HTTP {status} {reply.decode(errors='replace')}")
        job.accepted = status == 202 or spec.poll is not None
        if self._keeps_answers:
            job.answer = answer_or_text(reply)
        if spec.result:
            return job.end_with_answer(spec.capture, spec.result, parse_answer(reply))
        if spec.capture and not job.capture(spec.capture, parse_answer(reply)):
            return None
        if spec.poll:
            return await self._http.poll(spec.poll, job, headers)
        if status == 202 and not spec.ok:
            advice = "Add `poll` to the job to wait for its result, or `ok: [202]` to count 202 as success"
            return job.end("unknown", f"HTTP 202 means that the job was accepted, not that it finished. {advice}")
        return job.end("ok")

    async def ask_again(self, job: Job) -> LateAnswer:
        return await self._http.ask_once(self._spec.poll, job, self._headers_of(job)) if self._spec.poll else "unknown"

    def _headers_of(self, job: Job) -> dict[str, str]:
        return {name: render_text(value, job.variables) for name, value in self._headers.items()}

    def _body(self, job: Job) -> bytes | None:
        if self._spec.json_body is not None:
            return to_json(render(self._spec.json_body, job.variables))
        return None if self._spec.body is None else render_text(self._spec.body, job.variables).encode()

    async def aclose(self) -> None:
        await self._http.aclose()


async def open_sender(spec: HttpJob, run: Run) -> Sender:
    job = run.registered.live.job
    return HttpSender(spec, keeps_answers=bool(job and job.answer))
