"""File writes that survive a crash. Everything here blocks."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

DRAFT = ".draft"
"""The suffix of a file that is still being written. One that a crash left behind can be deleted."""


def private(path: str, flags: int) -> int:
    """An opener for files that only their owner may read."""
    return os.open(path, flags, 0o600)


@contextmanager
def replacing(path: Path, *, secret: bool = True) -> Iterator[BinaryIO]:
    """After the block, all that it wrote is on disk at `path`. After an error or a crash, the file is as it was."""
    # A name of its own, since two processes may replace one file at once.
    draft = path.with_name(f"{secrets.token_hex(8)}{DRAFT}")
    try:
        with open(draft, "xb", opener=private if secret else None) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise
    _sync(path.parent)


def write(path: Path, text: str) -> None:
    """Replaces a file that only its owner may read."""
    with replacing(path) as file:
        file.write(text.encode())


def write_beside(path: Path, text: str) -> Path:
    """For a file that users edit. If another text is at `path`, a numbered name is taken. Returns the one written."""
    paths = (path.with_stem(f"{path.stem}{f'-{number}' * (number > 1)}") for number in count(1))
    free = next(it for it in paths if not it.exists() or it.read_bytes() == text.encode())
    free.write_text(text, encoding="utf-8")
    return free


def write_even_if_full(path: Path, text: str) -> None:
    """`write`, but on a full disk it reuses the block that the file already has. Readers ignore trailing spaces."""
    try:
        write(path, text)
    except OSError as error:
        try:
            with open(path, "r+b", buffering=0) as file:
                file.write(text.encode().ljust(os.fstat(file.fileno()).st_size))
                os.fsync(file.fileno())
        except OSError:
            raise error from None


def remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    _sync(path.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
