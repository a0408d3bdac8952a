"""The drills and targets that come with Drillyard."""

from pathlib import Path

from drillyard.targets.procurement import catalog

TARGETS: tuple[str, ...] = catalog.TARGETS
target = catalog.target


def drills() -> dict[str, Path]:
    """Drills and suites, by the names that `run` takes."""
    found = {
        path.relative_to(catalog.DRILLS).with_suffix("").as_posix(): path for path in catalog.DRILLS.rglob("*.yaml")
    }
    return dict(sorted(found.items()))
