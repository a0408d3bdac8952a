"""Agents under `explore` and under drills, with a real link between them and their model."""

import json
import sys
import zipfile

from support.agents import CLIENTS
from support.exploring import script
from support.servers import free_port


def agent(*words):
    return [sys.executable, "-S", str(CLIENTS / "agent.py"), "{job_id}", *words]


def outcomes(result):
    return {case["case"].partition(" on ")[0]: case["outcome"] for case in result["coverage"]}


def test_a_careless_agent_is_caught_at_little_cost_and_its_drills_reproduce(explore, yard, bank, model, tmp_path):
    env = {"BANK": bank.url, "LLM": model.url}
    result = explore(agent(), exits=1, **env)
    found = {finding["kind"]: finding for finding in result["findings"]}
    assert found.keys() == {"duplicate", "omission", "wrong_answer", "runaway"}
    assert bank.times()[found["duplicate"]["jobs"][0]] == 2
    assert result["coverage"][0]["case"].startswith("3 overloads at gpt-4o-mini turn 2 after pay")
    assert {
        outcomes(result)[f"{it} gpt-4o-mini turn 2 after pay"] for it in ("truncated reply to", "3 overloads at")
    } == {"failed"}
    assert result["model_calls"]["live"] == model.usage["calls"] < len(result["coverage"]) / 3
    assert result["model_calls"]["tokens"] == model.usage["tokens"]
    assert "takes a job from 2 model calls to 151" in result["costs"][0]

    wrong = found["wrong_answer"]
    story = yard.run("show", wrong["run_id"], "--job", wrong["jobs"][0], exits=None).stdout
    assert "turn 1 on" in story and "asks for tool pay" in story and "fault truncated" in story
    [drill] = (tmp_path / "findings").glob("truncated-*.yaml")
    assert [it["kind"] for it in yard.json("run", drill, exits=1, env=env)["findings"]] == ["wrong_answer"]

    yard.run("export", result["run_id"], "--output", tmp_path / "bundle.zip", exits=None)
    with zipfile.ZipFile(tmp_path / "bundle.zip") as bundle:
        stored = b"".join(map(bundle.read, bundle.namelist()))
    recorded = b"".join(path.read_bytes() for path in yard.home.rglob("recordings/*/*"))
    assert (
        b"the-users-own-key" in stored + recorded,
        b"Pay order" in stored + recorded,
        b"charged 1250" in recorded,
    ) == (False, False, True)


def test_a_sound_agent_passes_and_its_stdio_server_is_found(explore, bank, model):
    result = explore(agent("sound", "mcp"), exits=0, BANK=bank.url, LLM=model.url)
    assert set(outcomes(result).values()) == {"held"} and set(bank.times().values()) == {1}
    assert {"lost reply to tool pay", "error result after tool pay", "lost reply to POST /charges"} <= outcomes(
        result
    ).keys()


def test_live_sends_every_call_and_stops_at_the_cap(explore, bank, model):
    result = explore(agent("sound"), "--live", "--max-spend", "$0.0002", exits=3, BANK=bank.url, LLM=model.url)
    assert "cap of $0.0002; raise --max-spend" in result["reason"]
    assert (result["model_calls"]["live"], 0.0002 <= result["model_calls"]["dollars"] < 0.0006) == (
        model.usage["calls"],
        True,
    )


def test_a_cap_that_cannot_be_kept_is_refused_at_once(explore, bank, model):
    assert "in single quotes" in explore(agent(), "--max-spend", "", exits=2).stderr
    done = explore(agent(), "--max-spend", "$2", exits=3, BANK=bank.url, LLM=model.url, MODEL="home-made")
    assert ("price of model home-made is unknown" in done.stderr, model.usage["calls"]) == (True, 1)


def test_max_tokens_ends_a_loop_and_the_run(yard, bank, model, tmp_path):
    listen = f"127.0.0.1:{free_port()}"
    target = {
        "name": f"agent-{bank.port}",
        "env": {"BANK": bank.url, "LLM": f"http://{listen}"},
        "links": {"llm": {"protocol": "http", "listen": listen, "upstream": model.address}},
        "job": {"command": agent()},
    }
    stages = [{"name": name, "faults": [{"kind": "model", "link": "llm", "does": "repeat_call"}]} for name in "ab"]
    (tmp_path / "d.json").write_text(
        json.dumps({"name": "d", "target": target, "load": {"jobs": 2, "max_tokens": 100_000}, "stages": stages})
    )
    result = yard.json("run", tmp_path / "d.json", exits=1)
    assert [finding["kind"] for finding in result["findings"]] == ["runaway"]
    assert 100_000 <= model.usage["tokens"] == result["model_calls"]["tokens"] < 110_000
    assert result["stages"][1]["jobs"] == 0 and any(doubt.startswith("stage b ") for doubt in result["doubts"])


def test_children_that_are_no_mcp_servers_work_as_ever(yard, bank, tmp_path):
    children = r"""
assert subprocess.run(["tac"], input=b"1\n2\n" * 200_000, stdout=-1).stdout == b"2\n1\n" * 200_000
loop = "seq 3 | while read x; do /bin/echo $x | cat; y=$(/bin/true); done"
assert subprocess.check_output(loop, shell=True) == b"1\n2\n3\n"
endless = subprocess.Popen(["yes"], stdin=-1, stdout=-1)
endless.stdout.close()
assert endless.wait() == -13"""
    program = script(f"import subprocess, urllib.request as r\n{children}\nr.urlopen('{bank.url}/charges')")
    yard.run("init", "--", *program, cwd=tmp_path)
    assert "mcp-stdio" not in (tmp_path / "target.yaml").read_text()
