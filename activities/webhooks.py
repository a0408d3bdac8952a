"""Tells a webhook how a scheduled run ended. A webhook's URL is a secret, so workflows know only its name."""

import json
import os
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import assert_never

import aiohttp
from pydantic import JsonValue
from temporalio import activity
from temporalio.exceptions import ApplicationError

from drillyard.activities.runtime.services import Services
from drillyard.records.schedules import Delivery, Webhook
from drillyard.report import links
from drillyard.system import files

TIMEOUT_SECONDS = 10


class WebhookUrls:
    """On the local stack, the URLs that `schedule add` was given; anywhere, the worker's own variables."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "webhooks"

    def put(self, schedule: str, urls: Mapping[str, str]) -> None:
        path = self._folder / f"{schedule}.json"
        if not urls:
            path.unlink(missing_ok=True)
            return
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        files.write(path, json.dumps(dict(urls)))

    def get(self, schedule: str, webhook: Webhook) -> str | None:
        path = self._folder / f"{schedule}.json"
        kept: dict[str, str] = json.loads(path.read_text()) if path.exists() else {}
        return kept.get(webhook.name) or os.environ.get(webhook.variable)


def _body(delivery: Delivery) -> JsonValue:
    notice, dashboard = delivery.notice, Services.current().settings.ui_url
    url = dashboard and dashboard.rstrip("/") + (links.run(notice.run_id) if notice.run_id else "/schedules")
    match delivery.webhook.form:
        case "json":
            return notice.model_dump(mode="json") | {"url": url}
        case "slack":
            # Slack reads <!channel> and <url|text> unless these three characters are escaped.
            text = f"{notice.text} (delivery {notice.delivery_id}) {url or ''}".rstrip()
            return {"text": escape(text, quote=False), "mrkdwn": False}
        case unknown:
            assert_never(unknown)


@activity.defn(name="drillyard.deliver")
async def deliver(delivery: Delivery) -> None:
    name = delivery.webhook.name
    url = WebhookUrls(Services.current().settings.home).get(delivery.notice.schedule, delivery.webhook)
    if not url:
        problem = f"webhook {name} has no URL, because {delivery.webhook.variable} is not set on the worker"
        raise ApplicationError(problem, non_retryable=True)
    headers = {"X-Drillyard-Delivery": delivery.notice.delivery_id}
    # Not httpx, which logs each URL.
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS), trust_env=True) as client,
            client.post(url, json=_body(delivery), headers=headers, allow_redirects=False) as reply,
        ):
            status = reply.status
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # The error's own text may hold the URL.
        raise ApplicationError(f"webhook {name} could not be reached: {type(error).__name__}") from None
    if not 200 <= status < 300:
        final = status < 500 and status not in (408, 429)
        raise ApplicationError(f"webhook {name} answered with HTTP {status}", non_retryable=final)
