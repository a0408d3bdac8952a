"""Redis. Answers come in the order of their commands, and the messages of pub/sub between them."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product, takewhile
from time import monotonic

from drillyard.targets.injector.protocols import calls
from drillyard.targets.injector.protocols.framed import Framed
from drillyard.targets.injector.protocols.redis.commands import ERRORS, Command
from drillyard.targets.injector.protocols.redis.framing import Values, decoded, strings_in
from drillyard.targets.injector.protocols.tcp.reader import MAX_PENDING
from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.message import MAX_BODY, Message, Passage, text
from drillyard.targets.injector.proxy.patterns import generalise

_CHANGES_STATE = re.compile(
    rb"(?:\*\d+\r\n\$\d+\r\n)?(multi|exec|discard|reset|[ps]?(?:un)?subscribe|monitor|p?sync|cluster|sentinel"
    rb"|client\s+(?:\$5\r\n)?reply)\s|[\r\n]|\*[0-]",
    re.IGNORECASE,
).match
_PUB_SUB = re.compile(rb"[*>][34]\r\n\$\d+\r\n([ps]?(?:(?:un)?subscribe|message))\r\n").match
_UNKNOWN_COMMAND = b"*1\r\n$24\r\nDRILLYARD_INJECTED_ERROR\r\n"
_DISCARD = b"*1\r\n$7\r\nDISCARD\r\n"
_PUSH = ord(">")
_LONGEST_KEPT = 4096


@dataclass(slots=True)
class _Asked:
    command: Command
    message: Message
    started: float = 0.0
    queued: bool = False
    error: bytes = b""
    """Given to the client in place of the server's answer."""
    also_delivered: Sequence[Message] = ()
    """One for each further job whose message is in the answer."""


