"""PostgreSQL's protocol, version 3. A round is all that one ReadyForQuery answers: a Query, or messages to a Sync."""

import re
import struct
from collections import deque
from dataclasses import dataclass, field
from time import monotonic

from drillyard.targets.injector.protocols.postgres.state import Executed, State
from drillyard.targets.injector.protocols.postgres.writes import values_of
from drillyard.targets.injector.protocols.tcp.reader import MAX_PENDING, Partial, Tcp, recognise
from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.message import MAX_BODY, Message, Passage, Way

_header = struct.Struct("!BI").unpack_from
_PARSE, _CLOSE, _QUERY, _SYNC = b"PCQS"
_COMPLETE, _ERROR, _READY, _COPY_IN, _COPY_BOTH = b"CEZGW"
_ROWS_CHANGED = re.compile(rb"(?:INSERT \d+|UPDATE|DELETE|MERGE) (\d+)\0").search
_ENDS_ROUND, _AWAITS_MORE, _ENDS_COPY = frozenset(b"QSF"), frozenset(b"PBDEC"), frozenset(b"cf")
_READ_WHOLE = frozenset(b"CEZ")
_ASKS_FOR_ENCRYPTION = (b"\x04\xd2\x16\x2f", b"\x04\xd2\x16\x30")
_MAX_STARTUP = 10_000
_NO_SUCH_PORTAL = b"drillyard_injected_error"


def _frame(kind: bytes, body: bytes = b"") -> bytes:
    return kind + struct.pack("!I", len(body) + 4) + body


@dataclass(slots=True)
class Round:
    started: float = 0.0
    message: Message | None = None
    reply: Passage | None = None
    sqlstate: str | None = None
    """Of the error that the client is to hear."""
    rolled_back: bool = False
    """The link has sent a ROLLBACK after this round, and `hidden` is the round of that."""
    hidden: bool = False
    failed: bool = False
    rows: int | None = None
    """How many its writes changed, if the server said."""
    withheld: list[bytes] = field(default_factory=list)
    withheld_size: int = 0


