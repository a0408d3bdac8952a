import subprocess
import sys

import drillyard


def test_the_public_names_are_these():
    errors = {"DrillyardError", "Invalid", "Refused", "Unavailable"}
    models = {"Authorization", "Drill", "Result", "Suite", "Target"}

    assert set(drillyard.__all__) == errors | models | {"load", "load_target", "run", "workflows"}
    assert set(drillyard.workflows.__all__) == {"DrillyardPlugin", "run_drill"}
    assert all(getattr(module, name) for module in (drillyard, drillyard.workflows) for name in module.__all__)
    assert all(issubclass(getattr(drillyard, name), drillyard.DrillyardError) for name in errors)


def test_importing_run_drill_loads_no_numerical_or_plotting_library():
    program = "import sys; from drillyard.workflows import run_drill; print(*sys.modules)"

    loaded = set(subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split())

    assert "temporalio" in loaded and not {"numpy", "scipy", "matplotlib"} & loaded


def test_importing_drillyard_loads_no_heavy_library():
    program = "import sys, drillyard; print(sorted({'pydantic', 'temporalio', 'numpy'} & set(sys.modules)))"

    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
