"""Orders of frames that real peers produce too rarely to wait for, so both ends are played by the test."""

import asyncio

import hpack
import pytest
from pamqp import body, commands, header
from pamqp import frame as amqp

from drillyard.targets.injector.protocols.http.http2.call import Call
from drillyard.targets.injector.protocols.http.http2.end import PREFACE, frame
from drillyard.targets.injector.proxy.connection import Side
from support.injector import eventually
from support.links import PREFIX, Rig

JOB = f"{PREFIX}-0-1".encode()


class Peer:
    def __init__(self, side):
        self.received, self.ended, self.sends, self.ends = b"", False, side.data_received, side.eof_received
        side.connection_made(self)

    def take(self):
        taken, self.received = self.received, b""
        return taken

    def write(self, data):
        self.received += data

    def close(self):
        self.ended = True

    def get_extra_info(self, _name):
        return "127.0.0.1", 5

    def can_write_eof(self):
        return True

    def is_closing(self):
        return False

    write_eof = abort = close
    pause_reading = resume_reading = is_closing


@pytest.fixture
async def linked():
    connections = []

    def linked(protocol, *, recording=True):
        rig = Rig(protocol, "127.0.0.1:1")
        if recording:
            rig.record_calls()
        side = rig.link._accept(None, None)
        rig.connection = side._connection
        rig.connection._dialling = True
        connections.append(rig.connection)
        return rig, Peer(side), Peer(Side(rig.connection, "reply"))

    yield linked
    for connection in connections:
        connection.close()


def frames(*parts):
    return b"".join(amqp.marshal(part, 1) for part in parts)


def content(method, size=2):
    return frames(method, header.ContentHeader(0, size), body.ContentBody(b"ab"))


def resp(*words):
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in words)


CLOSE = frames(commands.Channel.Close(200, "bye", 0, 0))


async def test_a_delivery_stays_whole_when_its_channel_is_closed_in_the_middle(linked):
    _, client, server = linked("amqp")
    start, rest = content(commands.Basic.Deliver("t", 1, False, "", "q"), 4), frames(body.ContentBody(b"cd"))
    server.sends(start)
    client.sends(CLOSE)
    server.sends(rest)
    assert client.take() == start + rest


async def test_confirms_keep_their_numbers_after_a_close(linked):
    rig, client, server = linked("amqp", recording=False)
    publish = content(commands.Basic.Publish(0, "", "q"))
    client.sends(frames(commands.Confirm.Select()))
    rig.add("error")
    client.sends(publish)
    rig.remove("error")
    client.sends(publish + CLOSE)
    server.sends(frames(commands.Basic.Ack(1)))
    assert client.take().endswith(frames(commands.Basic.Ack(2)))


async def test_an_ack_of_several_messages_waits_for_the_trigger_that_hit(linked):
    rig, client, server = linked("amqp")
    firings, done = [], asyncio.Event()

    async def fire(*_):
        firings.append(1)
        return len(firings) == 1 and await done.wait()

    rig.trigger("before_write", fire, client="freezes", queue="q")
    client.sends(frames(commands.Basic.Consume(0, "q", "t")))
    server.take()
    for tag in 1, 2:
        server.sends(content(commands.Basic.Deliver("t", tag, False, "", "q")))
    client.sends(ack := frames(commands.Basic.Ack(2, True)))
    for _ in range(50):
        await asyncio.sleep(0)
    assert (len(firings), server.received) == (2, b"")
    done.set()
    rig.remove("trigger")
    await eventually(lambda: server.received == ack)


async def test_the_servers_close_is_passed_on_after_a_stream_was_blocked(linked):
    _, client, server = linked("grpc", recording=False)
    request = frame(1, 5, 1, hpack.Encoder().encode([(":method", "POST"), (":path", "/a/Watch")]))
    client.sends(PREFACE + frame(4, 0, 0) + frame(8, 0, 0, (1 << 24).to_bytes(4)) + request)
    server.sends(frame(4, 0, 0) + frame(1, 4, 1, b"\x88") + frame(0, 0, 1, b"x" * 16_000) * 5)
    client.sends(frame(8, 0, 1, (65_535).to_bytes(4)))
    server.ends()
    await eventually(lambda: client.ended)
    assert client.take().count(b"x") == 80_000


async def test_answers_that_differ_only_in_letters_are_different_resources(linked):
    rig, _, _ = linked("grpc")

    def message(*values):
        fields = b"".join(bytes([number << 3 | 2, len(value)]) + value for number, value in enumerate(values, 1))
        return b"\0" + len(fields).to_bytes(4) + fields

    for charge in b"ch_xKfTqz", b"ch_PwmLae", b"ch_PwmLae":
        headers = [(b":path", b"/shop.Billing/Charge"), (b"content-type", b"application/grpc")]
        Call(rig.connection, headers, message(JOB)).answered([], message(charge, b"cus_17"), carried_out=True)
    first, second, third = (call.resource for call in rig.calls)
    assert first != second == third


async def test_a_long_subscription_does_not_shift_later_answers(linked):
    rig, client, server = linked("redis", recording=False)
    channels = [b"channel-%04d" % number for number in range(300)]
    client.sends(resp(b"SUBSCRIBE", *channels))
    server.sends(b"".join(b">3\r\n$9\r\nsubscribe\r\n$12\r\n%b\r\n:1\r\n" % channel for channel in channels))
    client.take()
    rig.add("error")
    client.sends(resp(b"SET", b"a", b"1"))
    server.sends(b"-ERR unknown command\r\n")
    assert client.take().startswith(b"-LOADING")


async def test_a_message_is_consumed_only_from_the_key_that_it_was_sent_to(linked):
    rig, client, server = linked("redis")
    client.sends(resp(b"RPUSH", b"work", JOB) + resp(b"RPUSH", b"payouts", JOB) + resp(b"BLPOP", b"work", b"0"))
    server.sends(b":1\r\n:1\r\n" + resp(b"work", JOB))
    assert [call.queue for call in rig.calls] == ["consumed", "sends", "delivers"]
