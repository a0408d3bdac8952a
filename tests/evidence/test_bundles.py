import asyncio
import json
import math
import zipfile
from pathlib import Path

import pytest

from drillyard.errors import Invalid
from drillyard.evidence import bundle
from drillyard.judge import groups
from support import made

EVIDENCE = "runs/1/evidence.jsonl"


def export(path, result, runs):
    async def entries(run_id):
        for entry in runs[run_id].entries:
            yield entry

    with path.open("wb") as file:
        asyncio.run(bundle.export(file, result, entries))
    return path


@pytest.fixture
def run():
    return made.run("fail")


@pytest.fixture
def zipped(tmp_path, run):
    return export(tmp_path / "run.zip", run.result, {"r1": run})


def rewrite(path, name, change):
    """`change` maps a file's bytes to new ones, or to None to remove it."""
    with zipfile.ZipFile(path) as archive:
        files = {member: archive.read(member) for member in archive.namelist()}
    files[name] = change(files.get(name))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in files.items():
            if content is not None:
                archive.writestr(member, content)
    return path


def edit_json(path, name, change):
    def changed(content):
        change(document := json.loads(content))
        return json.dumps(document)

    return rewrite(path, name, changed)


def problems(path, *heads):
    found = bundle.verify(path, heads)
    assert found.ok == (not found.problems)
    return "\n".join(found.problems)


def test_a_bundle_of_format_1_still_verifies():
    """Never write this file again to make the test pass: people keep bundles for years."""
    found = bundle.verify(Path(__file__).with_name("format-1.zip"))
    assert (found.problems, found.verdict) == ([], "fail")


@pytest.mark.parametrize("ending", ["pass", "fail", "inconclusive", "interrupted", "stopped"])
def test_what_is_exported_verifies(tmp_path, ending):
    run = made.run(ending, text="é\u2028\n}")
    path = export(tmp_path / "run.zip", run.result, {"r1": run})
    assert problems(path, run.result.evidence_head) == ""
    with zipfile.ZipFile(path) as archive:
        lines = [json.loads(line) for line in archive.read(EVIDENCE).split(b"\n")[:-1]]
    assert [line["record"]["kind"] for line in lines] == [record.kind for record in run.records]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda it: [*it[:4], it[4].replace(b'"count":1', b'"count":2'), *it[5:]], "record 5 (hits) was changed"),
        (lambda it: [*it[:4], b"nonsense\n", *it[5:]], "record 5 was changed"),
        (lambda it: it[:4] + it[5:], "record 5 was removed"),
        (lambda it: it[1:], "record 1 was removed"),
        (lambda it: it[:4] + it[7:], "records 5 to 7 were removed"),
        (lambda it: it[:-1], "record 39 was removed"),
        (lambda it: [*it[:4], it[5], it[4], *it[6:]], "reordered: record 6 (lifted) comes before record 5"),
        (lambda it: it[:5] + it[4:], "record 5 (hits) was repeated"),
        (lambda it: [*it, it[-1].replace(b'"seq":39', b'"seq":40')], "record 40 (closed) was added"),
    ],
)
def test_the_record_that_was_touched_is_named(zipped, run, change, named):
    assert len(run.records) == 39
    assert named in problems(rewrite(zipped, EVIDENCE, lambda it: b"".join(change(it.splitlines(keepends=True)))))


def test_a_changed_result_is_named_by_its_field(zipped):
    edit_json(zipped, "result.json", lambda result: result.update(verdict="pass"))
    assert problems(zipped) == "run r1: result.json says verdict is 'pass', but judging the evidence again gives 'fail'"


def test_a_last_digit_may_differ_and_a_figure_may_not(zipped):
    def nudge(change):
        def apply(result):
            bounds = result["stages"][0]["intervals"]["success_rate"]
            bounds[0] = change(bounds[0])

        return problems(edit_json(zipped, "result.json", apply))

    assert nudge(lambda low: math.nextafter(low, 1)) == ""
    assert "stages[0].intervals.success_rate[0]" in nudge(lambda low: low + 1e-6)


