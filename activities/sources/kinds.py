"""The tables of source and probe kinds. Their keys are the kinds that `spec.sources` declares."""

from typing import Any

from drillyard.activities.sources import command, file, http, jetstream, kafka, prometheus, redis
from drillyard.activities.sources.client import ProbeClient, SourceClient
from drillyard.activities.sources.sql.client import SqlClient

SOURCES: dict[str, type[SourceClient[Any]]] = {
    "file": file.FileClient,
    "sql": SqlClient,
    "http": http.HttpClient,
    "redis": redis.RedisClient,
    "command": command.CommandClient,
}
PROBES: dict[str, type[ProbeClient[Any]]] = {
    "sql": SqlClient,
    "http": http.HttpClient,
    "command": command.CommandClient,
    "prometheus": prometheus.PrometheusClient,
    "jetstream": jetstream.JetStreamClient,
    "kafka": kafka.KafkaClient,
    "redis": redis.RedisClient,
}
