"""What a link knows of a PostgreSQL session: its prepared statements, and what its transaction has yet to commit."""

from typing import NamedTuple

from drillyard.targets.injector.protocols.postgres.sql import MAX_SQL, Statement, statements
from drillyard.targets.injector.protocols.postgres.writes import readable_parameters
from drillyard.targets.injector.proxy.message import Message

MAX_PREPARED = 2048
_MAX_UNCOMMITTED_BYTES = 4 << 20
_OVERHEAD = 1024


class Executed(NamedTuple):
    """What some messages run."""

    statements: list[Statement]
    frames: list[int]
    """For each statement, the position of the message that runs it."""
    words: list[bytes]
    """Each statement's text as the client wrote it, also where it was prepared earlier, and then its parameters."""


class State:
    def __init__(self) -> None:
        self.in_transaction = False
        """As it will be once the server has run all that was sent."""
        self.aborted = False
        self._prepared: dict[bytes, bytes] = {}
        self._portals: dict[bytes, bytes] = {}
        self._uncommitted: list[Message] = []
        self._savepoints: list[tuple[str, int]] = []
        """Each with the number of messages that were uncommitted before it."""
        self._size = 0

    def parse(self, body: bytes) -> None:
        name, _, rest = body.partition(b"\0")
        _put(self._prepared, name, rest.partition(b"\0")[0][:MAX_SQL])

    def close(self, body: bytes) -> None:
        if body.startswith(b"S"):
            self._prepared.pop(body[1:-1], None)

    def executed(self, frames: list[bytes]) -> Executed:
        run = Executed([], [], [])
        for index, frame in enumerate(frames):
            kind, (first, _, rest) = frame[:1], frame[5 : 5 + MAX_SQL].partition(b"\0")
            if kind == b"P":
                self.parse(frame[5:])
            elif kind == b"C":
                self.close(frame[5:])
            elif kind == b"B":
                _put(self._portals, first, sql := self._prepared.get(rest.partition(b"\0")[0], b"EXECUTE"))
                run.words.extend([sql, *readable_parameters(frame)])
            elif kind in (b"E", b"Q"):
                found = statements(first if kind == b"Q" else self._portals.get(first, b"EXECUTE"))
                run.statements.extend(found)
                run.frames.extend([index] * len(found))
                run.words.extend([frame[5:-1]] if kind == b"Q" else ())
        return run

    def commits(self, message: Message, run: list[Statement], *, synced: bool) -> list[Message]:
        """What becomes final with this message: at a COMMIT, or outside a transaction at the end of the round."""
        final: list[Message] = []
        waiting = False
        for statement in run:
            waiting = statement.control is None or waiting
            if statement.control == "begin":
                self.in_transaction = True
            elif statement.control in ("commit", "rollback"):
                if statement.control == "commit" and not self.aborted:
                    final += [*self._uncommitted, message]
                waiting = False
                self.ready(b"I")
            elif statement.control:
                if waiting:
                    self._await_commit(message)
                waiting = False
                self._at_savepoint(statement)
        if waiting:
            self._await_commit(message)
        if synced and not self.in_transaction:
            final += self._uncommitted
            self.ready(b"I")
        return final

    def _await_commit(self, message: Message) -> None:
        if self._size < _MAX_UNCOMMITTED_BYTES:
            self._uncommitted.append(message)
            self._size += len(message.raw) + _OVERHEAD

    def _at_savepoint(self, statement: Statement) -> None:
        points = self._savepoints
        if statement.control == "savepoint":
            points.append((statement.savepoint, len(self._uncommitted)))
            del points[:-MAX_PREPARED]
            return
        # One that the link has not seen is older than all that it has.
        at = next((at for at in reversed(range(len(points))) if points[at][0] == statement.savepoint), None)
        if statement.control == "release":
            del points[at or 0 :]
            return
        del self._uncommitted[0 if at is None else points[at][1] :]
        del points[0 if at is None else at + 1 :]
        self.aborted = False

    def ready(self, status: bytes) -> None:
        """The server's own word on the transaction."""
        self.in_transaction, self.aborted = status != b"I", status == b"E"
        if status == b"I" and (self._size or self._savepoints):
            self._uncommitted, self._savepoints, self._size = [], [], 0


def _put(names: dict[bytes, bytes], name: bytes, sql: bytes) -> None:
    names[name[:64]] = sql
    if len(names) > MAX_PREPARED:
        del names[next(iter(names))]
