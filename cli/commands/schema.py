"""`schema`."""

from enum import StrEnum
from typing import Annotated

import typer


class Kind(StrEnum):
    drill = "drill"
    target = "target"
    suite = "suite"


def schema(kind: Annotated[Kind, typer.Argument(help="The kind of file.")] = Kind.drill) -> None:
    """Print the JSON Schema of drill, target or suite files.

    Editors use it to complete and check these files.
    """
    from drillyard.client import starters

    print(starters.schema_text(kind), end="")
