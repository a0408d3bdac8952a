"""What is answered or refused before any server starts."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from drillyard.cli import arguments
from drillyard.client.submissions import Submission, read_authorizations
from drillyard.errors import Refused
from support.shop import SLOW, stage

SIGNING = ("--owner", "on-call", "--reason", "game day", "--expires", "2h")
SCHEDULE = ("schedule", "add", "DRILL", "--name", "nightly")


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "drillyard", "--help"], capture_output=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.decode().splitlines()}
    assert b"schedule" in done.stdout
    assert "typer" in imported
    assert not imported & {"pydantic", "temporalio", "rich", "numpy", "asyncpg", "aiohttp", "httpx"}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("run", "no-such-drill.yaml"), "no-such-drill.yaml is neither a file nor a built-in drill"),
        (("run", "\x1b[2Jx"), "\\x1b[2Jx is neither"),
        (("run", "DRILL", "--label", "commit"), "write KEY=VALUE"),
        (("run", "DRILL", "--label", "commit="), "has no value"),
        (("run", "DRILL", "--label", "a=1", "--label", "a=2"), "given twice"),
        (("run", "DRILL", "--id", "two words"), "cannot be a run's id"),
        (("run", "DRILL", "--id", ""), "cannot be a run's id"),
        (("run", "DRILL", "--repeat", "0"), "--repeat"),
        (("run", "DRILL", "--set", "baseline=30"), "--set baseline"),
        (("run", "DRILL", "--report", "report.pdf"), "report.pdf"),
        (("run", "DRILL", "--junit", "."), "is a folder"),
        (("run", "DRILL", "--detach", "--junit", "a.xml"), "drillyard watch"),
        (("run", "DRILL", "--authorization", "DRILL"), "is not an authorization"),
        (("run", "DRILL", "--authorization", "absent.json"), "absent.json: No such file"),
        (("list", "--since", "yesterday"), "--since: 'yesterday' is not a time"),
        (("injector", "--target", "procurement", "--listen", "7070"), "--listen: '7070' is not an address"),
        (("stop",), "either RUN or --all"),
        (("stop", "a", "--all"), "either RUN or --all"),
        (("resume",), "give --all"),
        (("authorize", "DRILL"), "needs DRILL, --owner"),
        (("authorize", "DRILL", *SIGNING[:-1], "2001-01-01"), "has passed"),
        (SCHEDULE, "either --cron or --every"),
        ((*SCHEDULE, "--every", "30"), "--every: '30' is not a duration"),
        ((*SCHEDULE, "--every", "0s"), "more than zero"),
        ((*SCHEDULE, "--every", "500ms"), "whole number of seconds"),
        ((*SCHEDULE, "--cron", "0 0 9 * * *"), "has a sixth field"),
        ((*SCHEDULE, "--cron", "0 9 * * *", "--timezone", "Berlin"), "is not a time zone"),
        ((*SCHEDULE, "--every", "1h", "--until", "2001-01-01"), "has passed"),
        ((*SCHEDULE, "--every", "1h", "--webhook", "htps://127.0.0.1/x"), "--webhook is not an http or https URL"),
        (("schedule", "pause", "../x"), "cannot be a schedule's name"),
    ],
)
def test_a_mistake_is_named(offline, shop, args, message):
    drill = shop.drill()
    printed = offline(*(drill if word == "DRILL" else word for word in args), exits=2)
    assert message in printed.err
    assert printed.out == ""


def test_a_setting_forbids_the_local_stack(offline, shop, monkeypatch):
    monkeypatch.setenv("DRILLYARD_LOCAL_STACK", "false")
    assert "TEMPORAL_ADDRESS" in offline("run", shop.drill(), exits=2).err


def test_validate_prints_the_plan_or_the_broken_cap(offline, shop):
    drill = shop.drill(stage(SLOW, duration="9s"))
    assert "latency on link bank" in offline("validate", drill).out
    assert "shop-drill" in json.dumps(json.loads(offline("validate", drill, "--json").out))
    capped = offline("validate", drill, "--set", "target.limits.fault_duration=5s", exits=2)
    assert "limits.fault_duration" in capped.err


def test_production_needs_an_authorization_for_the_exact_drill(offline, shop, tmp_path):
    shop.target |= {"environment": "production", "sandboxed": True}
    drill = shop.drill(stop_when=["success_rate < 50%"])
    key = offline("authorize", "--public-key").out.strip()
    assert f'authorizers: ["{key}"]' in offline("authorize", drill, *SIGNING, exits=2).err

    shop.target["authorizers"] = [key]
    shop.target_file()
    assert "needs a signed authorization" in offline("run", drill, exits=2).err
    assert "needs a signed authorization" in offline(*SCHEDULE[:2], drill, *SCHEDULE[3:], "--every=1h", exits=2).err

    offline("authorize", drill, *SIGNING, "-o", "signed.json")
    changed = offline("run", drill, "--authorization", "signed.json", "--set", "stages.0.duration=1h", exits=2)
    assert "the drill has changed" in changed.err
    [signed] = read_authorizations([tmp_path / "signed.json"])
    assert (signed.owner, signed.reason) == ("on-call", "game day")
    Submission(Submission.read(str(drill), None, []).subject, authorizations=[signed]).admit()


def test_each_drill_of_a_suite_is_authorized(offline, shop, tmp_path):
    key = offline("authorize", "--public-key").out.strip()
    shop.target |= {"environment": "production", "sandboxed": True, "authorizers": [key]}
    drills = [str(shop.drill(name=name, stop_when=["success_rate < 50%"])) for name in ("one", "two")]
    (tmp_path / "suite.json").write_text(json.dumps({"name": "both", "drills": drills}))
    offline("authorize", "suite.json", *SIGNING, "-o", "signed.json")
    suite, signed = Submission.read("suite.json", None, []).subject, read_authorizations([tmp_path / "signed.json"])
    Submission(suite, authorizations=signed).admit()
    with pytest.raises(Refused, match="drill two"):
        Submission(suite, authorizations=signed[:1]).admit()


def test_the_recorded_command_holds_no_secret(shop):
    overrides = ["load.rate=7/s", "target.job.http.headers.Authorization=Bearer s3cr3t-value"]
    request = Submission.read(str(shop.drill()), None, overrides).request()
    assert "load.rate=7/s" in request.command
    assert "s3cr3t-value" not in request.model_dump_json()


def test_times_are_dates_or_spans():
    tokyo = ZoneInfo("Asia/Tokyo")
    assert arguments.moment("-", "2031-03-09", ahead=True, zone=tokyo) == datetime(2031, 3, 8, 15, tzinfo=UTC)
    last = arguments.moment("-", "2031-03-09", ahead=True, end_of_day=True, zone=tokyo)
    assert last + timedelta(microseconds=1) == datetime(2031, 3, 9, 15, tzinfo=UTC)
    assert arguments.moment("-", "2031-03-09T14:00Z", ahead=True, end_of_day=True, zone=tokyo).hour == 14
    before = datetime.now(UTC)
    assert before <= arguments.moment("-", "7d", ahead=False) + timedelta(days=7) <= datetime.now(UTC)
