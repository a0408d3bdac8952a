"""Models that are exactly one of several kinds: a job, a source and a probe."""

from enum import Enum
from functools import cache
from typing import Any, Self, get_args

from pydantic import model_validator

from drillyard.spec.model import Model, exactly_one


class RunsOn(Enum):
    """The host that does a kind's work, and from which its paths and addresses must be reachable."""

    WORKER = "worker"
    INJECTOR = "injector"


class NotSecret:
    """Marks a setting that is never searched for secrets, such as a query, in which `token=` is ordinary text."""


class OneOfKinds(Model):
    """Each field that is annotated with a `RunsOn` declares a kind. A file must set exactly one of those fields."""

    @classmethod
    def kinds(cls) -> dict[str, RunsOn]:
        return _declared_kinds(cls)

    @classmethod
    def settings_without_secrets(cls) -> set[tuple[str, str]]:
        """The kind and the name of each setting that is marked `NotSecret`."""
        return {
            (kind, name)
            for kind in cls.kinds()
            for model in get_args(cls.model_fields[kind].annotation)
            for name, field in getattr(model, "model_fields", {}).items()
            if NotSecret in field.metadata
        }

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        exactly_one(self, *self.kinds())
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in self.kinds() if getattr(self, kind) is not None)

    @property
    def settings(self) -> Any:
        """The value of the field that `kind` names."""
        return getattr(self, self.kind)

    @property
    def runs_on(self) -> RunsOn:
        return self.kinds()[self.kind]


@cache
def _declared_kinds(model: type[Model]) -> dict[str, RunsOn]:
    return {
        name: mark for name, field in model.model_fields.items() for mark in field.metadata if isinstance(mark, RunsOn)
    }
