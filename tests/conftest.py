import fcntl
import os
import tempfile
from pathlib import Path

import pytest

# Tests start processes from threads while gRPC is in use, and none of them goes on to use it.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
pytest.register_assert_rewrite("support")
pytest_plugins = [
    "support.browser",
    "support.servers",
    "support.brokers",
    "support.sources",
    "support.yard",
    "support.shop",
    "support.files",
    "support.bank",
    "support.exploring",
    "support.agents",
    "support.dashboard",
]


def pytest_collection_modifyitems(items):
    """Tests that run whole drills go first, as they take longest, and those that run alone go last."""
    items.sort(key=lambda item: (bool(item.get_closest_marker("alone")), "own_yard" not in item.fixturenames))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    """A test marked `alone` waits for the other test processes to pause. The wait is outside its time limit."""
    session = os.environ.get("PYTEST_XDIST_TESTRUNUID")
    if session is None:
        return (yield)
    stem = Path(tempfile.gettempdir(), f"drillyard-tests-{session}")
    with open(f"{stem}.gate", "w") as gate, open(f"{stem}.floor", "w") as floor:
        fcntl.flock(gate, fcntl.LOCK_EX)
        fcntl.flock(floor, fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH)
        fcntl.flock(gate, fcntl.LOCK_UN)
        return (yield)
