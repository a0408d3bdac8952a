"""The protocols that a link can read, one folder each. `spec/protocols.py` describes what each can do."""

from drillyard.targets.injector.protocols.http.reader import Http
from drillyard.targets.injector.protocols.mcp_stdio.reader import McpStdio
from drillyard.targets.injector.protocols.nats.reader import Nats
from drillyard.targets.injector.protocols.postgres.reader import Postgres
from drillyard.targets.injector.protocols.tcp.reader import Tcp

READERS: dict[str, type[Tcp]] = {
    "tcp": Tcp,
    "http": Http,
    "nats": Nats,
    "postgres": Postgres,
    "mcp-stdio": McpStdio,
}