class Redis(Framed):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, Values(), Values())
        self._asked: deque[_Asked | bytes] = deque()
        """Commands that await their answers. One that nobody asked about is kept as it came."""
        self._transaction: list[Message] | None = None
        self._whole_transaction = b""
        self._subscribed = False

    def requests(self, frames: list[bytes], reading: bool) -> None:
        self.tap.requests += len(frames)
        for at, frame in enumerate(frames):
            special = _CHANGES_STATE(frame)
            if special and not special[1]:
                self.untouched.append(frame)  # An empty command has no answer.
                continue
            if reading:
                self._ask(frame)
            else:
                self._asked.append(frame if len(frame) < _LONGEST_KEPT else special[1] if special else b"")
                self.untouched.append(frame)
            if special:
                self._follow(special[1].lower(), frames[at + 1 :] if reading else [])
        if len(self._asked) > MAX_PENDING:
            self._requests.broken = True

    def replies(self, frames: list[bytes], reading: bool) -> None:
        asked = self._asked
        for frame in frames:
            pushed = _PUB_SUB(frame) if self._subscribed else None
            if pushed or frame[0] == _PUSH or not asked:
                self._push(frame, pushed[1] if pushed else b"", reading)
            elif isinstance(first := asked.popleft(), _Asked):
                self._answer(first, frame)
            elif reading and first and ((command := Command.read(first)).takes or command.is_script):
                # A consumer may have been waiting since before anyone watched.
                self._answer(_Asked(command, command.message(first)), frame)
            else:
                self.untouched.append(frame)

    def idle(self) -> bool:
        return self.opaque or not self._asked

    def _follow(self, name: bytes, later: list[bytes]) -> None:
        if name == b"multi":
            commands = takewhile(lambda it: not it.upper().endswith(b"\nEXEC\r\n"), later)
            self._transaction, self._whole_transaction = [], b"".join(commands)[:MAX_BODY]
        elif name in (b"exec", b"discard", b"reset"):
            self._transaction = None
        elif name.endswith(b"subscribe"):
            self._subscribed = True
        elif name not in (b"cluster", b"sentinel"):
            self._requests.broken = True  # From here on, answers do not pair with commands.
        elif not self.connection.steered:
            self.tap.unread.add("other_servers")

    def _ask(self, frame: bytes) -> None:
        command, queue = Command.read(frame), self._transaction
        message = command.message(frame)
        asked = _Asked(command, message, monotonic())
        if queue is not None and not message.internal:
            message.origin, asked.queued = self._whole_transaction, command.name != "EXEC"
            message.commits = [] if asked.queued else list(queue)
        if command.takes and not self.tap.job_in(frame):
            self.connection.about = message
        elif not message.internal:
            calls.record(self.connection, message, command.operation, command.fields(), repeat=command.repeat)
        if command.sends:
            calls.record_published(self.connection, message, product(command.keys, command.arguments[1:]))
        self._asked.append(asked)
        passage = Passage(message, "request", refusable=not message.internal or command.name == "PING")
        if refusal := calls.offer_request(self.connection, passage, message.commits).refusal:
            # A command that must fail takes its place, so that the server itself gives up a transaction.
            code = refusal.code or "LOADING"
            frame, asked.error = _UNKNOWN_COMMAND, b"%b %b" % (code.encode(), ERRORS[code])
            if command.name == "EXEC" and queue is not None:
                frame, asked.error = _DISCARD, b"EXECABORT Transaction discarded because of: " + asked.error
        elif queue is not None and asked.queued and len(queue) < MAX_PENDING:
            queue.append(message)
        self.send(self.up, frame, passage)

    def _answer(self, asked: _Asked, frame: bytes) -> None:
        message = asked.message
        if asked.started and not (message.internal or asked.command.takes):
            self.tap.round_trip(asked.started)
        if asked.error:
            frame, message.commits = b"-%b\r\n" % asked.error, None
            passage = Passage(message, "reply")
            self.rules.slow_down_answer(passage)
        else:
            done = self._settle(asked, frame)
            passages = [calls.offer_answer(self.connection, Passage(message, "reply"), done)]
            passages += [calls.offer_answer(self.connection, Passage(it, "reply"), []) for it in asked.also_delivered]
            passage = calls.together(passages)
        self.send(self.down, frame, passage)

    def _settle(self, asked: _Asked, frame: bytes) -> list[Message]:
        """Records what the answer says, and returns the commands that it shows to be carried out."""
        command, message = asked.command, asked.message
        if frame.startswith((b"-", b"!")):
            calls.settle([message, *(message.commits or ())], "refused")
            return []
        if asked.queued:
            calls.settle([message], "uncommitted")
            return []
        if message.commits is not None:
            # EXEC answers with nothing if a watched key has changed.
            results = zip(reversed(message.commits), reversed(decoded(frame) or []), strict=False)
            done = [each for each, result in results if not isinstance(result, Exception)][::-1]
            calls.settle(message.commits, "refused")
            calls.settle(done, "accepted")
            return done
        calls.settle([message], "accepted")
        if command.takes or (command.is_script and self.tap.job_in(frame) and not self.tap.job_in(message.raw)):
            if not (payloads := strings_in(decoded(frame))):
                return []
            keys = [key for key in command.keys if key.encode() in payloads] or command.keys
            of_jobs = {job: it for it in payloads if (job := self.tap.job_in(it))}
            asked.also_delivered = [command.message(message.raw) for _ in range(len(of_jobs) - 1)]
            for each, payload in zip([message, *asked.also_delivered], of_jobs.values() or [payloads[-1]], strict=True):
                each.origin, each.body = payload[:MAX_BODY], b" ".join([each.body, payload])[:MAX_BODY]
                calls.record_delivery(self.connection, each, command.operation, product(keys, payloads))
        return [message]

    def _push(self, frame: bytes, kind: bytes, reading: bool) -> None:
        if kind.endswith(b"subscribe") and self._asked:
            first = self._asked[0]
            command = first.command if isinstance(first, _Asked) else Command.read(first)
            if command.name.lower() == text(kind):
                self._asked.popleft()
        if kind.endswith(b"unsubscribe") and frame.endswith(b":0\r\n") and not self._asked:
            self._subscribed = False
        if not (reading and kind.endswith(b"message") and len(words := strings_in(decoded(frame))) > 2):
            return self.pass_on(frame)
        channel, payload = text(words[-2][:1024]), words[-1]
        operation = {"command": "MESSAGE", "key": generalise(channel, ":")}
        values = {"command": ["MESSAGE"], "key": [channel]}
        message = Message(" ".join(operation.values()), frame[:MAX_BODY], values, body=payload, may_be_a_queues=True)
        calls.record_delivery(self.connection, message, operation, [(channel, payload)])
        return self.send(self.down, frame, calls.offer_answer(self.connection, Passage(message, "reply"), []))
