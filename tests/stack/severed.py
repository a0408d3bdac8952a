"""A drill whose worker loses its injector in mid-stage. Run inside a new network namespace; prints the result.

This namespace holds Temporal, PostgreSQL and the worker. A second holds the injector and the shop. One cable between
them carries the worker's calls to the injector, and another the jobs. The first is cut and later mended.
"""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

from support.programs import program
from support.servers import running_postgres, running_temporal
from support.service import certificate, shared_settings
from support.shop import FREEZE, Shop, stage
from support.waiting import until
from support.yard import Yard

CONTROL, JOBS = "10.77.1", "10.77.2"


def ip(*arguments, inside=()):
    subprocess.run([*inside, program("ip"), *arguments], check=True)


@contextlib.contextmanager
def started(command, env=None):
    process = subprocess.Popen(command, env=env, stdout=sys.stderr, start_new_session=True)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def second_host():
    """Yields the words that run a command there."""
    with started([program("unshare"), "--net", "sleep", "600"]) as holder:
        namespace = f"/proc/{holder.pid}/ns/net"
        until(lambda: os.readlink(namespace) != os.readlink("/proc/self/ns/net"), "the second namespace")
        inside = [program("nsenter"), f"--net={namespace}"]
        ip("link", "set", "lo", "up")
        ip("link", "set", "lo", "up", inside=inside)
        for cable, network in (("control", CONTROL), ("jobs", JOBS)):
            ip("link", "add", cable, "type", "veth", "peer", "name", cable, "netns", str(holder.pid))
            for host, place in ((1, ()), (2, inside)):
                ip("address", "add", f"{network}.{host}/30", "dev", cable, inside=place)
                ip("link", "set", cable, "up", inside=place)
        yield inside


def main(folder):
    with second_host() as inside, running_temporal(folder) as temporal, running_postgres(folder) as postgres:
        shop = Shop(folder / "shop")
        cert, key = certificate(shop.folder, f"{CONTROL}.2")
        shop.target["injector"] = {"address": f"https://{CONTROL}.2:7070", "token": "${TOKEN}", "ca_file": cert.name}
        shop.target["links"]["front"] = {"listen": f"{JOBS}.2:8000", "upstream": f"127.0.0.1:{shop.api_port}"}
        shop.target["job"]["http"]["url"] = f"http://{JOBS}.2:8000/orders"
        drill = shop.drill(stage(FREEZE, duration="5s"), load={"rate": "10/s", "deadline": "60s"})
        yard = Yard(folder / "home")
        yard.env |= {**shared_settings(temporal, postgres), "TOKEN": "a-token-for-this-test"}
        drillyard, target = [sys.executable, "-m", "drillyard"], ["--target", shop.target_file()]
        injector = ["injector", *target, "--listen", f"{CONTROL}.2:7070", "--tls-cert", cert, "--tls-key", key]
        with (
            started([*inside, *drillyard, *injector], yard.env),
            started([*drillyard, "worker", *target, "--grace", "1ms"], yard.env),
        ):
            until(lambda: shop.process("bank"), "the injector to open the shop")
            run = yard.start("run", drill, "--json")
            try:
                until(shop.frozen, "the fault")
                ip("link", "set", "control", "down", inside=inside)
                until(lambda: not shop.frozen(), "the lease to lapse while the worker cannot reach the injector")
                ip("link", "set", "control", "up", inside=inside)
                print(yard.finish(run, exits=None).stdout)
            finally:
                run.kill()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
