"""A pytest plugin: `explore`, which runs `drillyard explore -- COMMAND` in an empty folder."""

import json
import sys
from pathlib import Path

import pytest

PAIRS = Path(__file__).with_name("pairs.py")


def pair(name, variant, *flags):
    return [sys.executable, *flags, str(PAIRS), name, variant, "{job_id}"]


def script(text, *arguments):
    return [sys.executable, "-c", text, *arguments]


@pytest.fixture
def explore(yard, tmp_path):
    def run(command, *options, exits, as_json=True, **env):
        words = ["explore", *map(str, options), *["--json"] * as_json, "--", *command]
        done = yard.run(*words, exits=exits, env=env, cwd=tmp_path)
        return json.loads(done.stdout) if as_json and done.stdout else done

    return run
