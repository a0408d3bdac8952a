import json

import jsonschema
import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from drillyard.cli.app import build
from drillyard.errors import Invalid
from drillyard.loading import builtin
from drillyard.loading.files import load, load_target
from drillyard.spec.registry import resolve


@pytest.fixture
def drillyard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *args: CliRunner().invoke(build(), args, catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("url", "upstream", "host", "path"),
    [
        ("localhost:8000", "localhost:8000", "localhost:8000", "/"),
        ("http://shop.test/a b?q={x}&id={job_id}#top", "shop.test:80", "shop.test", "/a%20b?q=%7Bx%7D&id={job_id}"),
        ("https://shop.test/${HOME}'\"", "https://shop.test:443", "shop.test", "/$%7BHOME%7D'%22"),
        ("http://[::1]:81/a", "[::1]:81", "[::1]:81", "/a"),
    ],
)
def test_init_puts_a_link_in_front_of_the_url(drillyard, url, upstream, host, path):
    drillyard("init", url)
    live = resolve(load("drill.yaml").target, {"DRILLYARD_PORT_SERVICE": "1"}).live
    assert live.links["service"].upstream == upstream
    assert (live.job.http.url, live.job.http.headers["Host"]) == (f"http://127.0.0.1:1{path}", host)


def test_the_commented_lines_of_init_work_and_fit_the_schemas(drillyard, tmp_path):
    drillyard("init", "localhost:8000", "--dir", "drills")
    for kind in ("target", "drill"):
        file = tmp_path / f"drills/{kind}.yaml"
        lines = file.read_text().splitlines()
        code = ("#db:", "#Auth", "#json", "#effects", "#- ", "#  ")
        file.write_text("\n".join(
            line.replace("#", "", 1) if line.lstrip().startswith(code) and "drillyard" not in line else line
            for line in lines
        ))  # fmt: skip
        schema = json.loads((file.parent / lines[0].partition("$schema=")[2]).read_text())
        assert schema == json.loads(drillyard("schema", kind))
        jsonschema.Draft202012Validator(schema).validate(YAML(typ="safe").load(file))
    drill = load("drills/drill.yaml")
    assert (len(drill.stages), list(drill.target.links), list(drill.target.effects)) == (
        2,
        ["service", "db"],
        ["order"],
    )


def test_init_replaces_nothing_unless_forced(drillyard, tmp_path):
    (tmp_path / "drill.yaml").write_text("mine")
    with pytest.raises(Invalid, match=r"drill\.yaml exists"):
        drillyard("init", "localhost:8000")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    drillyard("init", "localhost:8000", "--force", "--body", '{"ref": "{job_id}", "note": "a: #b\\n🐢"}')
    assert load("drill.yaml").target.job.http.json_body == {"ref": "{job_id}", "note": "a: #b\n🐢"}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["ftp://shop.test"], "http or https URL"),
        (["http://shop.test:port"], "http or https URL"),
        (["http://me:hunter2@shop.test"], "no user or password"),
        (["shop.test", "--body", "{ref}"], "not JSON"),
        (["shop.test", "--body", '"{jobid}"'], "did you mean 'job_id'"),
    ],
)
def test_init_refuses_what_would_not_run(drillyard, tmp_path, args, cause):
    with pytest.raises(Invalid, match=cause):
        drillyard("init", *args)
    assert list(tmp_path.iterdir()) == []


def test_examples_are_listed(drillyard):
    names = [*builtin.drills(), *builtin.TARGETS]
    assert [line.split()[0] for line in drillyard("examples").splitlines()] == names
    assert [entry["name"] for entry in json.loads(drillyard("examples", "--json"))] == names
    with pytest.raises(Invalid, match="did you mean 'demo'"):
        drillyard("examples", "dmeo")


def test_a_copied_example_is_the_built_in_one(drillyard):
    drillyard("examples", "demo", "-o", "mine.yaml")
    assert load("mine.yaml") == load("demo")
    drillyard("examples", "matrix", "-o", "copies")
    assert load("copies/matrix.yaml") == load("matrix")
    drillyard("examples", "procurement")
    assert load_target("procurement.yaml").digest == load_target("procurement").digest
