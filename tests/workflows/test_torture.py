import subprocess
import sys
from pathlib import Path

TORTURE = Path(__file__).parents[2] / "benchmarks" / "torture.py"


def test_a_slice_of_the_torture_does_no_harm():
    command = [sys.executable, TORTURE, "--crashes", "4", "--stacks", "1", "--untimed"]

    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "4 crashes" in done.stdout
