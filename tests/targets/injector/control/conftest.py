import asyncio

import pytest

from support.injector import Bench, Host, eventually
from support.servers import free_port


@pytest.fixture(scope="session")
def shared_host(tmp_path_factory):
    host = Host(tmp_path_factory.mktemp("injector")).start()
    yield host
    host.close()


@pytest.fixture
async def bench(shared_host, tmp_path):
    bench = Bench(shared_host, tmp_path)
    await eventually(bench.client.status)
    yield bench
    await bench.close()


@pytest.fixture
async def own(tmp_path):
    """A bench on an injector that the test may crash."""
    bench = Bench(Host(tmp_path).start(), tmp_path)
    try:
        await eventually(bench.client.status)
        yield bench
        await bench.close()
    finally:
        bench.host.close()
    assert "Traceback" not in bench.host.log.read_text()


@pytest.fixture
async def echo_link():
    """A link's declaration, in front of a server that echoes."""

    async def echo(reader, writer):
        try:
            while data := await reader.read(100):
                writer.write(data)
        except ConnectionError:
            return
        finally:
            writer.close()

    server = await asyncio.start_server(echo, "127.0.0.1", 0)
    yield {"listen": f"127.0.0.1:{free_port()}", "upstream": f"127.0.0.1:{server.sockets[0].getsockname()[1]}"}
    server.close()