@pytest.mark.parametrize(("release", "agrees"), [({}, False), ({"version": "0.0.1"}, True)])
def test_only_another_release_may_word_a_result_differently(tmp_path, release, agrees):
    run = made.run("fail", **release)
    found = bundle.verify(export(tmp_path / "run.zip", run.result.model_copy(update={"reason": "x"}), {"r1": run}))
    assert (found.ok, bool(found.notes)) == (agrees, agrees)


def test_a_field_that_an_earlier_release_lacked_is_not_missed(tmp_path):
    run = made.run("fail", version="0.0.1")
    path = export(tmp_path / "run.zip", run.result, {"r1": run})
    assert problems(edit_json(path, "result.json", lambda it: it["stages"][0].pop("p99"))) == ""
    assert "stages[0].p50" in problems(edit_json(path, "result.json", lambda it: it["stages"][0].update(p50=0.0)))


def test_changed_missing_and_added_files_are_named(zipped):
    assert "drill.json differs from the drill" in problems(
        edit_json(zipped, "runs/1/drill.json", lambda it: it.pop("expect"))
    )
    assert "notes.txt was added" in problems(rewrite(zipped, "notes.txt", lambda _: "trust me"))
    assert f"{EVIDENCE} is missing" in problems(rewrite(zipped, EVIDENCE, lambda _: None))
    assert "result.json is missing" in problems(rewrite(zipped, "result.json", lambda _: None))


def test_a_bundle_made_anew_is_caught_only_by_a_head_kept_elsewhere(tmp_path, run):
    forged = made.run("pass")
    path = export(tmp_path / "forged.zip", forged.result, {"r1": forged})
    assert problems(path) == ""
    assert f"{run.result.evidence_head} matches no run" in problems(path, run.result.evidence_head)
    assert "differs from the one in result.json" in problems(export(path, run.result, {"r1": forged}))


def test_a_suites_verdict_must_follow_from_its_drills(tmp_path):
    result, runs = made.suite("pass", "fail")
    path = export(tmp_path / "suite.zip", result, runs)
    assert problems(path) == ""
    assert "its drills together give 'fail'" in problems(
        edit_json(path, "result.json", lambda it: it.update(verdict="pass"))
    )
    assert "run s1.2: record 1 was removed" in problems(
        rewrite(path, "runs/2/evidence.jsonl", lambda it: it.partition(b"\n")[2])
    )


def test_a_repeat_verifies(tmp_path):
    runs = {name: made.run("pass", run_id=name, parent="p", delay=delay) for name, delay in (("a", 0.2), ("b", 0.3))}
    result = groups.repeats("p", runs["a"].history.drill, [run.result for run in runs.values()])
    assert problems(export(tmp_path / "repeat.zip", result, runs)) == ""


def test_a_run_that_has_not_ended_is_not_exported(tmp_path, run):
    with pytest.raises(Invalid, match="has not ended"):
        export(tmp_path / "run.zip", made.of(run.records[:-1]).result, {"r1": run})


def test_what_is_no_bundle_is_refused(zipped):
    with pytest.raises(Invalid, match="has format 2, but this release of Drillyard reads only format 1"):
        bundle.verify(edit_json(zipped, "manifest.json", lambda it: it.update(format=2, runs=None)))
    with pytest.raises(Invalid, match="no valid manifest"):
        bundle.verify(rewrite(zipped, "manifest.json", lambda _: None))
    zipped.write_bytes(zipped.read_bytes()[:-40])
    with pytest.raises(Invalid, match="not a zip file, or is damaged"):
        bundle.verify(zipped)


@pytest.mark.parametrize(
    ("name", "size", "limit"),
    [(EVIDENCE, 2**40, "over the limit of 2,048 MiB"), ("result.json", 2**30, "over the limit of 64 MiB")],
)
def test_an_oversized_zip_is_refused_from_its_directory(zipped, name, size, limit):
    with zipfile.ZipFile(zipped, "a") as archive:
        archive.getinfo(name).file_size = size
        archive.comment = b"write the directory again"
    with pytest.raises(Invalid, match=limit):
        bundle.verify(zipped)


def test_an_endless_line_is_refused(zipped):
    with pytest.raises(Invalid, match="line 1 of the evidence is over the limit of 64 MiB"):
        bundle.verify(rewrite(zipped, EVIDENCE, lambda _: bytes(bundle.MAX_BYTES_AT_ONCE + 1)))
