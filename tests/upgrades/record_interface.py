"""Records this version's digests, schemas, flags and names: `python tests/upgrades/record_interface.py`.

First put drills and targets that use every field in `VERSION/files/`.
"""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import drillyard
from support import release_interface as interface
from support import releases

# Text, and not imports: a running stack knows these names, wherever the code behind them goes.
LAUNCHED = {
    "command": "drillyard",
    "supervisor": "drillyard.cli.stack.supervisor",
    "worker": "drillyard.cli.worker",
    "injector": "drillyard.targets.injector",
    "fetcher": "drillyard.cli.stack.fetching",
    "mesh": "drillyard.targets.procurement",
    "job runner": "targets/injector/runner.py",
}


def sources(release):
    found = {each["name"]: each["kind"] for each in interface.cli_json("examples")}
    for path in sorted((release / "files").rglob("*.yaml")):
        is_target = not any(key in path.read_text() for key in ("stages:", "drills:"))
        found[path.relative_to(release).as_posix()] = "target" if is_target else "drill"
    return found


def unused_fields(subjects):
    """The fields in the schema that no file gives a value other than the default."""
    text = json.dumps([each.model_dump(mode="json", exclude_defaults=True) for each in subjects])
    schema = drillyard.Drill.model_json_schema()
    names = {name for model in (schema, *schema["$defs"].values()) for name in model.get("properties", ())}
    return sorted(name for name in names if f'"{name}":' not in text)


def main():
    release = releases.folder_to_record("digests.json")
    kinds = sources(release)
    loaded = {source: interface.load(kind, source, release) for source, kind in kinds.items()}
    unused = unused_fields(each for source, each in loaded.items() if source.startswith("files/"))
    assert not unused, f"no file uses {unused}"
    digests = {source: {"kind": kinds[source], "digests": interface.digests(each)} for source, each in loaded.items()}
    releases.write(release / "digests.json", digests)
    releases.write(release / "serialised.json.gz", {name: interface.serialised(each) for name, each in loaded.items()})
    releases.write(release / "schemas.json.gz", interface.schemas())
    releases.write(release / "commands.json.gz", interface.commands())
    names = {"settings": interface.settings(), "signatures": interface.signatures()}
    releases.write(release / "names.json", names | {"temporal": interface.temporal_names(), "launched": LAUNCHED})


if __name__ == "__main__":
    main()
