import asyncio
import os
import shutil
import signal
import socket
import stat

import pytest

from drillyard.client.session import open_evidence, open_session
from drillyard.errors import Invalid
from drillyard.stack import listing
from drillyard.stack.home import Home
from drillyard.stack.local import StackDown
from support.service import processes_in
from support.shop import FREEZE, stage
from support.waiting import until

ALL = {"temporal", "postgres", "worker", "injector", "guardian", "supervisor"}


def pids(yard):
    """What `ps` lists, without the cost of a command."""
    return {service.name: service.pid for service in listing.running_services(Home(yard.home))}


def replaced(yard, name, pid):
    return until(lambda: pids(yard).get(name, pid) != pid, f"a new {name}")


@pytest.fixture
def in_home(own_yard, monkeypatch):
    """This process uses the yard's home."""
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DRILLYARD_HOME", str(own_yard.home))
    return own_yard


def test_a_run_starts_the_stack_and_leaves_no_process_and_no_secret(own_yard, shop):
    shop.target["job"]["http"]["headers"] = {"Authorization": "Bearer ${SHOP_TOKEN}"}

    done = own_yard.run("run", shop.drill(), env={"SHOP_TOKEN": "sesame-4f9c2e"})

    assert "Using the local stack: Temporal at 127.0.0.1:" in done.stderr
    assert own_yard.services() == {}
    assert processes_in(own_yard.home) == processes_in(shop.folder) == []
    holders = [path for path in own_yard.home.rglob("*") if path.is_file() and b"sesame-4f9c2e" in path.read_bytes()]
    assert {(path.parent.name, stat.S_IMODE(path.stat().st_mode)) for path in holders} == {("targets", 0o600)}


def test_killed_services_come_back_and_down_needs_no_supervisor(own_yard, shop):
    shop.target["links"]["bus"] = {"listen": "127.0.0.1:${DRILLYARD_PORT_BUS}", "upstream": "${DRILLYARD_STACK_NATS}"}
    shown = own_yard.run("up", "--target", shop.target_file()).stdout
    before = own_yard.services()
    bus = int(next(line for line in shown.splitlines() if "link bus" in line).rpartition(":")[2])
    assert set(before) == ALL | {"nats"}

    killed = ("temporal", "postgres", "nats", "worker", "guardian")
    for name in killed:
        os.kill(before[name]["pid"], signal.SIGKILL)
    for name in (*killed, "injector"):  # A new guardian replaces the injector of the old one.
        replaced(own_yard, name, before[name]["pid"])
    os.kill(before["supervisor"]["pid"], signal.SIGKILL)
    until(lambda: "supervisor" not in pids(own_yard))
    orphans = pids(own_yard)

    assert own_yard.run("up", "--target", shop.target_file()).stdout.count(f"127.0.0.1:{bus}") == 1
    after = own_yard.services()
    assert {name: after[name]["address"] for name in after} == {name: before[name]["address"] for name in before}
    assert after["nats"]["pid"] == orphans["nats"]
    with socket.create_connection(("127.0.0.1", bus), timeout=60) as through_the_link:
        assert through_the_link.recv(4) == b"INFO"

    os.kill(after["nats"]["pid"], signal.SIGKILL)
    replaced(own_yard, "nats", after["nats"]["pid"])
    os.kill(after["supervisor"]["pid"], signal.SIGKILL)
    os.kill(after["worker"]["pid"], signal.SIGSTOP)
    own_yard.run("down")
    assert processes_in(own_yard.home) == processes_in(shop.folder) == []


def test_the_run_of_a_killed_command_goes_on_and_then_the_stack_stops(own_yard, shop):
    command = own_yard.start("run", shop.drill(), "--id", "orphan")
    until(shop.received, "the first job")

    command.kill()

    until(lambda: not processes_in(own_yard.home), "the stack to stop itself", within=180)
    assert processes_in(shop.folder) == []
    [result] = own_yard.json("list")
    assert (result["run_id"], result["verdict"], result["cleanup"]) == ("orphan", "pass", "confirmed")
    assert processes_in(own_yard.home) == []


