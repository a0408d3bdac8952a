"""A worker and an injector of different releases work together, and each undoes what the other left."""

import asyncio
import dataclasses
import json
import os
import signal
from pathlib import Path

import pytest

from drillyard.errors import Refused
from drillyard.records.wire import Ticket
from drillyard.system.identity import Identity
from drillyard.targets.injector.control.client import InjectorClient
from support.injector import TOKEN, condition_of, eventually
from support.release_injector import FENCE, converse, host_in, sleepers
from support.release_interface import cli
from support.releases import NEUTRAL, changes, every_release, key_paths, read
from support.servers import free_port
from support.waiting import until

pytestmark = every_release


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return asyncio.run(converse(tmp_path_factory.mktemp("home")))


def test_requests_are_the_same_and_replies_have_the_same_keys(release, today):
    """Both sides forbid keys that they do not know, so not even an addition is allowed."""
    recorded, (exchanges, _) = read(release / "injector-api.json"), today

    assert changes(recorded, {route: exchanges.get(route) for route in recorded}, ignored={"reply"}) == []
    for route, old in recorded.items():
        assert key_paths(exchanges[route]["reply"]) == key_paths(old["reply"]), route


def test_state_files_have_the_same_names_and_keys(release, today):
    """An older guardian may be the one to read them."""
    _, files = today

    for name, old in read(release / "injector-files.json").items():
        # A command's environment may hold any names.
        assert {it for it in key_paths(files[name]) if ".env.DRILLYARD_PIDS_" not in it} == key_paths(old), name


@dataclasses.dataclass
class Left:
    """A release's state files, with real processes in the state in which its faults had put them."""

    home: Path
    files: dict
    paused: list
    own_paused: int

    def check_undone(self):
        assert [condition_of(pid) for pid in self.paused] == ["running", "running"]
        assert not (self.home / "marked").exists()
        assert condition_of(int((self.home / "killed.pid").read_text())) == "running"
        restarted = read(self.home / "injector" / "processes" / "shop.killed.0.json")
        assert condition_of(restarted["identity"]["pid"]) == "running"
        assert not list((self.home / "injector" / "journal").iterdir())


@pytest.fixture
def left(release, tmp_path, monkeypatch):
    monkeypatch.setenv("DRILLYARD_HOME", str(tmp_path))
    text = (release / "injector-files.json").read_text().replace(str(NEUTRAL / "injector"), str(tmp_path))
    processes = {}

    def with_real_process(fields):
        if "DRILLYARD_STACK_LINK" in fields:
            return fields | {"DRILLYARD_STACK_LINK": f"127.0.0.1:{free_port()}"}
        if fields.get("boot") != "BOOT":
            return fields
        process = processes[fields["pid"]] = processes.get(fields["pid"]) or start()
        real = Identity.of(process.pid)
        return fields | {"boot": real.boot, "pid": real.pid, "started": real.started}

    with sleepers(tmp_path) as start:
        files = json.loads(text, object_hook=with_real_process)
        for name in files.keys() - {"halted", "injector.door"}:
            (tmp_path / "injector" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "injector" / name).write_text(json.dumps(files[name]))
        pids = {
            name.split(".")[1]: (entry["undo"].get("running") or entry["undo"]["members"][0])["pid"]
            for name, entry in files.items()
            if name.startswith("journal/")
        }
        for name, pid in pids.items():
            paused = name.startswith("continue")
            os.kill(pid, signal.SIGSTOP if paused else signal.SIGKILL)
            until(lambda pid=pid, paused=paused: condition_of(pid) == ("paused" if paused else "dead"))
        (tmp_path / "paused.pid").write_text(str(pids["continue-outsider"]))
        (tmp_path / "killed.pid").write_text(str(pids["restart-outsider"]))
        (tmp_path / "marked").touch()
        try:
            yield Left(tmp_path, files, [pids["continue-own"], pids["continue-outsider"]], pids["continue-own"])
        finally:
            for path in (tmp_path / "injector" / "processes").glob("*.json"):
                Identity(**read(path)["identity"]).send(signal.SIGKILL)


def test_sweep_undoes_every_kind_of_journal_entry(left):
    cli("sweep")

    left.check_undone()


async def test_an_injector_undoes_them_and_takes_over_the_rest(left):
    (left.home / "injector" / "halted").write_text(left.files["halted"])
    host = host_in(left.home).start()
    try:
        async with InjectorClient(host.address, TOKEN) as client:

            async def settled():
                status = await client.status()
                return not status.faults and [each.state for each in status.targets] == ["open"] and status

            status = await eventually(settled, within=60)

            left.check_undone()
            assert status.halted and status.targets[0].kept
            assert [(each.target, each.holder) for each in status.claims] == [("shop", "run")]
            assert left.own_paused in [each.pid for each in status.targets[0].processes]
            [run] = [content for name, content in left.files.items() if name.startswith("runs/")]
            lease = await client.renew(FENCE, [])
            assert (lease.state, lease.applied_at) == ("lapsed", run["last"]["applied_at"])
            [(ticket, _)] = left.files["claims.json"]["seats"]
            await client.halt(False)
            earlier = FENCE.model_copy(update={"attempt": 0})
            with pytest.raises(Refused):
                await client.inject(Ticket.model_validate(ticket), earlier, {5: 0.001})
    finally:
        host.close()
