"""A client that writes `PID-1`, `PID-2`... one at a time, and notes in the file `heard-PID` each that was answered."""

import asyncio
import itertools
import os
import subprocess
import sys


async def http_writer(address, _):
    reader, writer = await asyncio.open_connection(*address.split(":"))

    async def write(key):
        writer.write(f"POST /writes HTTP/1.1\r\nHost: upstream\r\nContent-Length: {len(key)}\r\n\r\n{key}".encode())
        await reader.readuntil(b"\r\n\r\n")

    return write


async def nats_writer(address, name):
    import nats

    stream = (await nats.connect(f"nats://{address}", connect_timeout=600)).jetstream(timeout=600)
    return lambda key: stream.publish(name, key.encode())


async def postgres_writer(address, name):
    import asyncpg

    connection = await asyncpg.connect(f"postgresql://drillyard@{address}/drillyard", ssl=False)
    return lambda key: connection.execute(f"insert into {name} values ($1)", key)


async def grpc_writer(address, _):
    import grpc

    charge = grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]).unary_unary("/shop.Till/Charge")
    return lambda key: charge(b"\n%c%b" % (len(key), key.encode()))


async def redis_writer(address, name):
    import redis.asyncio

    client = redis.asyncio.from_url(f"redis://{address}", socket_timeout=600)
    return lambda key: client.rpush(name, key)


async def amqp_writer(address, name):
    import pika

    channel = pika.BlockingConnection(pika.URLParameters(f"amqp://{address}")).channel()
    channel.confirm_delivery()
    return lambda key: asyncio.to_thread(channel.basic_publish, "", name, key)


async def kafka_writer(address, name):
    import aiokafka

    producer = await aiokafka.AIOKafkaProducer(bootstrap_servers=address).__aenter__()
    return lambda key: producer.send_and_wait(name, key.encode())


def program_writer(command):
    """Runs it for each write, with the key in place of KEY, and also on its input."""

    async def write(key):
        words = [word.replace("KEY", key) for word in command]
        subprocess.run(words, input=key.encode(), stdout=subprocess.DEVNULL, check=True)

    return write


async def main(protocol, address, name, *command):
    write = program_writer(command) if command else await globals()[f"{protocol}_writer"](address, name)
    with open(f"heard-{os.getpid()}", "ab", buffering=0) as heard:
        for number in itertools.count(1):
            await write(f"{os.getpid()}-{number}")
            heard.write(b".")
            await asyncio.sleep(0.02)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
