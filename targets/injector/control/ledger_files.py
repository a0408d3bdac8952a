"""The bytes of a `file` source. The files that match a pattern are sent as one tar archive."""

import glob
import os
import stat
import tarfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from drillyard.errors import Unavailable
from drillyard.records.wire import MissingFile

MOST_BYTES = 256 << 20
MOST_FILES = 200
CHUNK = 256 << 10
_TRIES = 5


def chunks(folder: Path, name: str) -> Generator[bytes, None, None]:
    """Blocks. Each file is read up to the size that it had when it was opened."""
    if glob.has_magic(name) and not os.path.lexists(folder / name):
        yield from _archive(folder, name)
        return
    file, size = _open(folder / name)
    with file:
        chunk = b"\n"
        for chunk in _up_to(file, size):
            yield chunk
        # A row that is being written is not cut in two.
        if not chunk.endswith(b"\n"):
            yield file.readline(MOST_BYTES)


def _open(path: Path) -> tuple[BinaryIO, int]:
    try:
        # Not blocking, or a named pipe would never open.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        raise MissingFile(f"{path} does not exist") from None
    except OSError as error:
        raise Unavailable(f"{path} cannot be read: {error.strerror}") from None
    about = os.fstat(descriptor)
    if not stat.S_ISREG(about.st_mode) or about.st_size > MOST_BYTES:
        os.close(descriptor)
        raise Unavailable(f"{path} is not a regular file of at most {MOST_BYTES >> 20} MiB")
    return open(descriptor, "rb"), about.st_size


def _up_to(file: BinaryIO, size: int) -> Iterator[bytes]:
    while chunk := file.read(min(CHUNK, size - file.tell())):
        yield chunk


def _matching(folder: Path, pattern: str) -> dict[tuple[int, int], str]:
    """By device and inode, so that a link such as `current` does not make a file count twice."""
    names, found = set(glob.glob(pattern, root_dir=folder, recursive=True)), {}
    # While a file is being compressed, both forms exist.
    for name in sorted(names - {f"{name}.gz" for name in names}):
        with suppress(FileNotFoundError):
            if not stat.S_ISDIR((about := os.stat(folder / name)).st_mode):
                found[about.st_dev, about.st_ino] = name
    if not found:
        raise MissingFile(f"no file in {folder} matches {pattern}")
    if len(found) > MOST_FILES:
        raise Unavailable(f"{len(found):,} files match {pattern}, and the limit is {MOST_FILES}")
    return found


def _archive(folder: Path, pattern: str) -> Iterator[bytes]:
    for _ in range(_TRIES):
        with ExitStack() as stack:
            matching, opened = _matching(folder, pattern), {}
            with suppress(MissingFile):
                for name in matching.values():
                    opened[name] = _open(folder / name)
                    stack.enter_context(opened[name][0])
            # A rotation between listing and opening would have a file read twice, or not at all.
            about = {name: os.fstat(file.fileno()) for name, (file, _) in opened.items()}
            if {(it.st_dev, it.st_ino): name for name, it in about.items()} == matching == _matching(folder, pattern):
                if sum(size for _, size in opened.values()) > MOST_BYTES:
                    raise Unavailable(f"the files that match {pattern} exceed the limit of {MOST_BYTES >> 20} MiB")
                for name, (file, size) in opened.items():
                    yield from _member(name, file, size)
                yield bytes(2 * tarfile.BLOCKSIZE)
                return
    raise Unavailable(f"the files that match {pattern} kept being renamed while they were opened")


def _member(name: str, file: BinaryIO, size: int) -> Iterator[bytes]:
    header = tarfile.TarInfo(name)
    header.size = size
    yield header.tobuf()
    yield from _up_to(file, size)
    if file.tell() < size:
        raise Unavailable(f"{name} was emptied while it was read")
    if padding := -size % tarfile.BLOCKSIZE:
        yield bytes(padding)
