"""The worker's log, on stderr: lines of text, or one JSON object a line."""

import json
import logging
from datetime import UTC, datetime

from drillyard.system.terminal import escape_controls


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return escape_controls(super().format(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        # Temporal's SDK adds these to what is logged from a workflow or an activity.
        context = getattr(record, "temporal_activity", None) or getattr(record, "temporal_workflow", None)
        if context and "workflow_id" in context:
            entry["run_id"] = context["workflow_id"]
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def configure(as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else _Text("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    # Other libraries log the addresses that they call at INFO, and a target's address may hold a secret.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("drillyard").setLevel(logging.INFO)
    logging.captureWarnings(True)
