"""Files and values that are easily written, and easily misread."""

import pytest

from drillyard.client.programs import job_body
from drillyard.errors import Invalid
from drillyard.loading.files import load, load_strictly, load_target
from drillyard.spec.numbers import rounded, to_json
from drillyard.spec.paths import checked, pick
from drillyard.spec.target import Target
from drillyard.spec.templates import render, render_text

LONG = "1234567890.123456789012"


def test_a_long_decimal_is_sent_as_written(drill_file):
    body = f'[{LONG}, "{{price}}", 0.5, "{LONG}"]'
    job = f'{{http: {{url: "http://shop.test", json: {body}}}, mix: [{{vars: {{price: -{LONG}}}}}]}}'
    target = drill_file.with_name("shop.yaml")
    target.write_text(f"name: shop\njob: {job}")
    stored = Target.model_validate_json(load_target(target).model_dump_json()).job
    variables = stored.mix[0].vars
    assert to_json(render(stored.http.json_body, variables)) == f'[{LONG},-{LONG},0.5,"{LONG}"]'.encode()
    assert render_text("?price={price}", variables) == f"?price=-{LONG}"
    assert rounded(variables) == {"price": -float(LONG)}
    assert to_json(job_body(f'{{"price": {LONG}}}')) == f'{{"price":{LONG}}}'.encode()
    overridden = load(
        drill_file,
        overrides=[
            "stages.0.faults=[{kind: kill, process: it}]",
            "target.processes.it.command=[it]",
            f"target.job.http.json={LONG}",
        ],
    )
    assert to_json(overridden.target.job.http.json_body) == LONG.encode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("name: slow-bank", "name:\xa0slow-bank"),
        ("baseline:", "baseline\xa0:"),
        ("    duration", "  \xa0\xa0duration"),
        ("- name", "-\xa0name"),
        ("rate: ", "rate:\xa0"),
    ],
)
def test_a_no_break_space_is_named(drill_file, old, new, encoding):
    drill_file.write_text(drill_file.read_text("utf-8").replace(old, new), encoding)
    with pytest.raises(Invalid, match=r"line \d has a no-break space \(U\+00A0\)"):
        load(drill_file)


@pytest.mark.parametrize(
    ("content", "what"),
    [
        ("apiVersion: chaos-mesh.org/v1alpha1\nkind: NetworkChaos\n", r"manifest of Chaos Mesh \(kind NetworkChaos\)"),
        ("apiVersion: v1\nkind: Role\n---\napiVersion: litmuschaos.io/v1alpha1\n", "manifests of Litmus"),
        ("title: a\nmethod: []\n", "Chaos Toolkit experiment"),
        ("services: {api: {image: api}}\n", "Compose file"),
    ],
)
def test_another_tools_file_is_said_to_be_one(drill_file, content, what):
    drill_file.write_text(content)
    with pytest.raises(Invalid, match=what):
        load(drill_file)


@pytest.mark.parametrize(("keys", "said"), [(900, "unknown key"), (20_000, "over 1,000 top-level keys")])
def test_a_file_of_unknown_keys_is_refused_in_a_few_lines(drill_file, keys, said):
    drill_file.write_text("".join(f"k{number}: 1\n" for number in range(keys)))
    with pytest.raises(Invalid, match=said) as caught:
        load(drill_file)
    assert len(str(caught.value).splitlines()) <= 11


def test_a_rate_beside_a_replay_is_refused(drill_file):
    with pytest.raises(Invalid, match=r"load\.rate: cannot be used with `replay`"):
        load_strictly(
            drill_file, overrides=["target.traces.day.file=day.csv", "load={rate: 5/s, replay: {trace: day}}"]
        )


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("$.unit-price", 1),
        ("$['a\\b']", 2),
        ("$.items[-1].sku", "jam"),
        ("$.items[*].sku", ["tea", "jam"]),
        ("$.items[?@.n > 1].sku", "jam"),
        ("$..n", [1, 2]),
    ],
)
def test_plain_paths_and_those_of_the_rfc(path, value):
    document = {"unit-price": 1, "a\\b": 2, "items": [{"sku": "tea", "n": 1}, {"sku": "jam", "n": 2}]}
    assert pick(document, checked(path)) == value
