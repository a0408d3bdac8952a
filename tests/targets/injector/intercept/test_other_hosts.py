"""A host that was not allowed gets no packet. The test makes a network of its own, and counts what leaves by it."""

import subprocess
import sys
from pathlib import Path

import pytest

NAMESPACES = ["unshare", "--user", "--map-root-user", "--net", "--mount"]
INSIDE = Path(__file__).with_name("other_hosts.py")


def test_only_allowed_hosts_get_packets(tmp_path):
    if subprocess.run([*NAMESPACES, "ip", "link", "add", "type", "veth"], capture_output=True).returncode:
        pytest.skip("this machine allows no network namespace")
    done = subprocess.run([*NAMESPACES, sys.executable, INSIDE], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == [
        "refused: ['10.9.0.2', 'bank.test'], packets: 0",
        "refused: [], packets: some, reply: HTTP/1.0 200",
    ], done.stderr
