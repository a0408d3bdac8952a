"""What a link knows of a PostgreSQL session: its prepared statements, and what its transaction has yet to commit."""

from drillyard.targets.injector.protocols.postgres.sql import MAX_SQL, Statement, statements
from drillyard.targets.injector.proxy.message import Message

MAX_PREPARED = 2048
_MAX_UNCOMMITTED_BYTES = 4 << 20
_OVERHEAD = 1024


class State:
    def __init__(self) -> None:
        self.in_transaction = False
        """As it will be once the server has run all that was sent."""
        self.aborted = False
        self._prepared: dict[bytes, bytes] = {}
        self._portals: dict[bytes, bytes] = {}
        self._uncommitted: list[Message] = []
        self._size = 0

    def parse(self, body: bytes) -> None:
        name, _, rest = body.partition(b"\0")
        _put(self._prepared, name, rest.partition(b"\0")[0][:MAX_SQL])

    def close(self, body: bytes) -> None:
        if body.startswith(b"S"):
            self._prepared.pop(body[1:-1], None)

    def executed(self, frames: list[bytes]) -> list[Statement]:
        """The statements that these messages run."""
        found: list[Statement] = []
        for frame in frames:
            kind, (first, _, rest) = frame[:1], frame[5 : 5 + MAX_SQL].partition(b"\0")
            if kind == b"P":
                self.parse(frame[5:])
            elif kind == b"C":
                self.close(frame[5:])
            elif kind == b"B":
                _put(self._portals, first, self._prepared.get(rest.partition(b"\0")[0], b"EXECUTE"))
            elif kind == b"E":
                found += statements(self._portals.get(first, b"EXECUTE"))
            elif kind == b"Q":
                found += statements(first)
        return found

    def commits(self, message: Message, run: list[Statement], *, synced: bool) -> list[Message]:
        """What becomes final with this message: at a COMMIT, or outside a transaction at the end of the round."""
        final: list[Message] = []
        waiting = False
        for statement in run:
            waiting = statement.control is None or waiting
            if statement.control == "begin":
                self.in_transaction = True
            elif statement.control:
                if statement.control == "commit" and not self.aborted:
                    final += [*self._uncommitted, message]
                waiting = False
                self.ready(b"I")
        if waiting and self._size < _MAX_UNCOMMITTED_BYTES:
            self._uncommitted.append(message)
            self._size += len(message.raw) + _OVERHEAD
        if synced and not self.in_transaction:
            final += self._uncommitted
            self.ready(b"I")
        return final

    def ready(self, status: bytes) -> None:
        """The server's own word on the transaction."""
        self.in_transaction, self.aborted = status != b"I", status == b"E"
        if self._size and status == b"I":
            self._uncommitted, self._size = [], 0


def _put(names: dict[bytes, bytes], name: bytes, sql: bytes) -> None:
    names[name[:64]] = sql
    if len(names) > MAX_PREPARED:
        del names[next(iter(names))]
