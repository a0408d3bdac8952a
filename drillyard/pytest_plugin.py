"""The `drillyard_explore` fixture. pytest loads this file in every project that has Drillyard, so it imports little."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import pytest

if TYPE_CHECKING:
    from drillyard.records.result import Result

_Word = str | os.PathLike[str]


class _Explore(Protocol):
    def __call__(self, command: Sequence[_Word], *options: _Word, env: Mapping[str, str] | None = None) -> "Result": ...


@pytest.fixture
def drillyard_explore(tmp_path: Path) -> _Explore:
    """Runs `drillyard explore OPTIONS -- COMMAND`, and returns its result. Write `assert result.ok`."""

    def explore(command: Sequence[_Word], *options: _Word, env: Mapping[str, str] | None = None) -> "Result":
        from drillyard.records.result import Result
        from drillyard.report import text

        __tracebackhide__ = True
        if isinstance(command, str):
            pytest.fail('give drillyard_explore the command as a list, as in ["python", "app.py"]')
        words: list[_Word] = ["explore", "--json", "--out", tmp_path / "findings", *options, "--", *command]
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "drillyard", *words],
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        ) as process:
            try:
                printed, _ = process.communicate()
            except BaseException:
                # The test was interrupted or timed out. SIGTERM makes the command undo its faults first.
                process.terminate()
                process.communicate()
                raise
        if not printed:
            pytest.fail(f"drillyard explore exited with {process.returncode}. The captured stderr says why.")
        result = Result.model_validate_json(printed)
        print("\n".join(text.lines(result)))
        return result

    return explore