class Postgres(Tcp):
    opaque = False

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._state = State()
        self._starting = True
        self._negotiating = False
        self._binds_channel = connection.shared.upstream.tls is not None
        self._rounds: deque[Round | None] = deque()
        """Those not yet answered in full. None stands for one that nobody asked about."""
        self._unsynced = False
        """The last of them has not had its Sync."""
        self._extended = False
        self._batch: list[bytes] = []
        self._batch_size = 0
        self._request, self._reply = Partial(), Partial()
        self._request_left = self._reply_left = 0
        """What is still to come of a message too long to wait for."""

    def from_client(self, data: bytes) -> None:
        if self.opaque:
            return super().from_client(data)
        if self._request.parts:
            data = self._request.add(data)
        if self._starting:
            return self._start(data) if data else None
        size, sent, tap = len(data), 0, self.tap
        at, self._request_left = self._request_left, 0
        reading = self.rules.active or tap.reading or self._unsynced or bool(self._batch)
        while at < size:
            kind, length = _header(data, at) if size - at >= 5 else (0, 4)
            end = at + length + 1
            if length < 4 or (end > size and size - at < MAX_BODY) or len(self._rounds) > MAX_PENDING:
                self._request.keep(data[at:], min(end, at + MAX_BODY) - size)
                break
            if reading or kind in _ENDS_COPY:
                if sent < at:
                    self.up.write(data[sent:at])
                self._gather(kind, data[at:end], whole=end <= size)
                sent, reading = end, True
            elif kind in _ENDS_ROUND:
                self._rounds.append(Round(monotonic()) if tap.timing else None)
                self._extended = kind == _SYNC
                tap.requests += 1
            elif kind == _PARSE:
                self._state.parse(data[at + 5 : end])
            elif kind == _CLOSE:
                self._state.close(data[at + 5 : end])
            at = end
        if sent < min(at, size):
            self.up.write(data[sent:at])
        if at > size:
            self._request_left = at - size
        elif at < size and (length < 4 or len(self._rounds) > MAX_PENDING):
            self.stop_reading()
        return None

    def from_server(self, data: bytes) -> None:
        if self._negotiating:
            self._negotiating = False
            if data == b"N":
                return self.down.write(data)
            self.stop_reading("tls")
        if self.opaque:
            return super().from_server(data)
        if self._reply.parts:
            data = self._reply.add(data)
        if self._binds_channel and data:
            self._binds_channel, data = False, _without_channel_binding(data)
        size, sent, rounds = len(data), 0, self._rounds
        at, self._reply_left = self._reply_left, 0
        while at < size:
            kind, length = _header(data, at) if size - at >= 5 else (_READY, 4)
            end = at + length + 1
            if length < 4 or (end > size and kind in _READ_WHOLE and length < MAX_BODY):
                self._reply.keep(data[at:], end - size)
                break
            current = rounds[0] if rounds else None
            if current and kind in _READ_WHOLE and end <= size:
                if (changed := self._replacement(current, kind, data[at:end])) is not None:
                    self._answer(current, data[sent:at] + changed, last=kind == _READY)
                    sent = end
            elif current and kind in (_COPY_IN, _COPY_BOTH):
                self._answer(current, data[sent:end], last=False, urgent=True)
                sent = end
            if kind == _READY and rounds:
                if sent < end:
                    self._answer(current, data[sent:end], last=True)
                sent = end
                rounds.popleft()
                if not rounds:
                    self.connection.about = None
                    self._state.ready(b"I" if current and current.hidden else data[end - 1 : end])
            at = end
        if sent < min(at, size):
            self._answer(rounds[0] if rounds else None, data[sent:at], last=False)
        if at > size:
            self._reply_left = at - size
        elif at < size and length < 4:
            self.stop_reading()
        return None

    def flush(self, way: Way) -> None:
        if way == "request":
            data, self._batch, self._batch_size = b"".join(self._batch) + self._request.take(), [], 0
        else:
            self.release_collected()
            data = self._reply.take()
        if data:
            (self.up if way == "request" else self.down).write(data)

    def release_collected(self) -> None:
        if self._rounds and (current := self._rounds[0]) and current.withheld:
            self._answer(current, b"", last=False, urgent=True)

    def _start(self, data: bytes) -> None:
        """The first message has no kind. It opens a session, asks for encryption, or cancels another's query."""
        length = int.from_bytes(data[:4]) if len(data) >= 4 else 8
        if data[0] == 0 and 8 <= length <= _MAX_STARTUP and len(data) < length:
            return self._request.keep(data, length - len(data) if len(data) >= 4 else 1)
        if data[4:8] in _ASKS_FOR_ENCRYPTION and len(data) == length:
            self._negotiating = True
        elif data[4:6] == b"\0\3" and 8 <= length <= min(len(data), _MAX_STARTUP):
            self._starting = False
            self._rounds.append(Round(message=Message("", internal=True, silent=True)))
            self.up.write(data[:length])
            return self.from_client(data[length:])
        else:
            self.stop_reading(recognise(data))
        return self.up.write(data)

    def _gather(self, kind: int, frame: bytes, *, whole: bool) -> None:
        """Extended-protocol messages meet faults together: the server need not answer them before a Sync or Flush."""
        self._batch.append(frame)
        self._batch_size += len(frame)
        if kind in _AWAITS_MORE and whole and self._batch_size < MAX_BODY:
            return
        frames, self._batch, self._batch_size = self._batch, [], 0
        if kind in _ENDS_ROUND or frames[0][0] in _AWAITS_MORE:
            self._apply_to_round(frames, synced=kind in _ENDS_ROUND, whole=whole)
            return
        # The server ignored the Sync that came with an extended COPY, so the next one ends that same round.
        if kind in _ENDS_COPY and self._extended and self._rounds:
            self._unsynced = True
        self.up.write(frame)

    def _apply_to_round(self, frames: list[bytes], *, synced: bool, whole: bool) -> None:
        state, raw = self._state, b"".join(frames)
        executed = state.executed(frames)
        message, run = self._read(raw, executed), executed.statements
        if message.call and message.call.write and self.tap.calls:
            repeat = next((each.repeat for each in run if each.write), "unknown")
            message.call.amend(**self.tap.calls.digests.of_write(values_of(frames, run), None), repeat=repeat)
        # In a failed transaction the server refuses by itself, and a client must always be able to roll back.
        refusable = whole and bool(run) and not state.aborted and run[0].control not in ("rollback", "rollback to")
        ends_transaction = state.in_transaction and bool(run) and run[0].control == "commit"
        message.commits = state.commits(message, run, synced=synced)
        message.internal = message.silent = not (run or message.commits)
        current = self._round(message, synced=synced)
        self._extended = frames[-1][0] != _QUERY
        if not self.rules.intercepting:
            return self.up.write(raw)
        passage = self.rules.apply(Passage(message, "request", refusable=refusable and not current.sqlstate))
        if passage.refusal:
            current.sqlstate = passage.refusal.sqlstate or "57P03"
            if message.call:
                message.call.amend(outcome="injected")
            raw = _failing(frames, executed)
            if ends_transaction and synced:
                # A COMMIT that fails still ends its transaction.
                current.rolled_back = True
                self._rounds.append(Round(hidden=True))
                raw += _frame(b"Q", b"ROLLBACK\0")
        else:
            for trigger, write in self.rules.triggered("before_write", message.commits):
                passage.waits.append(self.connection.fire(trigger, write))
        return self.up.send(raw, passage)

    def _read(self, raw: bytes, executed: Executed) -> Message:
        run, body = executed.statements, b" ".join(executed.words) or raw
        named = next((each for each in run if each.write), run[0] if run else None)
        message = Message(
            named.label if named else "a round trip", raw, {"sql": [each.text for each in run]}, body=body
        )
        if named:
            message.write = named.write
            self.connection.about = message
            self.connection.saw(message, **({} if named.control else {"sql": named.pattern}))
        if self.tap.owner_of:
            for pattern in dict.fromkeys(each.pattern for each in run if each.write):
                self.tap.learn(self.connection.process, sql=pattern)
        return message

    def _round(self, message: Message, *, synced: bool) -> Round:
        if not (self._unsynced and self._rounds):
            self._rounds.append(None)
            self.tap.requests += 1
        current = self._rounds[-1] = self._rounds[-1] or Round()
        current.started = monotonic()
        if not (message.internal and current.message and current.message.commits):
            current.message, current.reply = message, None
        self._unsynced = not synced
        return current

    def _replacement(self, current: Round, kind: int, frame: bytes) -> bytes | None:
        """What to say in this message's place, if it is to be changed."""
        if current.hidden:
            return b""
        if kind == _ERROR or frame.endswith(b"ROLLBACK\0"):
            current.failed = True
        if kind == _COMPLETE and current.message and current.message.call and (tag := _ROWS_CHANGED(frame)):
            current.rows = (current.rows or 0) + int(tag[1])
        if kind == _ERROR and current.sqlstate and _NO_SUCH_PORTAL in frame:
            return _frame(b"E", b"SERROR\0VERROR\0C%b\0Merror injected by Drillyard\0\0" % current.sqlstate.encode())
        return _frame(b"Z", b"I") if kind == _READY and current.rolled_back else None

    def _answer(self, current: Round | None, data: bytes, *, last: bool, urgent: bool = False) -> None:
        if current and current.started:
            self.tap.round_trip(current.started)
            current.started = 0.0
        if current is None or current.message is None:
            return self.down.write(data) if data else None
        commits = current.message.commits or ()
        if last and not current.sqlstate:
            _record_outcomes(current, current.message)
        triggered = [] if current.failed else self.rules.triggered("after_write", commits)
        # Only ReadyForQuery shows that an implicit commit is done, so the answer waits for it.
        current.withheld.append(data)
        current.withheld_size += len(data)
        if triggered and not (last or urgent) and current.withheld_size < MAX_BODY:
            return None
        data, current.withheld, current.withheld_size = b"".join(current.withheld), [], 0
        if current.reply is None:
            if urgent and self.rules.intercepting:
                return self.down.write(data)  # a COPY has done no work before its rows are sent
            current.reply = self.rules.apply(Passage(current.message, "reply"))
            if current.reply.lost:
                self.connection.fall_silent(current.reply)
                for call in filter(None, (each.call for each in commits)):
                    call.amend(unheard=True)
        if last:
            current.reply.waits += [self.connection.fire(trigger, write) for trigger, write in triggered]
        return None if current.reply.lost else self.down.send(data, current.reply)


