import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from drillyard.loading import builtin
from drillyard.loading.schema import schema
from drillyard.spec import addresses, templates
from drillyard.spec.drill import Drill
from drillyard.spec.paths import pick


def quantities(most, *units):
    return st.builds("{:f}{}".format, st.decimals("0.001", most, places=3), st.sampled_from(units))


durations = quantities(30, "ms", "s", " s", "m", "h")
shares = quantities(100, "%")
rates = quantities(9999, "/s", "/min", "/day")
faults = st.one_of(
    st.fixed_dictionaries({"link": st.just("a"), "kind": st.just(kind), **fields}, optional={"share": shares})
    for kind, fields in {
        "latency": {"delay": durations},
        "bandwidth": {"rate": quantities(9999, "B/s", "kB/s", "MiB/s")},
        "error": {"above": rates, "retry_after": durations},
        "duplicate": {"after": durations},
        "rewrite": {"set": st.dictionaries(st.text(), st.floats(-1e9, 1e9) | st.text() | st.none(), min_size=1)},
    }.items()
)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(faults, min_size=1, max_size=3), rates, durations)
def test_a_drill_survives_json_with_its_digest(faults, rate, duration):
    drill = Drill.model_validate(
        {
            "name": "any",
            "target": {"name": "any", "settle": duration, "job": {"http": {"url": "http://a.test", "json": [1.0]}}},
            "load": {"rate": rate, "deadline": duration, "max_jobs": 10},
            "stages": [{"name": "any", "duration": duration, "faults": faults}],
            "expect": [f"p95<=baseline*1.5+{duration}"],
        }
    )
    # PostgreSQL's jsonb gives keys back in an order of its own.
    again = Drill.model_validate_json(json.dumps(drill.model_dump(mode="json"), sort_keys=True))
    assert (again, again.digest, drill.by_reference().digest) == (drill, drill.digest, drill.digest)


def test_a_whole_template_keeps_its_type_and_a_value_is_never_a_template():
    values = {"items": ["a", 1], "n": 2, "sly": "{n}"}
    template = {"items": "{items}", "note": "n={n} {sly}", "{n}": [None, "{{n}}", '{"a": {n}}', "${n}"]}
    assert templates.render(template, values) == {
        "items": ["a", 1],
        "note": "n=2 {n}",
        "2": [None, "{n}", '{"a": 2}', "${n}"],
    }
    assert templates.names(template) == {"items", "n", "sly"}


def test_text_is_quoted_on_request_and_an_unknown_name_is_an_error():
    assert templates.render_text("/a/{id}", {"id": "x"}, str.upper) == "/a/X"
    assert templates.render_text("{print} {id}", {"id": 0}, keep_unknown=True) == "{print} 0"
    with pytest.raises(KeyError):
        templates.render_text("{print}", {})


def test_a_path_names_one_value():
    document = {"a": {"b c": [1, {"d": None}]}}
    assert pick(document, "$") == document
    assert pick(document, "$.a['b c'][0]") == 1
    assert pick(document, '$.a["b c"][-1].d') is None
    for path in ("$.b", "$.a[0]", "$.a['b c'][2]", "$.a['b c'][0].d"):
        with pytest.raises(LookupError):
            pick(document, path)


def test_addresses():
    assert [addresses.split(each) for each in ("db.test:5432", "[::1]:80")] == [("db.test", 5432), ("::1", 80)]
    for bad in ("5432", "db", "db:99999", "http://db:80"):
        with pytest.raises(ValueError, match="HOST:PORT"):
            addresses.split(bad)


def test_the_schemas_take_sound_files_and_refuse_a_misspelt_key(drill_file):
    read = YAML(typ="safe").load
    drill, target, suite = (jsonschema.Draft202012Validator(schema(kind)) for kind in ("drill", "target", "suite"))
    drill.check_schema(drill.schema)
    for content in map(read, [drill_file, *builtin.drills().values()]):
        (suite if "drills" in content else drill).validate(content)
    target.validate(builtin.target("procurement", {}))
    target.validate({**read(drill_file.with_name("shop.yaml")), "env": {"PORT": 8000}})
    for wrong in ({"basline": "1s"}, {"baseline": 30}, {"stages": [{"name": "a", "faults": [{"kind": "slow"}]}]}):
        assert not drill.is_valid({**read(drill_file), **wrong})
    assert not target.is_valid({"name": "a", "folder": "/"})
    assert "synthetic jobs" in target.schema["properties"]["sandboxed"]["description"]
