"""Holds a write, or the answer to it, while a process is killed or frozen."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Literal, assert_never

from drillyard.records.evidence import Hit
from drillyard.spec.faults import Moment
from drillyard.targets.injector.proxy.matching import JobAim, Jobs, Matcher
from drillyard.targets.injector.proxy.message import Message, Peer, Wait

Fire = Callable[[Peer, Hit], Awaitable[bool]]
ClientFate = Literal["dies", "freezes", "unknown"]
"""What a hit does to the process that made the write. It decides what becomes of the held traffic."""
_CLOSE_SECONDS = 0.05


class Trigger:
    def __init__(
        self, moment: Moment, matcher: Matcher, client: ClientFate, jobs: Jobs, fire: Fire, aim: JobAim | None
    ) -> None:
        self._aim = aim
        self.active = True
        self.moment = moment
        self._matches = matcher
        self._client = client
        self._jobs = jobs
        self._fire = fire

    def select(self, messages: Iterable[Message]) -> Message | None:
        # A user who names a method or a statement knows better than we do whether it writes.
        named = self._matches.names_a_write
        writes = (each for each in messages if (each.write or named) and self._matches(each))
        return next((each for each in writes if not self._aim or self._aim.selects(each)), None)

    def hold(self) -> Wait:
        return Wait(_AlwaysActive() if self._client == "dies" else self)

    async def fire(self, wait: Wait, message: Message, peer: Peer, gone: Callable[[], bool]) -> None:
        """Settles `wait`, which the traffic stands behind."""
        seconds = 0.0
        try:
            if not self.active or not await self._fire(peer, self._jobs.hit(message, guessing=bool(self._aim))):
                return
            match self._client:
                case "dies":
                    wait.fatal = True
                    if self.moment == "before_write" and message.call:
                        message.call.amend(outcome="injected")
                case "freezes":
                    # A process that froze before its write has not made it: the write arrives when the process wakes.
                    seconds = wait.seconds if self.moment == "before_write" else 0.0
                case "unknown":
                    if self.moment == "before_write":
                        # If the fault ended the client, its close is on the way.
                        await asyncio.sleep(_CLOSE_SECONDS)
                        wait.fatal = gone()
                case _:
                    assert_never(self._client)
        finally:
            wait.seconds = seconds


class _AlwaysActive:
    """Owns the hold for a kill: once the signal may be out, a rollback must not let the write slip through."""

    active = True
