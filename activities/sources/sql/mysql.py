"""Queries MySQL or MariaDB in a read-only session."""

import math
import ssl
from contextlib import closing, suppress
from typing import Any, cast
from urllib.parse import parse_qsl, unquote, urlsplit

from drillyard.activities.sources.client import NotCreatedYet, OutOfReach, Query
from drillyard.activities.sources.formats.rows import Numbered
from drillyard.activities.sources.sql.statements import rows_of, with_run_started

_QUOTED = r"""'(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*" | `[^`]*` | \#[^\n]*"""
_NO_SUCH_TABLE, _CLIENT_ERRORS = 1146, range(2000, 3000)
_TLS_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")


def rows(dsn: str, sql: str, query: Query) -> Numbered:
    """Blocks."""
    import pymysql  # Few workers need it.

    try:
        with closing(pymysql.connect(**_arguments(dsn, query), cursorclass=pymysql.cursors.SSCursor)) as connection:
            cursor = connection.cursor()
            # For the session, since a statement such as DROP would end a read-only transaction and then run.
            cursor.execute("set session transaction read only")
            if "MariaDB" in connection.get_server_info():
                cursor.execute(f"set max_statement_time = {query.timeout}")
            else:
                cursor.execute(f"set max_execution_time = {math.ceil(query.timeout * 1000)}")
            cursor.execute(with_run_started(sql, f"from_unixtime({int(query.run_started)})", _QUOTED))
            if not cursor.description:
                raise ValueError("the query must be a SELECT, because Drillyard only reads")
            try:
                yield from rows_of([column[0] for column in cursor.description], cursor)
            finally:
                # The driver would otherwise read the rest of an abandoned result, from a closed connection.
                with suppress(AttributeError):
                    cast(Any, cursor)._result.unbuffered_active = False
    except pymysql.MySQLError as error:
        code, text = error.args[0], str(error.args[-1])
        raise (NotCreatedYet if code == _NO_SUCH_TABLE else OutOfReach if code in _CLIENT_ERRORS else ValueError)(
            text
        ) from None


def _arguments(dsn: str, query: Query) -> dict[str, Any]:
    """Other parameters of the URL are for other clients."""
    url = urlsplit(dsn)
    given = {name.lower().replace("-", "_"): value for name, value in parse_qsl(url.query)}
    arguments = {
        "host": url.hostname,
        "port": url.port or 3306,
        "user": unquote(url.username or "") or None,
        "password": unquote(url.password or "").encode(),
        "database": unquote(url.path.strip("/")) or None,
        "unix_socket": given.get("unix_socket") or given.get("socket"),
        "connect_timeout": min(query.timeout, 10),
        "read_timeout": query.timeout,
        "write_timeout": query.timeout,
    }
    authority, wants_tls = given.get("ssl_ca"), given.get("ssl", given.get("tls", "")).lower() in ("true", "1")
    usual = "VERIFY_CA" if authority else "VERIFY_IDENTITY" if wants_tls else "PREFERRED"
    if (mode := given.get("ssl_mode", given.get("sslmode", usual)).upper()) not in _TLS_MODES:
        raise ValueError(f"the URL's ssl-mode must be one of {', '.join(_TLS_MODES)}")
    if mode in ("DISABLED", "PREFERRED"):
        return arguments | {"ssl_disabled": mode == "DISABLED"}
    context = ssl.create_default_context(cafile=authority and query.folder / authority)
    context.check_hostname = mode == "VERIFY_IDENTITY"
    context.verify_mode = ssl.CERT_NONE if mode == "REQUIRED" else ssl.CERT_REQUIRED
    return arguments | {"ssl": context}
