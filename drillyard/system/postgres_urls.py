"""PostgreSQL URLs as libpq and hosting services write them, for asyncpg."""

from typing import Any
from urllib.parse import parse_qsl, urlencode

_FOR_OTHER_CLIENTS = {
    *("channel_binding", "gssdelegation", "gssencmode", "load_balance_hosts", "require_auth", "requirepeer"),
    *("keepalives", "keepalives_count", "keepalives_idle", "keepalives_interval", "tcp_user_timeout"),
    *("sslcertmode", "sslcompression", "sslcrldir", "sslkeylogfile", "sslsni"),
    *("client_encoding", "fallback_application_name", "max_protocol_version", "min_protocol_version"),
    *("connection_limit", "pgbouncer", "pool_timeout", "socket_timeout", "statement_cache_size"),
}
"""asyncpg would send these to the server as settings, which refuses them."""
_RENAMED = {"hostaddr": "host", "schema": "search_path"}


def connection_arguments(url: str) -> dict[str, Any]:
    """Raises ValueError."""
    address, _, query = url.partition("?")
    given = {_RENAMED.get(name, name): value for name, value in parse_qsl(query) if name not in _FOR_OTHER_CLIENTS}
    arguments: dict[str, Any] = {}
    try:
        if (seconds := int(given.pop("connect_timeout", "0"))) > 0:
            arguments["timeout"] = seconds
    except ValueError:
        raise ValueError("the URL's connect_timeout must be a whole number of seconds") from None
    if given.get("sslrootcert") == "system":
        del given["sslrootcert"]
        arguments["ssl"] = True
    return {"dsn": f"{address}?{urlencode({'application_name': 'drillyard'} | given)}", **arguments}
