"""A scripted model, so that the examples need no account. Usage: model.py [PORT]

It speaks the APIs of OpenAI, Anthropic, Gemini and Ollama. Asked to pay an order, it calls the tool `pay` once, and
then says how that went. It never repeats a call by itself. `GET /usage` gives its own count of calls and tokens.
"""

import json
import re
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

usage = {"calls": 0, "tokens": 0}
lock = threading.Lock()
TOOL_RESULT = r'"role": "tool"|tool_result|function_call_output|functionResponse|Action Input: \{\\"order'


def decide(request):
    """The text of the reply, or the arguments of its call of `pay`."""
    said = json.dumps([request.get(field) for field in ("messages", "input", "contents")])
    in_text = "Action Input" in said and not request.get("tools")
    if re.search(TOOL_RESULT, said):
        text = "charged 1250" if re.search(r"ch_\d", said) else "the payment failed"
        return f"Thought: I know the answer\nFinal Answer: {text}" if in_text else text, None
    order = re.search(r"[Pp]ay order ([\w-]+)", said)
    if not order or not (in_text or request.get("tools")):
        return "there is nothing for me to do", None
    arguments = {"order": order[1], "amount": 1250}
    return (
        (f"Thought: I must pay\nAction: pay\nAction Input: {json.dumps(arguments)}", None)
        if in_text
        else ("", arguments)
    )


def words(text):
    return re.findall(r"\S*\s|\S+", text)


def event(data, name=None):
    return (f"event: {name}\n" if name else "") + f"data: {json.dumps(data)}\n\n"


def typed(kind, **fields):
    return event({"type": kind, **fields}, kind)


def chat(request, text, arguments, read, written):
    about = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": 1, "model": request["model"]}
    used = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    function, finish = {"name": "pay", "arguments": json.dumps(arguments)}, "tool_calls" if arguments else "stop"
    call = {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
    message = {"role": "assistant", "content": text or None, **({"tool_calls": [call]} if arguments else {})}
    yield about | {
        "object": "chat.completion",
        "usage": used,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
    }
    about["object"], deltas = "chat.completion.chunk", [{"role": "assistant"}, *({"content": it} for it in words(text))]
    if arguments:
        deltas.append({"tool_calls": [call | {"index": 0, "function": function | {"arguments": ""}}]})
        deltas += [
            {"tool_calls": [{"index": 0, "function": {"arguments": it}}]}
            for it in re.findall(".{1,7}", function["arguments"])
        ]
    for delta in [*deltas, {}]:
        yield event(about | {"choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else finish}]})
    if (request.get("stream_options") or {}).get("include_usage"):
        yield event(about | {"choices": [], "usage": used})
    yield "data: [DONE]\n\n"


def responses(request, text, arguments, read, written):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {
        "type": "message",
        "id": f"msg_{uuid.uuid4().hex}",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }
    if arguments:
        asked = {"name": "pay", "arguments": json.dumps(arguments), "call_id": f"call_{uuid.uuid4().hex}"}
        item = {"type": "function_call", "id": f"fc_{uuid.uuid4().hex}", "status": "completed", **asked}
    used = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    used |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    reply = {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": 1,
        "model": request["model"],
        "tools": [],
    }
    done = reply | {"status": "completed", "output": [item], "usage": used}
    yield done
    at = {"output_index": 0, "item_id": item["id"]}
    yield typed("response.created", response=reply | {"status": "in_progress", "output": []})
    yield typed(
        "response.output_item.added", output_index=0, item=item | ({"arguments": ""} if arguments else {"content": []})
    )
    if arguments:
        yield typed("response.function_call_arguments.delta", delta=item["arguments"], **at)
    else:
        yield typed("response.content_part.added", content_index=0, part=part | {"text": ""}, **at)
        yield from (
            typed("response.output_text.delta", content_index=0, delta=it, logprobs=[], **at) for it in words(text)
        )
    yield typed("response.output_item.done", output_index=0, item=item)
    yield typed("response.completed", response=done)


def anthropic(request, text, arguments, read, written):
    call = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": "pay", "input": arguments}
    block, stop = (call, "tool_use") if arguments else ({"type": "text", "text": text}, "end_turn")
    reply = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": request["model"]}
    used = {"input_tokens": read - 3, "cache_read_input_tokens": 3}
    yield reply | {"content": [block], "stop_reason": stop, "usage": used | {"output_tokens": written}}
    yield typed("message_start", message=reply | {"content": [], "usage": used | {"output_tokens": 1}})
    yield typed("content_block_start", index=0, content_block=block | ({"input": {}} if arguments else {"text": ""}))
    for piece in re.findall(".{1,7}", json.dumps(arguments)) if arguments else words(text):
        delta = (
            {"type": "input_json_delta", "partial_json": piece} if arguments else {"type": "text_delta", "text": piece}
        )
        yield typed("content_block_delta", index=0, delta=delta)
    yield typed("content_block_stop", index=0)
    yield typed("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": written})
    yield typed("message_stop")


def gemini(request, text, arguments, read, written):
    def reply(part, **ending):
        used = {"promptTokenCount": read} | (
            {"candidatesTokenCount": written - 2, "thoughtsTokenCount": 2} if ending else {}
        )
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, **ending}], "usageMetadata": used}

    call = {"functionCall": {"name": "pay", "args": arguments}}
    yield reply(call if arguments else {"text": text}, finishReason="STOP")
    yield from (event(reply({"text": it})) for it in words(text))
    yield event(reply(call if arguments else {"text": ""}, finishReason="STOP"))


def ollama(request, text, arguments, read, written):
    def reply(content, calls=None, **ending):
        message = {"role": "assistant", "content": content, **({"tool_calls": calls} if calls else {})}
        return {"model": request["model"], "message": message, "done": False, **ending}

    calls = arguments and [{"function": {"name": "pay", "arguments": arguments}}]
    ending = {"done": True, "done_reason": "stop", "prompt_eval_count": read, "eval_count": written}
    yield reply(text, calls, **ending)
    for part in [*map(reply, words(text)), *([reply("", calls)] if calls else []), reply("", **ending)]:
        yield json.dumps(part) + "\n"


APIS = {
    "/chat/completions": chat,
    "/responses": responses,
    "/messages": anthropic,
    "enerateContent": gemini,
    "/api/chat": ollama,
}
"""Each yields the whole reply first, and then the same reply as the events of a stream."""


class Model(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        self.send("application/json", [json.dumps(usage)])

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        if "/count_tokens" in self.path:
            return self.send("application/json", [json.dumps({"input_tokens": len(raw) // 4})])
        request, api = json.loads(raw), next(api for end, api in APIS.items() if end in self.path)
        text, arguments = decide(request)
        read, written = len(raw) // 4, len(text or json.dumps(arguments)) // 4 + 3
        with lock:
            usage.update(calls=usage["calls"] + 1, tokens=usage["tokens"] + read + written)
        whole, *events = api(request, text, arguments, read, written)
        if request.get("stream", api is ollama) or "alt=sse" in self.path:
            return self.send("application/x-ndjson" if api is ollama else "text/event-stream", events)
        return self.send("application/json", [json.dumps(whole)])

    def send(self, content_type, parts):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for part in [*parts, ""]:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(part), part.encode()))

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """A drill cuts connections on purpose."""


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 9401), Model).serve_forever()
