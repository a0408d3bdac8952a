"""The clients of links.py for the protocols that need a library or a program."""

import re
import socket
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pika
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from support.programs import program

BODY = b'{"order": "bench-0-17"}'


def _together(work, connections):
    with ThreadPoolExecutor(connections) as pool:
        return sum(pool.map(lambda _: work(), range(connections)))


def _repeat(once, seconds):
    end, count = time.monotonic() + seconds, 0
    while time.monotonic() < end:
        once()
        count += 1
    return count


def publish_and_confirm(port, connections, seconds):
    def work():
        with pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", port)) as connection:
            channel = connection.channel()
            channel.confirm_delivery()
            return _repeat(lambda: channel.basic_publish("", "nobody", BODY), seconds)

    return _together(work, connections)


def produce(port, connections, seconds):
    """With no metadata asked for, since a client that knew the broker's address would go round the other proxies."""
    batch = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1 << 20)
    batch.append(0, None, None, BODY, [])
    records = bytes(batch.build())
    request = struct.pack("!hhih", 0, 7, 1, 0) + struct.pack(
        "!hhiih6siii", -1, 1, 5000, 1, 6, b"orders", 1, 0, len(records)
    )

    def work():
        with socket.create_connection(("127.0.0.1", port)) as connection:

            def once():
                connection.sendall(struct.pack("!i", len(request + records)) + request + records)
                assert connection.recv(4096)

            return _repeat(once, seconds)

    return _together(work, connections)


def h2load(port):
    command = [program("h2load"), "-n", "1500", "-c", "4", "-m", "8", f"https://127.0.0.1:{port}/order"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "1500 succeeded" in said and "protocol: h2" in said, said
    return float(re.search(r"([\d.]+) req/s", said)[1])
