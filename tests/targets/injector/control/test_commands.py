import asyncio
import contextlib
import shutil

import pytest

from drillyard.errors import Refused
from support.injector import condition_of, eventually, flag_command

FLAG = {"kind": "command", "name": "flag"}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            {"inject": ["sh", "-c", "touch flag; echo denied >&2; exit 1"]},
            "`inject` command failed: sh exited with status 1: denied",
        ),
        ({"inject": ["./no-such-program"]}, "cannot run ./no-such-program"),
        ({"inject": ["sleep", "600"], "timeout": "1s", "undo": ["true"]}, "did not finish within 1s"),
        ({"verify": ["false"]}, "`verify` command failed"),
        ({"verify": None}, "no `verify`"),
    ],
)
async def test_a_command_that_is_not_shown_to_work_has_no_hit_and_is_undone(bench, change, reason):
    run = bench.run(bench.target(commands={"flag": flag_command(**change)}), FLAG)
    lease = await run.inject()

    assert lease.faults[0].count == 0
    assert reason in lease.detail
    await run.revert()
    assert not (bench.folder / "flag").exists()


async def test_a_fault_that_shows_late_still_hits(bench):
    run = bench.run(bench.target(commands={"flag": flag_command(verify=["test", "-e", "shown"])}), FLAG)
    assert (await run.inject()).faults[0].count == 0
    (bench.folder / "shown").touch()

    assert [hit.on for hit in (await run.hits(1)).hits] == ["command flag"]
    assert (await run.renew()).detail == ""


async def test_commands_are_undone_last_first(bench):
    def logging(name):
        return {"inject": ["sh", "-c", f"echo +{name} >> log"], "undo": ["sh", "-c", f"echo -{name} >> log"]}

    target = bench.target(commands={name: logging(name) for name in "abc"})
    run = bench.run(target, *({"kind": "command", "name": name} for name in "abc"))
    await run.inject()
    await run.revert()

    assert (bench.folder / "log").read_text().split() == ["+a", "+b", "+c", "-c", "-b", "-a"]


async def test_an_undo_does_not_overtake_its_own_inject(bench):
    inject = ["sh", "-c", "echo $$ > new; mv new pid; while :; do touch flag; sleep 0.02; done"]
    run = await bench.run(bench.target(commands={"flag": flag_command(inject=inject, timeout="10m")}), FLAG).hold()
    injecting = asyncio.create_task(bench.client.inject(run.ticket, run.fence, {}))
    await eventually((bench.folder / "flag").exists)

    assert (await run.revert()).leftovers == []
    assert condition_of(int((bench.folder / "pid").read_text())) == "dead"
    assert not (bench.folder / "flag").exists()
    assert (await injecting).state != "active"


async def test_a_failed_undo_is_named_blocks_the_target_and_is_retried(bench):
    undo = ["sh", "-c", 'test -e mended && rm -f flag || { echo "bad key $KEY" >&2; exit 7; }']
    target = bench.target({"KEY": "hunter2-secret"}, commands={"flag": flag_command(undo=undo)}, env={"KEY": "${KEY}"})
    run = bench.run(target, FLAG)
    await run.inject()

    (leftover,) = (await run.revert()).leftovers
    assert f"command flag on target {target.name} may still be in place" in leftover
    assert "exited with status 7: bad key ***" in leftover and "drillyard sweep" in leftover
    with pytest.raises(Refused, match="could not be undone"):
        await run.inject(2)
    assert await run.release() == [leftover]
    with pytest.raises(Refused, match="could not be undone"):
        await bench.run(target, FLAG).hold()
    assert leftover in (await bench.client.status()).leftovers
    assert "hunter2" not in bench.host.log.read_text()

    (bench.folder / "mended").touch()
    following = bench.run(target, FLAG)

    async def admitted():
        with contextlib.suppress(Refused):
            return await following.inject()

    assert (await eventually(admitted)).faults[0].count == 1


async def test_a_leftover_that_was_undone_by_hand_is_cleared_by_deleting_its_entry(bench):
    target = bench.target(commands={"flag": flag_command(undo=["false"])})
    run = bench.run(target, FLAG)
    await run.inject()
    (leftover,) = await run.release()

    (entry,) = (bench.host.state / "journal").glob(f"{target.name}.*.json")
    assert str(entry) in leftover
    assert entry.stat().st_mode & 0o077 == 0

    async def cleared():
        entry.unlink(missing_ok=True)
        return leftover not in await bench.client.sweep()

    await eventually(cleared)
    await bench.run(target, FLAG).hold()


async def test_an_undo_runs_after_the_targets_folder_is_deleted(bench):
    folder, flag = bench.folder / "project", bench.folder / "flag"
    (folder / "bin").mkdir(parents=True)
    (folder / "bin" / "undo.sh").write_text(f"#!/bin/sh\nrm {flag}\n")
    (folder / "bin" / "undo.sh").chmod(0o700)
    command = flag_command(str(flag), undo=["./bin/undo.sh"])
    run = bench.run(bench.target(folder=str(folder), commands={"flag": command}), FLAG)
    await run.inject()
    assert flag.exists()

    shutil.rmtree(folder)

    assert (await run.revert()).leftovers == []
    assert not flag.exists()
