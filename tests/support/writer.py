"""A client that writes `PID-1`, `PID-2`... one at a time, and notes in the file `heard-PID` each that was answered."""

import asyncio
import itertools
import os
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


async def main(protocol, address, name):
    write = await {"http": http_writer, "nats": nats_writer, "postgres": postgres_writer}[protocol](address, name)
    with open(f"heard-{os.getpid()}", "ab", buffering=0) as heard:
        for number in itertools.count(1):
            await write(f"{os.getpid()}-{number}")
            heard.write(b".")
            await asyncio.sleep(0.02)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
