"""The folders in tests/upgrades that releases wrote, and how to compare with what they hold."""

import contextlib
import gzip
import json
import shutil
import socket
import sys
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UPGRADES = ROOT / "tests" / "upgrades"
RELEASES = sorted(UPGRADES.glob("[0-9]*.*.*"))
NEUTRAL = Path("/tmp/drillyard-release")
"""Where recorders work. Evidence is hashed, so a path in it cannot be replaced afterwards."""

every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def read(path):
    return json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())


def write(path, value):
    write_text(path, json.dumps(value, indent=1) + "\n")


def write_text(path, text):
    check_neutral(text)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode(), mtime=0) if path.suffix == ".gz" else text.encode())


def check_neutral(text):
    for local in (str(ROOT), sys.prefix, f"{Path.home()}/", f"@{socket.gethostname()}"):
        assert local not in text, f"a fixture would hold {local}"


def folder_to_record(first_file):
    """This version's folder. What a release recorded is never recorded again."""
    folder = UPGRADES / metadata.version("drillyard")
    if (folder / first_file).exists():
        sys.exit(f"{folder / first_file} is already recorded")
    return folder


@contextlib.contextmanager
def neutral_folder(name):
    folder = NEUTRAL / name
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def changes(old, new, *, additions=False, ignored=(), at=""):
    """Each place where `new` differs from `old`. With `additions`, an object may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        found = [] if additions else [f"{at}.{key} is new" for key in new if key not in old]
        for key in old:
            if key not in new:
                found.append(f"{at}.{key} is gone")
            elif key not in ignored:
                found += changes(old[key], new[key], additions=additions, ignored=ignored, at=f"{at}.{key}")
        return found
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [
            change
            for index, pair in enumerate(zip(old, new, strict=True))
            for change in changes(*pair, additions=additions, ignored=ignored, at=f"{at}[{index}]")
        ]
    # Maths libraries differ in their last digits.
    same = new == (pytest.approx(old, rel=1e-9) if isinstance(old, float) else old)
    return [] if same else [f"{at} was {old!r:.200} and is {new!r:.200}"]


def key_paths(value, at=""):
    """The path of every key in a JSON value, with the type of what it holds."""
    if isinstance(value, dict):
        return {at + "{}"}.union(*(key_paths(item, f"{at}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return {at + "[]"}.union(*(key_paths(item, at + "[]") for item in value))
    return {f"{at}: {type(value).__name__}"}
