"""What happens to a call on any protocol: it is recorded, and meets the faults and triggers each way."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from drillyard.targets.injector.proxy.connection import Connection
from drillyard.targets.injector.proxy.digests import Fields
from drillyard.targets.injector.proxy.message import Message, Passage
from drillyard.targets.injector.proxy.trigger import Trigger

_MOST_PUBLISHED = 20_000
Payload = tuple[object, bytes]
"""Where a message was sent to, and its body. One body may go to several queues, of which only some are consumed."""


def record(
    connection: Connection,
    message: Message,
    operation: Mapping[str, str],
    fields: Iterable[tuple[str, str]] = (),
    key: bytes | None = None,
    **facts: object,
) -> Fields:
    """`operation` selects it again. `fields` are read, and returned, only if it is recorded as a write."""
    tap, values = connection.shared.tap, []
    connection.about = message
    connection.saw(message, **operation)
    if message.write and operation and tap.owner_of:
        tap.learn(connection.process, **operation)
    if message.call and tap.calls:
        message.call.amend(**facts)
        if message.call.write:
            message.call.amend(**tap.calls.digests.of_write(values := list(fields), key))
    return values


def record_published(connection: Connection, message: Message, payloads: Iterable[Payload]) -> None:
    published = connection.shared.published
    if message.call:
        message.call.amend(queue="sends")
        published.update(dict.fromkeys(map(hash, payloads), message.call))
        while len(published) > _MOST_PUBLISHED:
            del published[next(iter(published))]


def record_delivery(
    connection: Connection, message: Message, operation: Mapping[str, str], payloads: Iterable[Payload] = ()
) -> None:
    """A message for a consumer is a call of its own, unless its request was known to be a job's."""
    shared = connection.shared
    if not message.call or not message.job or message.guessed:
        message.call, message.guessed, message.only_reads = None, False, True
        message.places.clear()
        connection.saw(message, **operation)
    if message.job and not message.guessed:
        shared.tap.queue_names_jobs = True
    if message.call:
        message.call.amend(queue="delivers", outcome="accepted")
    for payload in payloads if shared.published else ():
        if sender := shared.published.pop(hash(payload), None):
            sender.amend(queue="consumed")


def settle(messages: Iterable[Message], outcome: str) -> None:
    for message in messages:
        if message.call:
            message.call.amend(outcome=outcome)


def offer_request(connection: Connection, passage: Passage, final: Sequence[Message] | None = None) -> Passage:
    """`final` are the writes that it makes final, if that is not just its own message."""
    rules = connection.shared.rules
    if rules.intercepting:
        rules.apply(passage)
        if passage.refusal or passage.lost:
            settle([passage.message, *(final or ())], "injected")
        else:
            triggered = rules.triggered("before_write", [passage.message] if final is None else final)
            passage.waits += [connection.fire(trigger, write) for trigger, write in triggered]
    return passage


def offer_answer(connection: Connection, passage: Passage, done: Sequence[Message]) -> Passage:
    """`done` are the calls of which the answer says that they were carried out."""
    rules = connection.shared.rules
    if rules.intercepting:
        rules.apply(passage)
        passage.waits += [connection.fire(trigger, write) for trigger, write in rules.triggered("after_write", done)]
        for message in done if passage.lost or passage.refusal or passage.waits else ():
            if message.call:
                message.call.amend(unheard=True)
    return passage


def fire_once_sent(connection: Connection, write: Message) -> None:
    """Nothing answers it, so it counts as done once the server has been sent it. What follows it waits."""
    for trigger, made in connection.shared.rules.triggered("after_write", [write]):
        wait = trigger.hold()
        connection.up.send(b"", sent=partial(connection.fire, trigger, made, wait))
        connection.up.send(b"", Passage(made, "request", waits=[wait]))


def together(passages: Sequence[Passage]) -> Passage:
    """Messages that travel in one frame share their fate, and wait once for each fault. Each trigger's hold stays."""
    first = next((each for each in passages if each.lost or each.refusal), passages[0])
    waits = [wait for each in passages for wait in each.waits]
    first.waits = list({id(wait if isinstance(wait.owner, Trigger) else wait.owner): wait for wait in waits}.values())
    first.paces = next((each.paces for each in passages if each.paces), ())
    first.cut = next((each.cut for each in passages if each.cut), None)
    return first
