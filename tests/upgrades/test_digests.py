"""A changed digest voids signed authorizations, and a new key is refused by an older worker or injector."""

import shutil
import sys

import drillyard
from support import release_interface as interface
from support.releases import changes, every_release, read

REWRITTEN = ("demo", "matrix")
"""Built-in drills whose files have changed. Their targets have not, which the other built-in drills show."""


def unchanged(path):
    return {source: each for source, each in read(path).items() if source.partition("/")[0] not in REWRITTEN}


def loaded(release, folder=None):
    recorded = unchanged(release / "digests.json")
    return {source: interface.load(each["kind"], source, folder or release) for source, each in recorded.items()}


@every_release
def test_digests_are_the_same_in_any_folder_and_with_any_interpreter(release, tmp_path, monkeypatch):
    shutil.copytree(release / "files", tmp_path / "files")
    monkeypatch.setattr(sys, "executable", "/another/python")
    recorded = {source: each["digests"] for source, each in unchanged(release / "digests.json").items()}

    today = {source: interface.digests(each) for source, each in loaded(release, tmp_path).items()}

    assert changes(recorded, today) == []


@every_release
def test_drills_and_targets_serialise_with_the_same_keys_and_values(release):
    today = {source: interface.serialised(each) for source, each in loaded(release).items()}

    assert changes(unchanged(release / "serialised.json.gz"), today) == []


@every_release
def test_a_serialised_target_reads_back_to_its_digest(release):
    for source, each in read(release / "serialised.json.gz").items():
        for ticket, target in zip(each.get("tickets", []), each.get("targets", []), strict=True):
            assert ticket["drill"]["target"].endswith(drillyard.Target.model_validate(target).digest), source
