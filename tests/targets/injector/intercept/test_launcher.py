import subprocess
import sys

from drillyard.targets.injector.backends.process.intercepted import LAUNCHER


def test_the_kernels_way_works_on_a_python_that_lacks_pidfd_open():
    run = f"import os, runpy; vars(os).pop('pidfd_open', None); runpy.run_path({LAUNCHER[-1]!r}, run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", run], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
