"""Queries a SQLite file that the system may be writing to."""

import re
import sqlite3
import time
from contextlib import closing
from urllib.parse import unquote

from drillyard.activities.sources.client import NotCreatedYet, OutOfReach, Query
from drillyard.activities.sources.formats.rows import Numbered
from drillyard.activities.sources.sql.statements import rows_of, with_run_started

_QUOTED = r"""'[^']*' | "[^"]*" | `[^`]*` | \[[^\]]*\]"""


def rows(dsn: str, sql: str, query: Query) -> Numbered:
    """Blocks."""
    name = unquote(dsn.partition("?")[0].removeprefix("sqlite:///"))
    if not dsn.startswith("sqlite:///") or name in ("", ":memory:"):
        raise ValueError("`dsn` must name a file, as in sqlite:///app.db or sqlite:////var/lib/shop/app.db")
    if not (path := (query.folder / name).absolute()).exists():
        raise NotCreatedYet(f"{path} does not exist")
    if re.match(r"\s*(insert|update|delete|replace|create|drop|alter|attach|vacuum|pragma)\b", sql, re.IGNORECASE):
        raise ValueError("the query must be a SELECT, because Drillyard only reads")
    deadline, statement = time.monotonic() + query.timeout, with_run_started(sql, str(int(query.run_started)), _QUOTED)
    try:
        connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", query.timeout, uri=True, check_same_thread=False)
        with closing(connection):
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
            connection.text_factory = lambda text: text.decode(errors="replace")
            # Without a write-ahead log, a reader locks the system's writers out. The copy makes that brief.
            connection.execute(f"create temp table drillyard_rows as {statement}")
            cursor = connection.execute("select * from temp.drillyard_rows")
            # The copy calls a second `id` by the name `id:1`.
            yield from rows_of([re.sub(r":\d+$", "", column[0]) for column in cursor.description], cursor)
    except sqlite3.Error as error:
        raise _failure(error) from None


def _failure(error: sqlite3.Error) -> Exception:
    code = getattr(error, "sqlite_errorname", "")
    if code == "SQLITE_READONLY_ROLLBACK":
        return OutOfReach("a writer died in a transaction, and only a program that may write can roll that back")
    if str(error).startswith("no such table"):
        return NotCreatedYet(str(error))
    return (OutOfReach if code.startswith(("SQLITE_BUSY", "SQLITE_INTERRUPT")) else ValueError)(str(error))
