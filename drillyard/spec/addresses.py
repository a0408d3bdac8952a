"""Network addresses. One that holds a `${NAME}` is checked once its value is known."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator


def split(address: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):(\d{1,5})", address)
    if not found or int(found[3]) > 65535:
        raise ValueError(f"{address!r} is not an address: write HOST:PORT, as in 127.0.0.1:9000")
    return found[1] or found[2], int(found[3])


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def check_address(address: str) -> str:
    # `{replica}` in a process's address is filled in later, too.
    if "{" not in address:
        split(address)
    return address


def check_url(url: str) -> str:
    if url.startswith("${"):
        return url
    try:
        parts = urlsplit(re.sub(r"\$?\{[^{}]*\}", "1", url))
        valid = parts.scheme in ("http", "https") and parts.hostname and ("{" in url or parts.port != 0)
    except ValueError:
        valid = False
    if not valid:
        raise ValueError(
            "is not a URL that starts with http:// or https://. Write it as in http://127.0.0.1:8000/orders"
        )
    return url


Address = Annotated[str, AfterValidator(check_address)]
Url = Annotated[str, AfterValidator(check_url)]
