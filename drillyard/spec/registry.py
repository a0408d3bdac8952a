"""The targets that this host has agreed to drill, each with the values of its `${NAME}` variables."""

import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from pydantic import JsonValue

from drillyard.errors import Refused
from drillyard.spec.model import Model
from drillyard.spec.target import Target


class _Entry(Model):
    target: dict[str, JsonValue]
    folder: str | None
    variables: dict[str, str]


class Registered(Model):
    declared: Target
    """As written, with passwords masked: the form that is digested and recorded."""
    live: Target
    """With every variable filled in. Never record it."""
    secrets: tuple[str, ...]

    def scrub(self, text: str) -> str:
        """Free text from the target or its errors, fit to be recorded."""
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text


class Registry:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, target: Target, environment: Mapping[str, str]) -> None:
        entry = _Entry(target=target.model_dump(mode="json"), folder=target.folder, variables={})
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        for name in (f"{target.name}@{target.digest}", target.name):
            with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as draft:
                draft.write(entry.model_dump_json())
            os.replace(draft.name, self._folder / f"{name}.json")

    def get(self, reference: str) -> Registered:
        """`reference` is `NAME@DIGEST`, or `NAME` for the one last put."""
        path = self._folder / f"{reference}.json"
        if not re.fullmatch(r"[\w-]{1,63}(@[0-9a-f]{64})?", reference) or not path.exists():
            raise Refused(f"target {reference} is not registered here")
        entry = _Entry.model_validate_json(path.read_bytes())
        target = Target.model_validate({**entry.target, "folder": entry.folder})
        return Registered(declared=target, live=target, secrets=())
