"""pyproject.toml lists exactly the packages that the source imports."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import drillyard

ROOT = Path(__file__).parents[2]
# The standard library's zoneinfo reads this package on hosts that have no time zone files.
USED_WITHOUT_IMPORT = {"tzdata"}
# pydantic requires one exact version of the first. Only pytest loads the file that imports the second.
BROUGHT_BY_OTHERS = {"pydantic_core", "pytest"}


def normalised(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def declared():
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return {normalised(re.match(r"[\w.-]+", each)[0]): each for each in requirements}


def imported():
    """For each third-party package that the source imports, the distributions that provide it."""
    # rglob does not follow the symlinks in drillyard/, so each entry is searched on its own.
    entries = list(Path(drillyard.__file__).parent.iterdir())
    files = [file for entry in entries for file in (entry, *entry.rglob("*.py")) if file.suffix == ".py"]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    packages = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"drillyard"}
    providers = packages_distributions()
    return {package: set(map(normalised, providers[package])) for package in packages}


def test_every_dependency_is_imported():
    assert set(declared()).difference(*imported().values()) == USED_WITHOUT_IMPORT


def test_every_imported_package_is_a_dependency():
    dependencies = set(declared())
    assert {name for name, providers in imported().items() if not providers & dependencies} == BROUGHT_BY_OTHERS


def test_every_dependency_has_a_lower_bound():
    assert [requirement for requirement in declared().values() if ">=" not in requirement] == []
