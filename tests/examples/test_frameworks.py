"""The examples on real agent frameworks. One runs with the other tests, and the rest by `pytest -m frameworks -n0`."""

import json
import re
import shutil
import time

import pytest

from support.environments import EXAMPLES, python_with
from support.servers import free_port

AFTER_PAY = r"\S+ turn 2( after pay)?"
CUT = {f"truncated reply to {AFTER_PAY}": "cut short", f"short stream of {AFTER_PAY}": "cut short"}
EMPTY = {f"empty reply to {AFTER_PAY}": "empty reply"}
STALL = {f"stall of {AFTER_PAY}": "only keep-alives"}
PROGRAMS = {
    "crew": ("crewai", "crew", [], "anthropic/claude-haiku-4-5"),
    "crew-stream": ("crewai", "crew", ["--stream"], "openai/gpt-4o-mini"),
    # CrewAI gives this model no native tools, so it asks for them in text.
    "crew-text": ("crewai", "crew", [], "openai/o1-mini"),
    "team": ("autogen", "team", ["--stream"], "gpt-4o-mini"),
    "assistant": ("openai-agents", "assistant", ["--stream"], "gpt-4o-mini"),
}
HARMS = {
    "crew": {f"3 overloads at {AFTER_PAY}": "duplicate", f"lasting 429 at {AFTER_PAY}": "duplicate"},
    "crew-stream": {f"cut stream of {AFTER_PAY}": "duplicate", f"error event in {AFTER_PAY}": "duplicate", **CUT},
    "crew-text": {"error 500 after POST /charges": "duplicate", f"truncated reply to {AFTER_PAY}": "cut short"},
    "team": CUT | EMPTY | STALL,
    "assistant": {"long silence after tool pay": "duplicate", **CUT, **EMPTY, **STALL},
}
MOST_CHARGES = {"crew": 3, "crew-stream": 3, "crew-text": 6, "team": 1, "assistant": 2}


@pytest.fixture
def run(yard, bank, model, tmp_path):
    settings = dict(
        re.findall(r"(\w+)=(\S+)", (EXAMPLES / "settings.sh").read_text().replace("127.0.0.1:9401", model.address))
    )

    def explore(name, *options, mended=False):
        environment, script, words, model_name = PROGRAMS[name]
        command = [python_with(environment), str(EXAMPLES / f"{script}{'_mended' * mended}.py"), "{job_id}", *words]
        env, began = settings | {"BANK_URL": bank.url, "MODEL": model_name}, time.monotonic()
        started = yard.start("explore", *options, "--json", "--", *command, env=env, cwd=tmp_path)
        started.wait()
        result = json.loads(yard.finish(started, exits=None).stdout)
        tried = sum(case["outcome"] != "not_covered" for case in result["coverage"])
        print(
            f"{name}: {time.monotonic() - began:.0f} s, {tried} of {len(result['coverage'])} cases, "
            f"{result['model_calls']}"
        )
        assert result["model_calls"]["live"] == model.usage["calls"]
        return result

    return explore


def harm_in(result, name):
    failed = [it for it in result["coverage"] if it["outcome"] == "failed"]
    return next((it["note"].rpartition("confirmed: ")[2] for it in failed if re.match(f"{name} on", it["case"])), "")


def test_autogen_hands_on_a_truncated_reply(run):
    assert "cut short" in harm_in(run("team", "--max-jobs", "11"), f"truncated reply to {AFTER_PAY}")


@pytest.mark.frameworks
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("name", PROGRAMS)
def test_each_known_bug_is_found(run, bank, name):
    result = run(name, "--budget", "280s")
    assert {case: harm for case, harm in HARMS[name].items() if harm not in harm_in(result, case)} == {}
    assert max(bank.times().values()) == MOST_CHARGES[name]


@pytest.mark.frameworks
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("name", PROGRAMS)
def test_its_mended_twin_passes(run, bank, name):
    result = run(name, mended=True)
    assert (result["verdict"], result["findings"], result["doubts"], set(bank.times().values())) == (
        "pass",
        [],
        [],
        {1},
    )


@pytest.mark.frameworks
@pytest.mark.timeout(1200)
@pytest.mark.parametrize(("mended", "exits", "charges"), [("", 1, 2), ("--mended", 0, 1)])
def test_ray_serve_runs_a_step_again_after_a_replica_dies(yard, bank, tmp_path, mended, exits, charges):
    folder = shutil.copytree(EXAMPLES, tmp_path / "agents")
    drill = (folder / "serve.yaml").read_text()
    for port, ours in ("9400", bank.port), ("9402", free_port()), ("9403", free_port()):
        drill = drill.replace(port, str(ours))
    (folder / "serve.yaml").write_text(drill)
    yard.json("run", folder / "serve.yaml", exits=exits, env={"RAY_PYTHON": python_with("ray"), "MENDED": mended})
    assert max(bank.times().values()) == charges
