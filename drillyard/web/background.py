"""Work that may take longer than a page can wait. The page says that it is loading, and asks again."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")
_Work = Callable[[], Coroutine[Any, Any, _Value]]
_WAIT = 0.25


@dataclass
class _Entry(Generic[_Value]):
    work: _Work[_Value]
    task: asyncio.Task[_Value] | None = None
    value: _Value | None = None
    error: BaseException | None = None


class Background(Generic[_Value]):
    """It keeps the values of the `size` keys that were last asked for."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._entries: OrderedDict[Hashable, _Entry[_Value]] = OrderedDict()

    async def get(self, key: Hashable, work: _Work[_Value], *, again: bool = False) -> _Value | None:
        """None until the work has ended. With `again`, the key's first `work` is run anew for a fresher value."""
        entry = self._entries.setdefault(key, _Entry(work))
        self._entries.move_to_end(key)
        if len(self._entries) > self._size and (dropped := self._entries.popitem(last=False)[1].task):
            dropped.cancel()
        if entry.task and entry.task.done():
            self._collect(entry)
        if entry.task is None and (again or entry.error or entry.value is None):
            entry.task = asyncio.create_task(entry.work())
        if entry.task:
            await asyncio.wait([entry.task], timeout=_WAIT)
        if entry.task and entry.task.done():
            self._collect(entry)
        if entry.error:
            raise entry.error
        return entry.value

    @staticmethod
    def _collect(entry: _Entry[_Value]) -> None:
        """An error stands until a later try succeeds, so that an old value is never taken for a current one."""
        task, entry.task = entry.task, None
        if task and not task.cancelled():
            entry.error = task.exception()
            entry.value = None if entry.error else task.result()
