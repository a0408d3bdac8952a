"""The LangGraph and Celery example has dependencies of its own, and its run.sh runs it. These tests read its files."""

import ast
from pathlib import Path

from drillyard.loading import files
from drillyard.spec import validation

EXAMPLE = Path(__file__).parents[2] / "examples" / "langgraph_celery"


def test_its_files_validate_in_under_50_lines():
    drill = files.load(EXAMPLE / "drill.yaml")
    validation.check(drill, drill.target)
    assert drill.load.rate * drill.baseline == drill.load.rate * drill.stages[0].duration == 100
    assert sum(len((EXAMPLE / name).read_text().splitlines()) for name in ("drill.yaml", "target.yaml")) < 50


def test_it_imports_nothing_from_drillyard():
    nodes = [node for path in EXAMPLE.glob("review/*.py") for node in ast.walk(ast.parse(path.read_text()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    packages = {module.partition(".")[0] for module in modules}
    assert {"celery", "langgraph"} <= packages
    assert "drillyard" not in packages
