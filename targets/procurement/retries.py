"""Timeouts, retries and hedges, as the policies have them."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from drillyard.targets.procurement.messages import Transient
from drillyard.targets.procurement.settings import Settings

T = TypeVar("T")

TRIES = 4
BURST = 5.0
EARNED_PER_CALL = 0.2


def backoff(first: float, failures: int) -> float:
    return first * math.pow(2, min(failures - 1, 3)) * random.uniform(0.5, 1.5)


class Retrier:
    """One for each dependency of a process, so that trouble with one does not spend the budget of another."""

    def __init__(self, settings: Settings, on_retry: Callable[[], None]) -> None:
        self._policies, self._timings, self._on_retry = settings.policies, settings.timings, on_retry
        self._tokens = BURST

    def allowance(self, fixed: float, deadline: float) -> float:
        """The time that the next hop is told it has: what the order has left, or else the hop's own fixed timeout."""
        if not self._policies.shrinking_deadlines:
            return fixed
        left = deadline - time.time() - self._timings.hop_reserve
        if left <= 0:
            raise Transient("the deadline has passed", retry_after=math.inf)
        return left

    async def call(self, attempt: Callable[[], Awaitable[T]], *, tries: int = TRIES) -> T:
        began, failures = self._begin(), 0
        while True:
            try:
                return await attempt()
            except Transient as failure:
                failures, pause = failures + 1, 0.0
                if self._policies.retry_budget:
                    pause = max(failure.retry_after, backoff(self._timings.backoff, failures))
                if failures == tries or not self._may_repeat(began, pause):
                    raise
            await asyncio.sleep(pause)

    async def hedged(self, copy: Callable[[int], Coroutine[Any, Any, T]]) -> T:
        """Starts another copy whenever none has answered in time. The first answer wins, and the rest are cancelled."""
        if not self._policies.hedging:
            return await copy(0)
        began, started = self._begin(), 1
        running = {asyncio.create_task(copy(0))}
        try:
            while True:
                patience = self._timings.hedge_after * random.uniform(0.8, 1.2)
                done, running = await asyncio.wait(running, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
                if answered := [task for task in done if not task.exception()]:
                    return answered[0].result()
                if not running:
                    return done.pop().result()
                if not done and started < TRIES and self._may_repeat(began, 0):
                    running.add(asyncio.create_task(copy(started)))
                    started += 1
        finally:
            for loser in running:
                loser.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    def _begin(self) -> float:
        self._tokens = min(BURST, self._tokens + EARNED_PER_CALL)
        return time.monotonic()

    def _may_repeat(self, began: float, pause: float) -> bool:
        """The budget is both a time for each call and a share of all calls."""
        if self._policies.retry_budget:
            if self._tokens < 1 or time.monotonic() + pause - began > self._timings.retry_budget:
                return False
            self._tokens -= 1
        self._on_retry()
        return True
