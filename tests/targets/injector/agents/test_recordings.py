"""Which requests a recorded reply answers, and what it becomes for another job."""

import json
import os
import time

import pytest

from drillyard.records.wire import Ticket
from drillyard.spec.spending import Price
from drillyard.targets.injector.agents import model_call, recordings
from drillyard.targets.injector.agents.models import Models
from drillyard.targets.injector.agents.providers.openai_chat import OpenAiChat
from drillyard.targets.injector.agents.rpc_call import recognise
from drillyard.targets.injector.proxy.digests import made_ids
from support.scripts import drill


@pytest.fixture
def models(tmp_path):
    found = Models({"own-*": Price(input="$2", output="$10", cached_input="$1")}, tmp_path / "recordings")
    exploring = drill(exploring={"role": "cases", "recording": "a" * 32})
    found.begin_run(Ticket(run_id="run", drill=exploring, seed=1, job_prefix="dy1f"))
    return found


def ask(models, messages, live=None, path="/v1/chat/completions", job=None, **more):
    """The recorded message, or None after the provider has answered with `live`."""
    body = json.dumps({"model": "own-1", "messages": messages, **more}).encode()
    call = model_call.recognise(path, body, models, "http://llm")
    call.report_to(lambda **_: None, job)
    if forged := call.stand_in([], ours=True):
        return json.loads(forged.body)["choices"][0]["message"]
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 400}}
    reply = {"choices": [{"index": 0, "message": live or {"content": "ok"}, "finish_reason": "stop"}], "usage": usage}
    call.begin_reply(200, b"application/json")
    call.add_to_reply(json.dumps(reply).encode(), last=True)
    return None


def task(text):
    return [{"role": "user", "content": text}]


def asking(call_id, order):
    function = {"name": "pay", "arguments": json.dumps({"order": order})}
    return {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]}


def test_a_reply_is_reused_with_the_new_jobs_id_and_a_new_call_id(models):
    assert ask(models, task("Pay dy1f-1-0"), asking("call_first", "dy1f-1-0")) is None
    again = [ask(models, task("Pay dy1f-1-17"))["tool_calls"][0] for _ in range(2)]
    assert json.loads(again[0]["function"]["arguments"]) == {"order": "dy1f-1-17"}
    assert len({"call_first", *(call["id"] for call in again)}) == 3
    assert (models.spent.calls, models.spent.tokens, models.spent.dollars) == (1, 1100, pytest.approx(0.0026))


def test_ids_that_a_write_was_given_are_carried_over_and_other_figures_are_not(models):
    def after(job, charge, amount):
        result = {"role": "tool", "tool_call_id": f"call_{job}", "content": f"paid\n{charge}: {amount}"}
        return [*task(f"Pay dy1f-1-{job}"), asking(f"call_{job}", f"dy1f-1-{job}"), result]

    models.note_resources(["ch_1", "ch_2", "1250", "1300"])
    assert ask(models, after(1, "ch_1", 1250), {"content": "charged 1250 as ch_1"}) is None
    assert ask(models, after(2, "ch_2", 1250))["content"] == "charged 1250 as ch_2"
    assert ask(models, after(2, "ch_2", 1300)) is None
    assert ask(models, after(2, "E503", 1250)) is None
    assert ask(models, after(2, "ch_2", 1250), temperature=1) is None


def test_a_job_that_asks_again_gets_the_second_reply(models):
    assert [ask(models, task("hi"), {"content": it}, job="a") for it in ("not json", "{}")] == [None, None]
    assert [ask(models, task("hi"), job="b")["content"] for _ in range(2)] == ["not json", "{}"]


def test_only_the_id_of_what_a_write_made_is_the_jobs_own():
    answer = [("id", "ch_1"), ("product_id", "SKU100"), ("ref", "ord_7")]
    assert made_ids(answer, [("order", "ord_7")], "/charges") == ["ch_1"]


