"""Programs on Redis, gRPC, Kafka and TLS are recognised with no file, and judged by their calls."""

import re

import pytest
import redis

from support.bank import plain_authority
from support.brokers import running_redis
from support.exploring import script
from support.programs import program
from support.servers import running_postgres_with_tls
from support.till import running_till

ADDS = """
import redis, sys
server = redis.Redis("localhost", int(sys.argv[1]), ssl=True, ssl_ca_certs=sys.argv[2])
server.incrby(f"balance:{sys.argv[3]}", 1250)
"""
CHARGES = """
import grpc, sys
job, keyed = sys.argv[2].encode(), sys.argv[3] == "keyed"
charge = grpc.insecure_channel(sys.argv[1]).unary_unary("/shop.Till/Charge")
for tries_left in (1, 0):
    try:
        sys.exit(not charge(b"\\n%c%b" % (len(job), job) + b'"%c%b' % (len(job), job) * keyed, timeout=1))
    except grpc.RpcError:
        assert tries_left
"""
MEETS = """
import confluent_kafka, subprocess, sys
subprocess.run([sys.argv[1], "-Xc", "select 1", sys.argv[2]], check=True)
producer = confluent_kafka.Producer({"bootstrap.servers": sys.argv[3]})
for partition in range(4):
    producer.produce("learned", b"order", partition=partition)
sys.exit(producer.flush(30))
"""


def test_redis_py_adds_twice_by_its_own_retry_and_is_read_inside_tls(explore, tmp_path):
    authority, *chain = plain_authority(tmp_path)
    with running_redis(tmp_path, tls=chain) as server:
        command = script(ADDS, server.port, authority, "{job_id}")
        result = explore(command, "--ca-file", authority, "--max-jobs", 12, exits=1)
        with redis.Redis("localhost", server.port, ssl=True, ssl_ca_certs=authority) as own:
            assert b"2500" in own.mget(own.keys())
    assert "duplicate INCRBY balance:*" in result["findings"][0]["text"]


@pytest.mark.parametrize(("variant", "exits"), [("blind", 1), ("keyed", 0)])
def test_a_grpc_call_that_is_retried(explore, variant, exits):
    with running_till() as till:
        explore(script(CHARGES, till.address, "{job_id}", variant), "--effect", "shop.Till/Charge", exits=exits)
    assert (len(till.ledger) > len(set(till.ledger))) == bool(exits)


def test_postgresql_under_tls_and_a_kafka_cluster_each_become_one_link(yard, kafka, tmp_path):
    with running_postgres_with_tls(tmp_path, *plain_authority(tmp_path)[1:]) as server:
        yard.run("init", "--", *script(MEETS, program("psql"), server.dsn, kafka.address), cwd=tmp_path)
    written = "".join(path.read_text() for path in tmp_path.glob("**/*.yaml"))
    assert re.findall(r"protocol: (\w+)\s+upstream: (tls://)?", written) == [("postgres", "tls://"), ("kafka", "")]
