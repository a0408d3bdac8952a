import re
import subprocess
import sys

import pytest

from drillyard.errors import Invalid
from drillyard.loading.files import load
from drillyard.spec.drill import Drill
from drillyard.spec.validation import check
from drillyard.targets.procurement import catalog
from drillyard.targets.procurement.settings import POLICIES, ROLES, Settings

SUITES = {"matrix": 8, "experiments": 6, "timeouts": 3}
NAMES = sorted(str(path.relative_to(catalog.DRILLS).with_suffix("")) for path in catalog.DRILLS.rglob("*.yaml"))


@pytest.mark.parametrize("name", [name for name in NAMES if name not in SUITES])
def test_a_built_in_drill_fits_both_profiles(name):
    for target in catalog.TARGETS:
        drill = load(name, target=target)
        assert isinstance(drill, Drill)
        assert (drill.name, drill.target_name) == (name, target)
        check(drill, drill.target)


@pytest.mark.parametrize("suite", SUITES)
def test_a_suite_holds_its_folder_and_each_drill_foretells_its_finding(suite):
    drills = load(suite).drills
    assert len(drills) == SUITES[suite]
    assert {drill.name for drill in drills} == {n for n in NAMES if n.startswith(f"{suite}/")} - {"timeouts/handoff"}
    for drill in drills:
        text = (catalog.DRILLS / f"{drill.name}.yaml").read_text()
        assert text.startswith("# Mechanism: ")
        kind, subject = re.search(r"^# Naive: (\w+) ?(.*)$", text, re.MULTILINE).groups()
        subjects = {"invariant": drill.target.invariants, "check": [str(each.metric) for each in drill.expect]}
        assert not subject or subject in subjects.get(kind, drill.target.effects)


def test_each_matrix_drill_has_a_defence_of_its_own():
    texts = [path.read_text() for path in (catalog.DRILLS / "matrix").iterdir()]
    defences = {re.search(r"^# Defence: (\w+)$", text, re.MULTILINE)[1] for text in texts}
    assert len(defences) == len(texts)
    assert defences <= set(POLICIES)


def test_every_size_has_that_many_agents_and_every_role():
    for agents in range(3, 51):
        mesh = Settings(agents=agents)
        assert sum(mesh.roster.values()) == agents
        assert sorted(role for process in mesh.roster for role in mesh.roles_of(process)) == sorted(ROLES)
    assert Settings().roster == ROLES


@pytest.mark.parametrize("policy", POLICIES)
def test_a_policy_is_switched_alone(policy):
    for name, default in (("procurement", True), ("procurement-naive", False)):
        seen = Settings.from_environment(catalog.target(name, {policy: not default})["env"]).policies
        assert [each for each in POLICIES if getattr(seen, each) != default] == [policy]


def test_the_profiles_have_the_same_timings_and_no_state_in_common():
    hardened, naive = (Settings.from_environment(catalog.target(name, {})["env"]) for name in catalog.TARGETS)
    assert hardened.timings == naive.timings
    assert hardened.name != naive.name
    assert hardened.database != naive.database


def test_the_time_scale_shrinks_every_timing():
    full, half = vars(Settings(time_scale=1).timings), vars(Settings(time_scale=0.5).timings)
    assert (full["cutoff"], full["retry_budget"]) == (45, 15)
    assert half == {name: seconds / 2 for name, seconds in full.items()}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("agents=2", "from 3 to 50"),
        ("agents=51", "from 3 to 50"),
        ("agents=true", "from 3 to 50"),
        ("time_scale=0", "from 0.05 to 10"),
        ("time_scale=fast", "from 0.05 to 10"),
        ("hedging=1", "true or false"),
        ("hedgeing=true", "did you mean hedging"),
    ],
)
def test_a_bad_setting_is_named(setting, message):
    with pytest.raises(Invalid, match=message):
        load("demo", overrides=[f"target_settings.{setting}"])


def test_an_agent_imports_nothing_heavy():
    code = "import sys, drillyard.targets.procurement.agent; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "asyncpg" in loaded
    assert not {"pydantic", "temporalio", "httpx", "numpy"} & set(loaded)
