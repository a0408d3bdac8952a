"""Scripts and programs that were written for a release go on working."""

import pytest

import drillyard
from drillyard.settings import Settings
from support import release_interface as interface
from support.releases import changes, every_release, read
from support.servers import free_port
from support.yard import Yard


def required(parameters):
    return {name for name, facts in parameters.items() if facts.get("required")}


@every_release
def test_every_command_argument_and_flag_is_still_there(release):
    recorded, today = read(release / "commands.json.gz"), interface.commands()

    assert changes(recorded, today, additions=True, ignored={"arguments"}) == []
    for name, old in recorded.items():
        arguments, count = today[name]["arguments"], len(old["arguments"])
        assert changes(old["arguments"], arguments[:count], additions=True, ignored={"required"}, at=name) == []
        assert all(was["required"] >= now["required"] for was, now in zip(old["arguments"], arguments, strict=False))
        assert not any(each["required"] for each in arguments[count:]), name
        assert required(today[name]["options"]) == required(old["options"]), name


@every_release
def test_public_functions_take_the_same_calls(release):
    recorded, today = read(release / "names.json")["signatures"], interface.signatures()

    assert changes(recorded, today, additions=True) == []
    for name, old in recorded.items():
        assert required(today[name]["parameters"]) == required(old["parameters"]), name


@every_release
def test_settings_keep_their_names_and_defaults(release):
    assert changes(read(release / "names.json")["settings"], interface.settings(), additions=True) == []


def test_the_default_home_is_where_it_was(monkeypatch, tmp_path):
    monkeypatch.setenv("DRILLYARD_HOME", "")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))

    assert Settings.read().home == tmp_path / "drillyard"


@pytest.mark.parametrize(("verdict", "code"), [("pass", 0), ("fail", 1), ("refused", 2), ("inconclusive", 3)])
def test_a_verdict_has_its_exit_code_unless_cleanup_is_unconfirmed(verdict, code):
    fields = {"run_id": "run", "drill": "drill", "status": "finished", "verdict": verdict}

    assert drillyard.Result(**fields, cleanup="confirmed").exit_code == code
    assert drillyard.Result(**fields, cleanup="unconfirmed").exit_code == 4


def test_errors_have_their_exit_codes(tmp_path):
    yard = Yard(tmp_path)
    journal = tmp_path / "injector" / "journal"
    journal.mkdir(parents=True)
    (journal / "shop.1.json").write_text("damaged")

    yard.run("validate", tmp_path / "missing.yaml", exits=2)
    yard.run("list", env={"DRILLYARD_DATABASE_URL": f"postgresql://drillyard@127.0.0.1:{free_port()}/none"}, exits=3)
    yard.run("sweep", exits=4)
