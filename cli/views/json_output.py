"""What `--json` prints."""

import json
from collections.abc import Iterable

from pydantic import BaseModel


def print_json(value: BaseModel | Iterable[BaseModel] | dict[str, bool]) -> None:
    if isinstance(value, BaseModel):
        plain: object = value.model_dump(mode="json")
    else:
        plain = value if isinstance(value, dict) else [item.model_dump(mode="json") for item in value]
    print(json.dumps(plain, indent=2), flush=True)
