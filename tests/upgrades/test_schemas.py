"""What a release accepted or gave is still there. New optional fields, kinds and choices may come beside it."""

from dataclasses import dataclass

import pytest

from support import release_interface as interface
from support.releases import changes, every_release, read

NOT_CONSTRAINTS = {"title", "description", "$defs", "$schema", "discriminator"}
NESTED = {"items", "additionalProperties", "propertyNames"}


@dataclass(frozen=True)
class Shape:
    constraints: str
    required: frozenset


def flatten(schema):
    """The constraints at each path, with no names of classes and no wording."""
    found = {}

    def visit(node, at, inside):
        if "default" in node:
            found[f"{at} default"] = node["default"]
        node = {key: value for key, value in node.items() if key not in NOT_CONSTRAINTS | {"default"}}
        if reference := node.pop("$ref", None):
            if reference not in inside:
                visit(schema["$defs"][reference.rpartition("/")[2]] | node, at, {*inside, reference})
        elif branches := node.pop("anyOf", None) or node.pop("oneOf", None):
            for branch in branches:
                visit(branch | node, at, inside)
        elif choices := [node.pop("const")] if "const" in node else node.pop("enum", None):
            found.update({f"{at} = {choice}": True for choice in choices})
        else:
            kind = node.get("properties", {}).get("kind", {})
            # A fault is known by its kind, whichever class it shares with others.
            kinds = kind.get("enum", [kind.get("const")]) if "kind" in node.get("required", ()) else [None]
            for label in kinds:
                visit_type(dict(node), f"{at}<{label or node.get('type', 'any')}>", inside, label)

    def visit_type(node, at, inside, kind):
        for name, inner in (node.pop("properties", {}) | node.pop("patternProperties", {})).items():
            if not (kind and name == "kind"):
                visit(inner, f"{at}.{name}", inside)
        for index, inner in enumerate(node.pop("prefixItems", ())):
            visit(inner, f"{at}[{index}]", inside)
        for key in NESTED:
            if isinstance(node.get(key), dict):
                visit(node.pop(key), f"{at}/{key}", inside)
        # As text, so that a new constraint is a change and not an addition.
        # A union's later members of the same type are additions too.
        required = frozenset(node.pop("required", ()))
        found.setdefault(at, Shape(str(sorted(node.items())), required))

    visit(schema, "", set())
    return found


def breaks(old, new):
    before, after = flatten(old), flatten(new)
    # A link's `listen` was required, and may be left out under `intercept`.
    for at, shape in after.items():
        if isinstance(shape, Shape) and shape.required == {"upstream"}:
            after[at] = Shape(shape.constraints, shape.required | {"listen"})
    return changes(before, after, additions=True)


@every_release
def test_the_schemas_have_lost_nothing(release):
    today = interface.schemas()

    assert [
        (name, it) for name, old in read(release / "schemas.json.gz").items() for it in breaks(old, today[name])
    ] == []


@pytest.mark.parametrize(
    ("change", "allowed"),
    [
        (lambda load: load["properties"].update(burst={"type": "integer"}), True),
        (lambda load: load.update(title="Traffic", description="Reworded."), True),
        (lambda load: load["properties"].pop("rate"), False),
        (lambda load: load["properties"]["rate"].update(type="number"), False),
        (lambda load: load["properties"]["rate"].update(default=6), False),
        (lambda load: load["properties"]["rate"].update(maxLength=5), False),
        (lambda load: load.update(required=["rate"]), False),
    ],
    ids=["new field", "wording", "lost field", "type", "default", "new constraint", "newly required"],
)
def test_only_additions_and_wording_are_allowed(change, allowed):
    def schema():
        load = {"type": "object", "properties": {"rate": {"type": "string", "default": 5}}}
        return {"type": "object", "properties": {"load": {"$ref": "#/$defs/Load"}}, "$defs": {"Load": load}}

    changed = schema()
    change(changed["$defs"]["Load"])

    assert (not breaks(schema(), changed)) == allowed
