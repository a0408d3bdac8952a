"""Holds a write, or the answer to it, while a process is killed or frozen."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Literal

from drillyard.records.evidence import Hit
from drillyard.spec import faults
from drillyard.targets.injector.proxy.matching import Jobs, Matcher
from drillyard.targets.injector.proxy.message import Message, Peer, Wait

Fire = Callable[[Peer, Hit], Awaitable[bool]]
Kind = Literal["kill", "pause", "command"]
_CLOSE_SECONDS = 0.05


class Trigger:
    def __init__(self, at: faults.Trigger, kind: Kind, jobs: Jobs, fire: Fire) -> None:
        self.active = True
        self.moment = at.moment
        self._kind = kind
        self._jobs = jobs
        self._fire = fire
        match = at.match or faults.Match()
        self._matches = Matcher(match, jobs)
        # A user who names a method or a statement knows better than we do whether it writes.
        self._named = match.method is not None or match.sql is not None

    def select(self, messages: Iterable[Message]) -> Message | None:
        return next((each for each in messages if (each.write or self._named) and self._matches(each)), None)

    def hold(self) -> Wait:
        return Wait(_Dying() if self._kind == "kill" else self)

    async def fire(self, wait: Wait, message: Message, peer: Peer, gone: Callable[[], bool]) -> None:
        """Settles `wait`, which the traffic stands behind."""
        seconds = 0.0
        try:
            if not self.active or not await self._fire(peer, self._jobs.hit(message)):
                return
            if self._kind == "kill":
                wait.fatal = True
            elif self.moment == "before_write" and self._kind == "pause":
                # A process that froze before its write has not made it: the write arrives when the process wakes.
                seconds = wait.seconds
            elif self.moment == "before_write":
                # If the command ended the client, its close is on the way.
                await asyncio.sleep(_CLOSE_SECONDS)
                wait.fatal = gone()
        finally:
            wait.seconds = seconds


class _Dying:
    """Owns the hold for a kill: once the signal may be out, a rollback must not let the write slip through."""

    active = True
