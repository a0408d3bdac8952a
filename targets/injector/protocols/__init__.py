"""The protocols that a link can read, one folder each. `spec/protocols.py` describes what each can do."""

from pkgutil import resolve_name

from drillyard.targets.injector.protocols.tcp.reader import Tcp

READERS = {
    "tcp": "tcp.reader:Tcp",
    "http": "http.reader:Http",
    "nats": "nats.reader:Nats",
    "postgres": "postgres.reader:Postgres",
    "grpc": "http.http2.reader:Http2",
    "redis": "redis.reader:Redis",
    "amqp": "amqp.reader:Amqp",
    "kafka": "kafka.reader:Kafka",
    "mcp-stdio": "mcp_stdio.reader:McpStdio",
}


def reader_of(protocol: str) -> type[Tcp]:
    """It is imported only now, because some codecs take long to load."""
    reader: type[Tcp] = resolve_name(f"{__name__}.{READERS[protocol]}")
    return reader
