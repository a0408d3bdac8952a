"""Installs Drillyard from its built wheel and from a local git URL, and runs a drill with each, outside the checkout.

Needs uv. Both are made from the last commit. Usage: python benchmarks/install.py [--demo]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
DRILL = {
    "name": "installed",
    "target": {
        "name": "files",
        "links": {"web": {"listen": "127.0.0.1:${DRILLYARD_PORT_LINK}", "upstream": "127.0.0.1:${DRILLYARD_PORT_WEB}"}},
        "processes": {
            "web": {
                "command": ["${DRILLYARD_PYTHON}", "-m", "http.server", "-b", "127.0.0.1", "${DRILLYARD_PORT_WEB}"],
                "ready": "127.0.0.1:${DRILLYARD_PORT_WEB}",
            }
        },
        "job": {"http": {"method": "GET", "url": "http://127.0.0.1:${DRILLYARD_PORT_LINK}/"}},
    },
    "load": {"rate": "20/s"},
    "baseline": "2s",
    "window": "1s",
    "stages": [{"name": "slow", "duration": "2s", "faults": [{"kind": "latency", "link": "web", "delay": "100ms"}]}],
    "expect": ["p50 >= 100ms"],
}


def check(name, requirement, folder, demo):
    folder.mkdir()
    (folder / "drill.json").write_text(json.dumps(DRILL))
    environment = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "VIRTUAL_ENV")}
    environment["DRILLYARD_HOME"] = str(folder / "home")

    def run(*command):
        return subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE).stdout

    began, drillyard = time.monotonic(), folder / "venv/bin/drillyard"
    run("uv", "venv", "--quiet", "--python", sys.executable, "venv")
    run("uv", "pip", "install", "--quiet", "--python", "venv", requirement)
    try:
        run(drillyard, "validate", "demo")
        result = json.loads(run(drillyard, "run", "drill.json", "--json", "--report", "report.html"))
        if demo:
            run(drillyard, "demo")
        left = json.loads(run(drillyard, "ps", "--json"))["services"]
    finally:
        run(drillyard, "down")
    print(f"{name}: {result['verdict']}, {len(left)} services left, {time.monotonic() - began:.0f} s")
    return result["verdict"] == "pass" and not left


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--demo", action="store_true", help="also run `drillyard demo` with each")
    demo = parser.parse_args().demo
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subprocess.run(["git", "clone", "--quiet", REPOSITORY, folder / "source"], check=True)
        subprocess.run(["uv", "build", "--quiet", "--out-dir", folder / "dist", folder / "source"], check=True)
        sources = {"wheel": str(next(folder.glob("dist/*.whl"))), "git": f"git+{REPOSITORY.as_uri()}"}
        passed = [check(name, requirement, folder / name, demo) for name, requirement in sources.items()]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
