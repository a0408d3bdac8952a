import asyncio
import datetime
import ipaddress
import os
import subprocess
import sys

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from drillyard.errors import Refused, Unavailable
from drillyard.targets.injector.control import ledger_files
from drillyard.targets.injector.control.client import InjectorClient, MissingFile
from support.injector import SLEEPER, TOKEN, Bench, Host, condition_of, eventually, flag_command

FLAG = {"kind": "command", "name": "flag"}
JOBS = """
import asyncio, os, threading
together = threading.Barrier(5)

def plain(job):
    print("noise on stdout")
    if job.get("exit"):
        os._exit(1)
    if job.get("fail"):
        raise ValueError("bad key " + os.environ["KEY"])
    if job.get("hang"):
        threading.Event().wait()
    if job.get("meet"):
        together.wait(60)
    return {"id": job["job_id"], "key": os.environ["KEY"]}

async def modern(job):
    return await asyncio.to_thread(plain, job)
"""


async def test_a_missing_or_wrong_token_is_refused(bench):
    async with InjectorClient(bench.host.address, "another") as stranger:
        with pytest.raises(Refused, match="token is missing or wrong"):
            await stranger.status()
    async with httpx.AsyncClient(base_url=f"http://{bench.host.address}", trust_env=False, timeout=60) as client:
        assert (await client.post("/v1/halt", json={"on": True})).status_code == 401
        bad = await client.post("/v1/renew", json={"fence": {}}, headers={"Authorization": f"Bearer {TOKEN}"})
    assert (bad.status_code, "fence.run_id" in bad.text) == (400, True)
    assert not (await bench.client.status()).halted


def certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "injector")]), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    (folder / "cert").write_bytes(builder.add_extension(loopback, False).sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )


async def test_an_injector_serves_tls_and_opens_the_targets_it_is_given(tmp_path):
    certificate(tmp_path)
    host = Host(tmp_path, "--tls-cert", tmp_path / "cert", "--tls-key", tmp_path / "key", "--open", "shop")
    bench = Bench(host, tmp_path)
    target = bench.target(name="shop", processes={"worker": {"command": SLEEPER}})
    bench.client = InjectorClient(f"https://{host.address}", TOKEN, str(tmp_path / "cert"))
    host.start()
    try:

        async def opened():
            return [each.state for each in (await bench.client.status()).targets] == ["open"]

        await eventually(opened)
        (worker,) = await bench.pids(target)
        async with InjectorClient(f"https://{host.address}", TOKEN) as doubting:
            with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
                await doubting.status()
    finally:
        await bench.close()
        host.close()
    assert condition_of(worker) == "dead"


async def test_only_declared_sources_are_read_and_secrets_are_taken_out_of_errors(bench):
    invariants = {name: {"file": name} for name in ("ledger", "absent", "pipe", "huge")} | {
        "said": {"command": ["sh", "-c", "echo $KEY"]},
        "broken": {"command": ["sh", "-c", "echo no $KEY >&2; exit 2"]},
    }
    target = bench.target({"KEY": "hunter2-secret"}, invariants=invariants, env={"KEY": "${KEY}"})
    (bench.folder / "ledger").write_bytes(b"\xff hunter2-secret\n" * 60_000 + b"unended")
    os.mkfifo(bench.folder / "pipe")
    with open(bench.folder / "huge", "wb") as sparse:
        sparse.truncate(ledger_files.MOST_BYTES + 1)

    async def read(name, section="invariants"):
        return await bench.client.read(target.name, section, name)

    # Rows are judged as they are. The worker masks those that it keeps.
    assert await read("ledger") == b"\xff hunter2-secret\n" * 60_000 + b"unended"
    assert await read("said") == b"hunter2-secret\n"
    assert await read("one", "probes") == b"1\n"
    with pytest.raises(MissingFile, match="absent does not exist"):
        await read("absent")
    for name in ("pipe", "huge"):
        with pytest.raises(Unavailable, match="not a regular file of at most 256 MiB"):
            await read(name)
    with pytest.raises(Unavailable, match=r"exited with status 2: no \*\*\*$"):
        await read("broken")
    with pytest.raises(Refused, match="declares no file or command"):
        await read("ledger", "effects")


def python_run(bench, call, **job):
    (bench.folder / "client.py").write_text(JOBS)
    content = {"job": {"python": {"call": call, **job}}, "env": {"KEY": "${KEY}"}, "commands": {"flag": flag_command()}}
    return bench.run(bench.target({"KEY": "hunter2-secret"}, **content), FLAG)


@pytest.mark.parametrize("function", ["plain", "modern"])
async def test_python_jobs_run_side_by_side_and_survive_each_other(bench, function):
    run = await python_run(bench, f"client:{function}").hold()

    def call(timeout=90, **variables):
        return bench.client.call(run.id, {"job_id": "j-0-0", **variables}, timeout)

    calls = await asyncio.gather(*(call(meet=True, job_id=str(number)) for number in range(5)))
    assert [called.value for called in calls] == [{"id": str(number), "key": "hunter2-secret"} for number in range(5)]
    assert (await call(fail=True)).error == "ValueError: bad key ***"
    with pytest.raises(Unavailable, match="did not return within"):
        await call(0.05, hang=True)
    with pytest.raises(Unavailable, match="the process that runs the Python job exited"):
        await call(exit=True)
    assert (await call()).value["id"] == "j-0-0"
    await run.release()
    with pytest.raises(Refused, match="is not using any target"):
        await call()


async def test_a_python_job_that_cannot_be_loaded_is_refused_before_any_load(bench):
    with pytest.raises(Refused, match="has no attribute 'absent'"):
        await python_run(bench, "client:absent").hold()
    with pytest.raises(Refused, match="no-such-python"):
        await python_run(bench, "client:plain", interpreter="./no-such-python").hold()


def test_the_injector_imports_nothing_heavy():
    script = "import sys, drillyard.targets.injector.control.guardian; print(*sys.modules)"

    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "temporalio", "httpx"} & set(imported)
