"""Links that end TLS on protocols other than HTTP/1.1."""

import asyncio

import asyncpg
import grpc
import pytest

from drillyard.targets.injector.proxy.authority import Authority
from support.bank import plain_authority
from support.brokers import running_redis
from support.links import output_of
from support.programs import program
from support.servers import running_postgres_with_tls
from support.till import OPTIONS, Note, method, running_till


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return plain_authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def postgres(tmp_path_factory, certificates):
    with running_postgres_with_tls(tmp_path_factory.mktemp("postgres"), *certificates[1:]) as server:
        yield server


@pytest.mark.parametrize(
    ("serves", "settings"),
    [
        (False, ""),
        (False, "sslmode=disable"),
        (True, "sslmode=require&channel_binding=disable"),
        (True, "sslmode=verify-full&channel_binding=disable&sslrootcert={}"),
    ],
)
async def test_psql_is_read_under_tls_and_the_servers_side_stays_encrypted(
    open_link, postgres, tmp_path, serves, settings
):
    authority = Authority(tmp_path)
    rig = await open_link("postgres", f"tls://{postgres.address}", authority=authority, tls=serves)
    rig.add("latency", delay="1ms", match={"sql": "select ssl*"})
    dsn = f"{postgres.dsn.replace(postgres.address, rig.address)}?{settings.format(authority.certificate_file)}"
    said = await output_of(
        program("psql"), "-XAt", dsn, "-c", "select ssl from pg_stat_ssl where pid = pg_backend_pid()"
    )
    assert (said, len(rig.hits["latency"]), rig.link.drain().unread) == ("t\n", 1, [])


async def test_asyncpg_meets_an_error_under_tls(open_link, postgres, certificates, tmp_path):
    rig = await open_link(
        "postgres", f"tls://{postgres.address}", authority=Authority(tmp_path), tls=True, ca_file=str(certificates[0])
    )
    client = await asyncpg.connect(postgres.dsn.replace(postgres.address, rig.address), ssl="require")
    rig.add("error", match={"sql": "select 1"})
    with pytest.raises(asyncpg.CannotConnectNowError):
        await client.fetchval("select 1")
    assert await client.fetchval("select 2") == 2
    await client.close()


async def test_a_server_that_ca_file_does_not_vouch_for_is_refused(open_link, postgres, tmp_path):
    rig = await open_link("postgres", f"tls://{postgres.address}", ca_file=str(Authority(tmp_path).certificate_file))
    with pytest.raises(OSError, match="certificate verify failed"):
        await rig.link.probe()


@pytest.mark.parametrize("serves", [False, True])
async def test_redis_is_read_under_tls(open_link, certificates, tmp_path, serves):
    authority = Authority(tmp_path)
    with running_redis(tmp_path, tls=certificates[1:]) as server:
        rig = await open_link(
            "redis", f"tls://{server.address}", authority=authority, tls=serves, ca_file=str(certificates[0])
        )
        rig.add("error", match={"key": "b"})
        secure = ["--tls", "--cacert", authority.certificate_file] * serves
        said = await output_of(program("redis-cli"), *secure, "-p", str(rig.port), stdin=b"incr a\nincr b\n")
    assert said.split()[:2] == ["1", "LOADING"]


async def test_grpc_is_read_under_tls(open_link, certificates, tmp_path):
    authority = Authority(tmp_path)
    with running_till(tls=certificates[1:]) as till:
        rig = await open_link(
            "grpc", f"https://{till.address}", authority=authority, tls=True, ca_file=str(certificates[0])
        )
        rig.add("latency", delay="1ms", match={"method": "*/Charge"})
        credentials = grpc.ssl_channel_credentials(authority.certificate_file.read_bytes())
        with grpc.secure_channel(rig.address, credentials, OPTIONS) as channel:
            answer = await asyncio.to_thread(method(channel, "Charge"), Note(), 60)
    assert (answer.id, len(rig.hits["latency"])) == ("ch_1", 1)
