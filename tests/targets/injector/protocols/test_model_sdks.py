"""Every `model` fault, as the providers' own SDKs meet it."""

import asyncio
import json
from typing import get_args

import pytest

from drillyard.spec.faults.agent import MODEL_ERRORS, ModelFailure
from support.agents import client
from support.links import eventually, still_waiting

OPENAI_ERRORS = ["RateLimitError", "InternalServerError", "InternalServerError", "BadRequestError"]
ERRORS = {
    "chat": zip(OPENAI_ERRORS, [429, 503, 500, 400], strict=True),
    "responses": zip(OPENAI_ERRORS, [429, 503, 500, 400], strict=True),
    "anthropic": [
        ("RateLimitError", 429),
        ("OverloadedError", 529),
        ("InternalServerError", 500),
        ("BadRequestError", 400),
    ],
    "gemini": [("ClientError", 429), ("ServerError", 503), ("ServerError", 500), ("ClientError", 400)],
    "ollama": [("ResponseError", 429), ("ResponseError", 503), ("ResponseError", 500), ("ResponseError", 400)],
}
FINISHES = {
    # As usual, when truncated, when refused, and when the stream ends early.
    "chat": ("stop", "length", "refusal", None),
    "responses": ("completed", "max_output_tokens", "refusal", "response.output_text.delta"),
    "anthropic": ("end_turn", "max_tokens", "refusal", None),
    "gemini": ("STOP", "MAX_TOKENS", "SAFETY", None),
    "ollama": ("stop", "length", "stop", None),
}
IN_A_STREAM = {"chat": "APIError", "anthropic": "APIStatusError", "gemini": "ServerError", "ollama": "ResponseError"}
BROKEN_CONNECTION = ("APIConnectionError", "RemoteProtocolError", "ReadError")
ARGUMENTS = {"order": "run7-1-4", "amount": 1250}


@pytest.mark.parametrize("api", ERRORS)
async def test_each_fault_gives_the_sdks_own_exception_or_reply(api, model, open_link):
    rig, errors = await open_link("http", model.address), dict(zip(MODEL_ERRORS, ERRORS[api], strict=True))
    usual, truncated, refused, unfinished = FINISHES[api]
    rig.record_calls()

    async def under(does, stream, paid=True):
        rig.add("model", key=does, does=does, match={"after_tool": "pay", "turn": 2} if paid else {"turn": 1})
        answer = asyncio.create_task(ask(stream=stream, paid=paid))
        if does == "stall":
            await eventually(lambda: rig.hits[does])
            assert await still_waiting(answer)
            rig.remove(does)
        await answer
        rig.remove(does)
        assert [hit.job for hit in rig.hits.pop(does)] == ["run7-1-4"], (does, answer.result())
        tried.add(does)
        return answer.result()

    def said(answer):
        return answer.get("text"), answer.get("finish")

    async with client("sdks", "model_sdks.py", api, f"http://{rig.address}") as ask:
        for stream in False, True:
            tried, before = set(), model.usage["tokens"]
            first, second = await ask(stream=stream, paid=False), await ask(stream=stream, paid=True)
            assert (json.loads(first["calls"][0][1]), said(second)) == (ARGUMENTS, ("charged 1250", usual))
            used = [call.use for call in rig.calls[-2:]]
            assert [(it.tokens, it.asks_for, it.streamed) for it in used] == [
                (first["tokens"], ["pay"], stream),
                (second["tokens"], [], stream),
            ]
            assert sum(it.tokens for it in used) == model.usage["tokens"] - before
            assert all((it.dollars is None) if api == "ollama" else 0 < it.dollars < 0.01 for it in used)

            for does, (name, status) in errors.items():
                assert await under(does, stream) == {"error": name, "status": status}
            assert said(await under("truncated", stream)) == ("charged 12", truncated)
            assert said(await under("empty", stream)) == ("", usual)
            assert (await under("refusal", stream))["finish"] == refused
            assert (await under("cut_stream", stream))["error"] in BROKEN_CONNECTION
            assert (await under("stall", stream))["error"] in BROKEN_CONNECTION
            short, failed = await under("short_stream", stream), await under("stream_error", stream)
            if stream:
                assert said(short) == ("charged 12", unfinished)
                assert (
                    failed["error"] == IN_A_STREAM[api]
                    if api in IN_A_STREAM
                    else said(failed) == ("charged 12", "error")
                )
            else:
                assert short["error"] in ("JSONDecodeError", "UnknownApiResponseError")
                assert (failed["error"], failed["status"]) == errors["server_error"]
            [(name, arguments)] = (await under("bad_arguments", stream, paid=False))["calls"]
            assert name == "pay" and (not arguments.endswith("}") or list(json.loads(arguments)) == ["input"])
            assert [name for name, _ in (await under("unknown_tool", stream))["calls"]] == ["look_up_records"]
            [(name, arguments)] = (await under("repeat_call", stream))["calls"]
            assert (name, json.loads(arguments)) == ("pay", ARGUMENTS)
            assert (await under("truncated", stream, paid=False))["finish"] == truncated
            assert tried == set(get_args(ModelFailure))
            assert said(await ask(stream=stream, paid=True)) == ("charged 1250", usual)
    assert sum(call.use.tokens for call in rig.calls) == model.usage["tokens"]
