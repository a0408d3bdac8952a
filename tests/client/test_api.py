"""`drillyard.run` is a library: neither its caller nor the processes that it starts load the command line."""

import json
import os
import subprocess
import sys

PROGRAM = """
import asyncio, sys, drillyard
result = asyncio.run(drillyard.run(drillyard.load(sys.argv[1])))
print(result.verdict, *sys.modules)
"""
# Python imports `sitecustomize` as it starts, so this runs in every process that inherits PYTHONPATH.
RECORDER = """
import json, os, sys

class Recorder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name.partition(".")[0] in ("drillyard", "typer"):
            with open(os.path.join(os.path.dirname(__file__), "imports.jsonl"), "a") as file:
                file.write(json.dumps({"command": sys.orig_argv, "module": name}) + "\\n")

sys.meta_path.insert(0, Recorder)
"""


def of_the_command_line(modules):
    return {name for name in modules if f"{name}.".startswith(("drillyard.cli.", "typer.", "click."))}


def test_a_drill_runs_without_the_command_line(own_yard, shop, tmp_path):
    recorder = tmp_path / "recorder"
    recorder.mkdir()
    (recorder / "sitecustomize.py").write_text(RECORDER)
    path = os.pathsep.join(filter(None, [str(recorder), own_yard.env.get("PYTHONPATH")]))

    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, shop.drill()],
        env={**own_yard.env, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    verdict, *loaded = done.stdout.split()
    assert verdict == "pass", done.stderr
    assert "injected latency on link bank" in done.stderr and "PASS" in done.stderr
    assert "drillyard.client.api" in loaded
    assert of_the_command_line(loaded) == set()

    imports = [json.loads(line) for line in (recorder / "imports.jsonl").read_text().splitlines()]
    started = {each["command"][each["command"].index("-m") + 1] for each in imports if "-m" in each["command"]}
    assert started >= {"drillyard.stack.supervisor", "drillyard.worker", "drillyard.targets.injector"}
    assert of_the_command_line(started | {each["module"] for each in imports}) == set()
