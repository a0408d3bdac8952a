"""The `prometheus` probe: the one number that an instant query returns."""

import io

import httpx
from pydantic import JsonValue

from drillyard.activities.sources.client import ProbeClient, Query
from drillyard.activities.sources.formats.json_rows import parse_json
from drillyard.activities.sources.web import WebClient
from drillyard.spec.paths import pick
from drillyard.spec.sources import Prometheus


class PrometheusClient(WebClient, ProbeClient[Prometheus]):
    async def value(self, settings: Prometheus, query: Query) -> JsonValue:
        url = httpx.URL(settings.url)
        path = url.path.rstrip("/").removesuffix("/api/v1/query") + "/api/v1/query"
        url = url.copy_with(path=path).copy_add_param("query", settings.query)
        reply = await self.get(url, {}, body := io.BytesIO())
        if "json" not in reply.headers.get("content-type", ""):
            raise ValueError(
                f"the server answered with HTTP {reply.status_code} and no JSON. "
                "Check that `url` is the address of a Prometheus server"
            )
        answer = parse_json(body.getvalue().decode())
        if pick(answer, "$.status") != "success":
            raise ValueError(f"Prometheus refused the query: {pick(answer, '$.error')}")
        for warning in answer.get("warnings") or ():
            query.warn(f"Prometheus warned: {warning}")
        result_type, result = pick(answer, "$.data.resultType"), pick(answer, "$.data.result")
        if result_type == "scalar":
            return pick(result, "$[1]")
        if result_type != "vector" or not isinstance(result, list):
            raise ValueError(f"the query returned a {result_type}, but a probe needs one number")
        if len(result) != 1:
            advice = "Wrap the query in sum() or max()" if result else "If no series means zero, add `or vector(0)`"
            raise ValueError(f"the query returned {len(result)} series, but a probe needs exactly one. {advice}")
        if isinstance(result[0], dict) and "histogram" in result[0]:
            raise ValueError(
                "the query returned a native histogram, but a probe needs one number. "
                "Wrap it in histogram_quantile(), histogram_count() or histogram_sum()"
            )
        return pick(result, "$[0].value[1]")
