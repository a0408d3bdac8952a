"""Runs in new user, network and mount namespaces. The other host is in one more network namespace, behind a veth."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

from drillyard.spec.registry import resolve
from drillyard.spec.target import Target
from drillyard.targets.injector.backends.process.command_jobs import CommandJobs
from drillyard.targets.injector.control.target_links import TargetLinks
from drillyard.targets.injector.state import State

PROGRAM = """
import socket, ssl, sys
def attempt(action):
    try: return action()
    except OSError: pass
def get(host):
    connection = socket.create_connection((host, 8000))
    connection.sendall(b"GET / HTTP/1.0\\r\\nHost: %s\\r\\n\\r\\n" % host.encode())
    print(connection.recv(12).decode())
attempt(lambda: get("bank.test"))
if sys.argv[1] == "everything":
    there, udp = ("10.9.0.2", 8000), lambda: socket.socket(type=socket.SOCK_DGRAM)
    attempt(lambda: get("10.9.0.2"))
    attempt(lambda: socket.create_connection(there).recv(1))
    tls = ssl.create_default_context()
    attempt(lambda: tls.wrap_socket(socket.create_connection(there), server_hostname="bank.test"))
    attempt(lambda: udp().sendto(b"x", there))
    attempt(lambda: udp().sendmsg([b"x"], [], 0, there))
    attempt(lambda: (one := udp(), one.connect(there), one.send(b"x")))
    attempt(lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, there))
"""
OTHER_HOST = """
echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6; echo made; read go
ip addr add 10.9.0.2/24 dev there && ip link set there up && exec "$0" -u -m http.server --bind 0.0.0.0 8000
"""


def shell(command):
    return subprocess.run(command, shell=True, check=True, capture_output=True).stdout


def packets():
    return json.loads(shell("ip -j -s link show here"))[0]["stats64"]["tx"]["packets"]


async def run(what, allow):
    content = {"name": "t", "intercept": {"allow": allow}, "job": {"command": [sys.executable, "program.py", what]}}
    target, state = resolve(Target.model_validate(content), {}), State(Path("state").absolute())
    state.prepare()
    links, before = TargetLinks(target, state, lambda _: None, None), packets()
    await links.start()
    called = await CommandJobs(target, target.live.job.command, state).call({"job_id": "j-1-0"}, 60)
    assert called.exit_codes == [0], called.output
    refused = sorted({refusal.host for refusal in links.drain()[1].refusals})
    reply = f", reply: {called.value.strip()}" if called.value.strip() else ""
    print(f"refused: {refused}, packets: {'some' if packets() > before else 0}{reply}")
    await links.close()


def main():
    Path("program.py").write_text(PROGRAM)
    Path("hosts").write_text("127.0.0.1 localhost\n10.9.0.2 bank.test\n")
    command = ["unshare", "--net", "sh", "-c", OTHER_HOST, sys.executable]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as other:
        try:
            other.stdout.readline()
            shell("mount --bind hosts /etc/hosts && ip link set lo up")
            shell("echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6 || true")
            shell(f"ip link add here type veth peer name there netns {other.pid}")
            shell("ip addr add 10.9.0.1/24 dev here && ip link set here up")
            other.stdin.close()
            other.stdout.readline()
            asyncio.run(run("everything", ["other.test"]))
            asyncio.run(run("one request", ["bank.test"]))
        finally:
            other.kill()


if __name__ == "__main__":
    main()
