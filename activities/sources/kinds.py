"""The tables of source and probe kinds. Their keys are the kinds that `spec.sources` declares."""

from typing import Any

from drillyard.activities.sources import command, file, http, jetstream, kafka, prometheus, sql
from drillyard.activities.sources.client import ProbeClient, SourceClient

SOURCES: dict[str, type[SourceClient[Any]]] = {
    "file": file.FileClient,
    "sql": sql.SqlClient,
    "http": http.HttpClient,
    "command": command.CommandClient,
}
PROBES: dict[str, type[ProbeClient[Any]]] = {
    "sql": sql.SqlClient,
    "http": http.HttpClient,
    "command": command.CommandClient,
    "prometheus": prometheus.PrometheusClient,
    "jetstream": jetstream.JetStreamClient,
    "kafka": kafka.KafkaClient,
}
