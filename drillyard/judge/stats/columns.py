"""Storage that keeps a million jobs small: growing arrays, and one table for all text."""

from collections.abc import Iterable
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import JsonValue

from drillyard.spec.templates import as_text

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.int32]
Positions = NDArray[np.int64]

MISSING = -1

T = TypeVar("T", bound=np.generic)


class Column(Generic[T]):
    def __init__(self, dtype: type[T]) -> None:
        self._buffer: NDArray[T] = np.empty(0, dtype)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    @property
    def values(self) -> NDArray[T]:
        return self._buffer[: self._size]

    def extend(self, values: ArrayLike) -> None:
        added = np.asarray(values, self._buffer.dtype)
        size = self._size + len(added)
        if size > len(self._buffer):
            grown = np.empty(size + size // 2, self._buffer.dtype)
            grown[: self._size] = self.values
            self._buffer = grown
        self._buffer[self._size : size] = added
        self._size = size

    def pad(self, size: int, value: float) -> None:
        if size > self._size:
            self.extend(np.full(size - self._size, value))


class Texts:
    """Gives each distinct value a number, so that jobs and rows are joined as integers."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self._texts: list[str] = []
        self._structured: dict[int, JsonValue] = {}

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, code: int | np.integer) -> str:
        return "" if code == MISSING else self._texts[code]

    def value(self, code: int) -> JsonValue:
        """Like indexing, but a list or mapping comes back as one."""
        return self._structured.get(code, self[code])

    def code(self, value: JsonValue) -> int:
        if value is None:
            return MISSING
        text = as_text(value)
        code = self._codes.get(text)
        if code is None:
            code = self._codes[text] = len(self._texts)
            self._texts.append(text)
        if text is not value and isinstance(value, list | dict):
            self._structured[code] = value
        return code

    def codes(self, values: Iterable[JsonValue]) -> Codes:
        return np.fromiter(map(self.code, values), np.int32)