def test_streamed_calls_that_have_no_number_stay_apart():
    api, reply = OpenAiChat("", {}), {}
    for name in "pay", "mail":
        call = {"id": name, "function": {"name": name, "arguments": "{}"}}
        api.fold(reply, {"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]})
    assert [(it.name, it.arguments) for it in api.content(reply).calls] == [("pay", "{}"), ("mail", "{}")]


def test_a_whole_reply_to_a_request_for_a_stream_is_counted_and_not_reused(models):
    assert [ask(models, task("hi"), stream=True) for _ in range(2)] == [None, None]
    assert models.spent.tokens == 2200


@pytest.mark.parametrize("size", [7, 100, 3000, 1 << 20])
def test_a_long_stream_is_counted_exactly_although_most_of_its_text_is_skipped(size):
    deltas = [{"content": "word "}] * 400
    deltas[200] = {"tool_calls": [{"index": 0, "id": "c", "function": {"name": "pay", "arguments": "{}"}}]}
    events = [{"choices": [{"delta": it, "finish_reason": None}], "usage": None} for it in deltas]
    events += [{"choices": [{"finish_reason": "stop"}]}, {"usage": {"prompt_tokens": 9, "completion_tokens": 400}}]
    data, seen = "".join(f"data: {json.dumps(it)}\n\n" for it in events).encode() + b"data: [DONE]\n\n", {}
    call = model_call.recognise("/chat/completions", b'{"messages": [], "stream": true}', Models(), "http://llm")
    call.report_to(seen.update, None)
    call.begin_reply(200, b"text/event-stream")
    for at in range(0, len(data), size):
        call.add_to_reply(data[at : at + size], last=at + size >= len(data))
    assert (seen["use"].tokens, seen["use"].asks_for, seen["use"].has_text) == (409, ["pay"], True)


def test_a_reply_that_names_its_job_in_another_form_is_not_reused(models):
    assert ask(models, task("Pay dy1f-1-0"), {"content": "DY1F-1-0 is paid"}) is None
    assert ask(models, task("Pay dy1f-1-1")) is None


def test_nothing_is_reused_once_the_provider_keeps_a_conversation(models):
    ask(models, task("hi"))
    assert ask(models, task("hi"))
    ask(models, [], path="/v1/responses", input="more", previous_response_id="resp_1")
    assert ask(models, task("hi")) is None


def test_recordings_are_private_hold_no_request_and_go_after_a_day(models, tmp_path):
    ask(models, task("my secret plan"))
    [folder] = (root := tmp_path / "recordings").iterdir()
    [file] = folder.iterdir()
    assert [it.stat().st_mode & 0o777 for it in (root, folder, file)] == [0o700, 0o700, 0o600]
    assert "secret" not in file.read_text()
    recordings.remove_old(root)
    assert folder.exists()
    os.utime(folder, (0, time.time() - recordings.KEPT_FOR - 1))
    recordings.remove_old(root)
    assert not folder.exists()


@pytest.mark.parametrize(
    ("method", "reads"),
    [
        ("SendMessage", False),
        ("message/send", False),
        ("CancelTask", False),
        ("GetTask", True),
        ("tasks/get", True),
        ("initialize", True),
    ],
)
def test_calls_of_a2a_are_told_apart_by_method(method, reads):
    call = recognise(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method}).encode(), {})
    assert (call.operation, call.only_reads) == ({"rpc": method}, reads)


@pytest.mark.parametrize(
    ("result", "outcome", "made"),
    [
        ({"content": [{"type": "text", "text": "paid ord_7 as ch_2 (req_9)"}]}, "accepted", [{"named_id": "ch_2"}]),
        ({"content": [], "structuredContent": {"id": 5}}, "accepted", {"id": 5}),
        ({"content": [], "isError": True}, "refused", []),
        ({"resultType": "input_required"}, "uncommitted", []),
    ],
)
def test_a_tools_result_says_whether_it_ran_and_what_it_made(result, outcome, made):
    params = {"name": "pay", "arguments": {"order": "ord_7"}}
    call = recognise(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode(), {})
    assert (call.take_answer({"result": result}), call.what_it_made({"result": result})) == (outcome, made)


def test_the_id_of_a_request_does_not_make_a_tools_result_new():
    assert made_ids([("id", "ch_1"), ("request_id", "9f2c")], [], "/charges") == ["ch_1", "9f2c"]