def test_down_stops_a_running_drill_for_good(own_yard, shop):
    own_yard.run("run", shop.drill(stage(FREEZE, duration="1h"), load={"rate": "20/s", "deadline": "2h"}), "--detach")
    until(shop.frozen, "the fault")

    own_yard.run("down")

    assert processes_in(own_yard.home) == processes_in(shop.folder) == []
    [result] = own_yard.json("list")
    assert (result["status"], result["cleanup"]) == ("stopped", "confirmed")


def test_a_service_that_cannot_start_is_named_with_its_log(own_yard):
    (own_yard.home / "stack/temporal").mkdir(parents=True)
    (own_yard.home / "stack/temporal/temporal.db").write_text("not a database, " * 100)

    done = own_yard.run("up", exits=3)

    assert "the local stack's temporal service failed to start" in done.stderr
    assert "not a database" in done.stderr
    assert processes_in(own_yard.home) == []


async def test_the_last_client_to_leave_stops_the_stack(in_home):
    second_is_in, first_has_left = asyncio.Event(), asyncio.Event()

    async def first():
        async with open_evidence():
            await second_is_in.wait()
        first_has_left.set()

    async def second():
        async with open_evidence() as store:
            second_is_in.set()
            await first_has_left.wait()
            assert await store.results() == []
            assert set(pids(in_home)) == {"postgres", "supervisor"}

    await asyncio.gather(first(), second())

    assert processes_in(in_home.home) == []


async def test_a_port_that_a_stranger_took_is_replaced(in_home):
    async with open_evidence():
        port = Home(in_home.home).plan().ports["postgres"]
    async with open_evidence():
        assert Home(in_home.home).plan().ports["postgres"] == port

    with socket.create_server(("127.0.0.1", port)):
        async with open_evidence() as store:
            assert await store.results() == []
            assert Home(in_home.home).plan().ports["postgres"] != port


async def test_homes_run_side_by_side_and_deleting_one_stops_it(in_home, tmp_path, monkeypatch):
    other = tmp_path / "another home"
    async with open_evidence() as kept:
        monkeypatch.setenv("DRILLYARD_HOME", str(other))
        async with open_evidence() as doomed:
            await doomed.set_halted(True)
            other.rename(tmp_path / "bin")
            await asyncio.to_thread(until, lambda: not processes_in(tmp_path / "bin"), "the other stack to stop")
        shutil.rmtree(tmp_path / "bin")
        assert not await kept.halted()


async def test_a_client_replaces_a_killed_supervisor(in_home):
    async with open_evidence():
        before = pids(in_home)
        os.kill(before["supervisor"], signal.SIGKILL)
        await asyncio.to_thread(replaced, in_home, "supervisor", before["supervisor"])
        assert pids(in_home)["postgres"] == before["postgres"]

    assert processes_in(in_home.home) == []


async def test_a_stack_that_is_down_is_not_started_unasked(in_home):
    with pytest.raises(StackDown, match="drillyard up"):
        async with open_session(start=False):
            pass
    assert not in_home.home.exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"DRILLYARD_LOCAL_STACK": "false"}, "turns the local stack off. Set TEMPORAL_ADDRESS"),
        ({"DRILLYARD_LOCAL_STACK": "perhaps"}, "DRILLYARD_LOCAL_STACK"),
        ({"TEMPORAL_ADDRESS": "127.0.0.1:1"}, "but DRILLYARD_DATABASE_URL is not"),
        ({"DRILLYARD_DATABASE_URL": "postgresql://127.0.0.1:1/x"}, "Set both .* or neither"),
        ({"TEMPORAL_ADDRESS": "127.0.0.1:1", "DRILLYARD_DATABASE_URL": "db:5432"}, "must be written as postgresql://"),
        ({"TEMPORAL_PROFILE": "missing"}, "Temporal's settings cannot be read"),
        ({"DRILLYARD_HOME": "/dev/null/home"}, "DRILLYARD_HOME: cannot create"),
    ],
)
async def test_settings_that_do_not_fit_start_nothing(in_home, monkeypatch, settings, message):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)

    with pytest.raises(Invalid, match=message):
        async with open_session():
            pass
    assert not in_home.home.exists()


def test_down_and_sweep_with_no_stack_do_nothing(own_yard):
    assert "is not running" in own_yard.run("down").stderr
    assert "No fault is left" in own_yard.run("sweep").stderr
    assert not own_yard.home.exists()
