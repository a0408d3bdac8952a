"""Just enough of SQL to tell statements apart, know a write or a commit, and leave the literals out."""

import glob
import re
from functools import lru_cache
from typing import Literal, NamedTuple

from drillyard.targets.injector.proxy.message import text

MAX_SQL = 16 << 10
_MAX_PATTERN = 300
_LITERAL = "\0"
_TOKEN = re.compile(
    r"""(?P<space>(?:\s|--[^\n]*|/\*.*?(?:\*/|\Z))+)
      | (?P<literal>[eE]'(?:[^'\\]|\\.?|'')*+'? | [bBxXnN]?'(?:[^']|'')*+'?
          | \$(?P<tag>(?:[^\W\d]\w*)?)\$.*?(?:\$(?P=tag)\$|\Z) | \.?\d[\w.]*)
      | "[^"]*"? | \$\d+ | \w[\w$]* | .""",
    re.VERBOSE | re.DOTALL,
)
_LISTS = re.compile(r"\0(?: ?, ?\0)+"), re.compile(r"(?<=\(\0\))(?: ?, ?\(\0\))+")
_WRITE = re.compile(
    r"(?:insert|update|delete|merge|truncate|call|create|alter|drop)\b|copy\b.*\bfrom stdin\b"
    r"|with\b.*[()] ?(?:insert into|update|delete from|merge into)\b",
    re.IGNORECASE,
)
_ADDS = re.compile(
    r"\binsert into\b(?!.*\bdo update\b)|^copy\b|\bset\b.*?(\w+)\"? ?= ?\(?(?:\"?\w+\"?\.)?\"?\1\"? ?(?:[-+*/]|\|\|)",
    re.IGNORECASE,
)
"""It makes a new row, or changes a column by an amount, as in `SET balance = balance - 5`."""
_OPAQUE_WRITE = re.compile(r"(?:call|merge|select)\b", re.IGNORECASE)
Control = Literal["begin", "commit", "rollback", "savepoint", "release", "rollback to"]
_CONTROLS: dict[Control, re.Pattern[str]] = {
    "begin": re.compile(r"(?:begin|start transaction)\b", re.IGNORECASE),
    "commit": re.compile(r"(?:commit|end)\b", re.IGNORECASE),
    "rollback": re.compile(r"(?:rollback|abort)\b(?!.*\bto\b)", re.IGNORECASE),
    "rollback to": re.compile(r"rollback\b", re.IGNORECASE),
    "savepoint": re.compile(r"savepoint\b", re.IGNORECASE),
    "release": re.compile(r"release\b", re.IGNORECASE),
}


class Statement(NamedTuple):
    text: str
    """Without comments, and with single spaces."""
    label: str
    pattern: str
    write: bool
    control: Control | None
    literals: tuple[str, ...]
    repeat: Literal["unknown", "harmless", "adds"]
    """What running it twice does, if it changes a row each time."""

    @property
    def savepoint(self) -> str:
        """The name that a statement about a savepoint ends with."""
        return self.text[:-1].rpartition('"')[2] if self.text.endswith('"') else self.text.rpartition(" ")[2].lower()


@lru_cache(maxsize=256)
def statements(sql: bytes) -> tuple[Statement, ...]:
    found: list[Statement] = []
    plain: list[str] = []
    masked: list[str] = []
    for token in _TOKEN.finditer(text(sql)):
        if token[0] == ";":
            found.append(_statement(plain, masked, whole=True))
            plain, masked = [], []
        else:
            plain.append(" " if token["space"] else token[0])
            masked.append(_LITERAL if token["literal"] else plain[-1])
    found.append(_statement(plain, masked, whole=len(sql) < MAX_SQL))
    return tuple(statement for statement in found if statement.text)


def _statement(plain: list[str], masked: list[str], *, whole: bool) -> Statement:
    shape = " ".join("".join(masked).split())
    # The same statement comes with lists of any length.
    general = _LISTS[1].sub("", _LISTS[0].sub(_LITERAL, shape))
    pattern = glob.escape(general[:_MAX_PATTERN]).replace(_LITERAL, "*")
    return Statement(
        text=" ".join("".join(plain).split()),
        label=shape.replace(_LITERAL, "?"),
        pattern=pattern if whole and len(general) <= _MAX_PATTERN else pattern + "*",
        write=_WRITE.match(shape) is not None,
        control=next((control for control, known in _CONTROLS.items() if known.match(shape)), None),
        literals=tuple(word for word, mask in zip(plain, masked, strict=True) if mask == _LITERAL),
        repeat="adds" if _ADDS.search(shape) else "unknown" if _OPAQUE_WRITE.match(shape) else "harmless",
    )
