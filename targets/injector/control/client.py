"""Talks to an injector. Every call but `call` is safe to repeat."""

import io
import ssl
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import IO, TYPE_CHECKING, Self, TypeVar

from pydantic import JsonValue, ValidationError

from drillyard.errors import Invalid, Refused, Unavailable
from drillyard.records import wire
from drillyard.records.wire import Called, Claim, Fence, Lease, MissingFile, Observed, Status, Ticket
from drillyard.spec.model import Model

if TYPE_CHECKING:
    import aiohttp

__all__ = ["InjectorClient", "MissingFile"]

_Answer = TypeVar("_Answer", bound=Model)
_TIMEOUT = 10.0
_READ_TIMEOUT = 90.0


class InjectorClient:
    """Raises `Refused` where the injector says no, and `Unavailable` where trying again may help."""

    def __init__(self, address: str, token: str, ca_file: str | None = None) -> None:
        self._address = address.rstrip("/") if "://" in address else f"http://{address}"
        if not (token.isascii() and token.isprintable()):
            raise Invalid("the injector's token must be printable ASCII")
        self._token = token
        try:
            self._tls: ssl.SSLContext | bool = ssl.create_default_context(cafile=ca_file) if ca_file else True
        except OSError as error:
            raise Invalid(f"the injector's ca_file {ca_file} cannot be used: {error}") from None
        self._session: aiohttp.ClientSession | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()

    async def claim(self, ticket: Ticket) -> Claim:
        """Asks for the target and opens it. Call again until the state is `held`, and then to keep it."""
        return await self._ask("claim", ticket, Claim)

    async def inject(
        self, ticket: Ticket, fence: Fence, delays: Mapping[int, float], first_job: tuple[int, int] | None = None
    ) -> Lease:
        """Applies a stage's faults. `delays` resolves each `times_jitter`, by the fault's index."""
        request = wire.Inject(ticket=ticket, fence=fence, delays=dict(delays), first_job=first_job)
        return await self._ask("inject", request, Lease)

    async def renew(self, fence: Fence, seen: Sequence[int]) -> Lease:
        """`seen` is the number of hits already recorded, for each fault."""
        return await self._ask("renew", wire.OfLease(fence=fence, seen=list(seen)), Lease)

    async def lift(self, fence: Fence, seen: Sequence[int]) -> Lease:
        """Takes link faults off and continues paused processes. The rest of the undo goes on behind."""
        return await self._ask("lift", wire.OfLease(fence=fence, seen=list(seen)), Lease)

    async def revert(self, fence: Fence, seen: Sequence[int]) -> Lease:
        """Lifts, and waits for the whole undo."""
        return await self._ask("revert", wire.OfLease(fence=fence, seen=list(seen)), Lease)

    async def observe(self, run_id: str) -> Observed:
        """What crossed the links since the last call."""
        return await self._ask("observe", wire.OfRun(run_id=run_id), Observed)

    async def release(self, run_id: str, keep_open: bool = False) -> list[str]:
        """Reverts all of the run, for good, and frees its claim. Returns what could not be undone."""
        return (await self._ask("release", wire.OfRun(run_id=run_id, keep_open=keep_open), wire.Leftovers)).leftovers

    async def read(self, reference: str, section: str, name: str) -> bytes:
        """A declared source's file, or its command's output. Raises `MissingFile` for a file that is not there."""
        await self.read_into(reference, section, name, content := io.BytesIO())
        return content.getvalue()

    async def read_into(self, reference: str, section: str, name: str, file: IO[bytes]) -> None:
        """As `read`, without holding the bytes in memory."""
        await self._post("read", wire.Read(reference=reference, section=section, name=name), _READ_TIMEOUT, file)

    async def call(self, run_id: str, variables: Mapping[str, JsonValue], timeout: float) -> Called:
        """Runs the target's Python job or command job once."""
        request = wire.Call(run_id=run_id, variables=dict(variables), timeout=timeout)
        return await self._ask("call", request, Called, max(timeout, 0) + _TIMEOUT)

    async def check_answer(self, run_id: str, answer: JsonValue, variables: Mapping[str, JsonValue]) -> Called:
        request = wire.CheckAnswer(run_id=run_id, answer=answer, variables=dict(variables))
        return await self._ask("check_answer", request, Called, wire.CHECK_SECONDS + _TIMEOUT)

    async def find_reply(self, run_id: str, job: str, answer: str) -> wire.ReplyInAnswer:
        request = wire.FindReply(run_id=run_id, job=job, answer=answer)
        return await self._ask("find_reply", request, wire.ReplyInAnswer, _TIMEOUT)

    async def next_job(self, run_id: str, alone: str | None) -> None:
        """Returns once the target is ready for a job. `alone` is its id, if no other will run beside it."""
        await self._post("next_job", wire.NextJob(run_id=run_id, alone=alone), _TIMEOUT)

    async def open(self, reference: str) -> None:
        """Keeps a target's links and processes up with no drill on it. Returns once it is ready."""
        await self._post("open", wire.Open(reference=reference), _TIMEOUT)

    async def halt(self, on: bool) -> None:
        """Lifts every fault and refuses new claims and injections, or allows them again."""
        await self._post("halt", wire.Halt(on=on), _TIMEOUT)

    async def sweep(self, stop_processes: bool = False) -> list[str]:
        """Undoes every fault now. Returns what could not be undone."""
        return (await self._ask("sweep", wire.Sweep(stop_processes=stop_processes), wire.Leftovers)).leftovers

    async def status(self) -> Status:
        return await self._ask("status", wire.Nothing(), Status)

    async def _ask(self, operation: str, request: Model, answer: type[_Answer], timeout: float = _TIMEOUT) -> _Answer:
        body = await self._post(operation, request, timeout)
        try:
            return answer.model_validate_json(body)
        except ValidationError:
            raise Unavailable(
                f"the reply from the injector at {self._address} cannot be read: check that the worker and the "
                "injector run the same version of Drillyard"
            ) from None

    async def _post(self, operation: str, request: Model, timeout: float, into: IO[bytes] | None = None) -> bytes:
        import aiohttp  # Slow to load, and most commands hold a client that they never use.

        if self._session is None:
            self._session = aiohttp.ClientSession(
                # No limit: a renewal must never queue behind Python jobs.
                connector=aiohttp.TCPConnector(limit=0, ssl=self._tls),
                headers={
                    "Authorization": f"Bearer {self._token}",
                    "Content-Type": "application/json",
                    wire.API_HEADER: "2",
                },
            )
        session, data = self._session, request.model_dump_json().encode()
        status: int = HTTPStatus.ACCEPTED
        # Long work answers 202 each second, so a dead injector or a dead caller is noticed while it goes on.
        while status == HTTPStatus.ACCEPTED:
            try:
                async with session.post(
                    f"{self._address}/v1/{operation}",
                    data=data,
                    timeout=aiohttp.ClientTimeout(total=timeout),
                    allow_redirects=False,
                ) as response:
                    if into and response.status == HTTPStatus.OK:
                        async for chunk in response.content.iter_any():
                            into.write(chunk)
                    status, body = response.status, await response.read()
                    genuine = wire.HEADER in response.headers
            except TimeoutError:
                raise Unavailable(f"the injector at {self._address} did not answer within {timeout:g}s") from None
            except aiohttp.ClientError as error:
                raise Unavailable(f"the injector at {self._address} cannot be reached: {error}") from None
            if not genuine:
                raise Unavailable(
                    f"{self._address} answered with status {status}, but it is not a Drillyard injector: check "
                    "the injector's address"
                )
        if status == HTTPStatus.OK:
            return body
        text = body.decode(errors="replace")
        if status == HTTPStatus.GONE:
            raise MissingFile(text)
        raise Refused(text) if status < HTTPStatus.INTERNAL_SERVER_ERROR else Unavailable(text)
