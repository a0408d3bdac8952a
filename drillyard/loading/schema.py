"""JSON Schemas of the files, for an editor's completion. Loading a file checks more than these can."""

import ast
import inspect
import itertools
from collections.abc import Iterator
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from drillyard.loading.files import SuiteFile
from drillyard.spec.drill import Drill
from drillyard.spec.model import Model
from drillyard.spec.target import Target

_MODELS: dict[str, type[Model]] = {"drill": Drill, "target": Target, "suite": SuiteFile}


def schema(kind: str) -> dict[str, Any]:
    """`kind` is drill, target or suite."""
    return {"$schema": _AsWritten.schema_dialect, **_MODELS[kind].model_json_schema(schema_generator=_AsWritten)}


class _AsWritten(GenerateJsonSchema):
    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        # A number in a file is taken as text wherever text is wanted.
        return {**super().str_schema(schema), "type": ["string", "number", "boolean"]}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        # A default is held in seconds or as a fraction, which is not how a file writes it.
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        generated = super().model_schema(schema)
        for name, text in _field_docstrings(schema["cls"]):
            if name in generated.get("properties", {}):
                generated["properties"][name]["description"] = text
        return generated


def _field_docstrings(model: type) -> Iterator[tuple[str, str]]:
    """Pydantic can read these itself, but would do so at every import."""
    for base in model.__mro__[: model.__mro__.index(Model)]:
        definition = ast.parse(inspect.getsource(base)).body[0]
        for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    yield name, text
