"""Long work goes on in a task of its own. A request waits a moment for it, and is then told to ask again."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

_Result = TypeVar("_Result")
_KEEP_RESULT_SECONDS = 3.0


class StillWorking(Exception):
    pass


async def wait_briefly(*tasks: asyncio.Future[Any]) -> None:
    """Raises `StillWorking` unless all are done within a second. A caller that goes away cancels none."""
    if unfinished := [task for task in tasks if not task.done()]:
        _, left = await asyncio.wait(unfinished, timeout=0.9)
        if left:
            raise StillWorking


class LongWork(Generic[_Result]):
    """Lets a repeated request find the work that its first try began."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[_Result]] = {}

    async def result(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, _Result]]) -> _Result:
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(work())
            later = asyncio.get_running_loop().call_later
            # If its caller has gone, the next one must not be given a stale result.
            self._tasks[key].add_done_callback(lambda done: later(_KEEP_RESULT_SECONDS, self._forget, key, done))
        task = self._tasks[key]
        await wait_briefly(task)
        self._forget(key, task)
        return task.result()

    def _forget(self, key: Hashable, task: asyncio.Task[_Result]) -> None:
        if self._tasks.get(key) is task:
            del self._tasks[key]