def _record_outcomes(answered: Round, message: Message) -> None:
    """A write is accepted only once it is committed."""
    if message.call:
        message.call.amend(outcome="refused" if answered.failed else "uncommitted" if message.write else "accepted")
        message.call.amend(**({"repeat": "changed_nothing"} if answered.rows == 0 else {}))
    for call in filter(None, (each.call for each in message.commits or ())):
        call.amend(outcome="refused" if answered.failed else "accepted")


def _failing(frames: list[bytes], executed: Executed) -> bytes:
    """Puts a message that must fail in front of the first statement that is no BEGIN or SAVEPOINT.

    The server then aborts the transaction and skips to the Sync by itself, which keeps it in step with the client.
    """
    place = next((at for at, it in enumerate(executed.statements) if it.control not in ("begin", "savepoint")), 0)
    first = executed.frames[place]
    if frames[first][0] == _QUERY:
        opening = [
            it.text.encode()
            for it, at in zip(executed.statements[:place], executed.frames, strict=False)
            if at == first
        ]
        return b"".join([*frames[:first], _frame(b"Q", b";".join([*opening, b"FETCH %b\0" % _NO_SUCH_PORTAL]))])
    rest = [_frame(b"S") if frame[0] == _QUERY else frame for frame in frames[first:]]
    return b"".join([*frames[:first], _frame(b"E", _NO_SUCH_PORTAL + bytes(5)), *rest])


def _without_channel_binding(opening: bytes) -> bytes:
    """A login that is bound to the server's certificate cannot pass a link that ends TLS, so it is not offered."""
    end = 1 + int.from_bytes(opening[1:5])
    if not opening.startswith(b"R") or end > len(opening):
        return opening
    return _frame(b"R", opening[5:end].replace(b"SCRAM-SHA-256-PLUS\0", b"")) + opening[end:]
