"""The model replies that one exploration has seen, so that a later job that asks the same need not pay for them.

A file holds one reply, and is named by a digest of its request. No header, query string or request is stored.
"""

import hashlib
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import orjson

from drillyard.system import files
from drillyard.targets.injector.agents.providers.base import Document

KEPT_FOR = 24 * 3600
_ESCAPE_OR_WORD = re.compile(rb"\\u....|\\.|[\w-]{4,}")
_PLACE = re.compile(rb"<drillyard:(\d+)>")


def remove_old(root: Path) -> None:
    for folder in root.glob("*"):
        with suppress(OSError):
            if folder.stat().st_mtime < time.time() - KEPT_FOR:
                shutil.rmtree(folder)


class Recording:
    def __init__(self, folder: Path, job_prefix: str) -> None:
        self._folder, self._prefix = folder, job_prefix.encode()
        self._job = re.compile(re.escape(self._prefix) + rb"-\d+-\d+")
        self._off = folder / "off"
        self._times: Counter[tuple[str | None, str]] = Counter()
        with suppress(OSError):
            folder.parent.mkdir(mode=0o700, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)

    def turn_off(self) -> None:
        """The provider keeps this program's conversations, so a reused reply would lead into another job's."""
        with suppress(OSError):
            self._off.touch(0o600)

    def entry(self, address: str, request: bytes, job: str | None, is_id: Callable[[bytes], bool]) -> "Entry | None":
        """`is_id` picks the words that differ from job to job without changing what is asked."""
        if self._off.exists():
            return None
        places: dict[bytes, bytes] = {}

        def place(word: bytes) -> bytes:
            return places.setdefault(word, b"<drillyard:%d>" % len(places))

        general = self._general(request, is_id, place)
        name = hashlib.sha256(address.encode() + b"\0" + general).hexdigest()
        # A job that asks the same again wants another sample, as after a reply that it could not use.
        self._times[job, name] += job is not None
        return Entry(self, self._folder / f"{name}-{self._times[job, name] or 1}", places)

    def without_ids(self, reply: bytes, places: dict[bytes, bytes]) -> bytes | None:
        """None if it names its job in a way that cannot be carried over to another, as in capitals."""
        general = self._general(reply, places.__contains__, lambda word: places.get(word, word))
        return None if self._prefix.lower() in general.lower() else general

    def _general(self, text: bytes, is_id: Callable[[bytes], bool], place: Callable[[bytes], bytes]) -> bytes:
        text = self._job.sub(lambda found: place(found[0]), text)
        return _ESCAPE_OR_WORD.sub(lambda found: place(found[0]) if is_id(found[0]) else found[0], text)


class Entry:
    """The place in a recording of one request's reply. A disk that fails only makes calls go to the provider."""

    def __init__(self, recording: Recording, path: Path, places: dict[bytes, bytes]) -> None:
        self._recording, self._path, self._places = recording, path, places

    def read(self, new_call_id: Callable[[], str]) -> Document | None:
        """Its tool calls get new ids, as they would from the model. Programs use them as idempotency keys."""
        words = list(self._places)
        with suppress(OSError, ValueError, IndexError):
            stored = _PLACE.sub(lambda found: words[int(found[1])], self._path.read_bytes())
            call_ids, _, reply = stored.partition(b"\n")
            for old in orjson.loads(call_ids):
                reply = reply.replace(orjson.dumps(old), orjson.dumps(new_call_id()))
            return dict(orjson.loads(reply))
        return None

    def write(self, reply: Document, call_ids: list[str]) -> None:
        """The first reply stays, so that every later job takes the same course."""
        general = self._recording.without_ids(orjson.dumps(reply), self._places)
        with suppress(OSError):
            if general:
                with open(self._path, "xb", opener=files.private) as file:
                    file.write(orjson.dumps(call_ids) + b"\n" + general)
