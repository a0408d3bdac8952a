"""Turns a path or subject that was seen into a glob that also selects those that differ from it only in their ids."""

import glob
import re

# Words, and names such as v1, s3 or v1beta2. Anything else has the look of an id.
_NAME = re.compile(r"[a-z_$.-]*|[A-Z_$-]*|[A-Za-z_.-]{1,19}|[A-Za-z]{1,8}\d|v\d+(?:\.\d+|[a-z]+\d*)?")


def generalise(name: str, separator: str) -> str:
    return separator.join(_segment(part) for part in name.split(separator))


def _segment(part: str) -> str:
    # `/orders/17:cancel` names an action after its id.
    return ":".join(glob.escape(piece) if _NAME.fullmatch(piece) else "*" for piece in part.split(":"))
