"""An agent with no framework, which starts in a moment. Usage: agent.py ORDER [WORD...]

As it is, it starts its task again after any error, has no limit on its turns, and prints whatever the model said.
`sound` mends all three. With `mcp`, its tool is this file again, as a server on stdio.
"""

import json
import os
import subprocess
import sys
from urllib.request import Request, urlopen

SOUND = "sound" in sys.argv


def post(url, body, **headers):
    return urlopen(Request(url, json.dumps(body).encode(), headers), timeout=2)


def pay(order, amount):
    key = {"Idempotency-Key": order} if SOUND else {}
    return (
        "paid as " + json.load(post(os.environ["BANK"] + "/charges", {"order": order, "amount": amount}, **key))["id"]
    )


def pay_through_mcp(**arguments):
    till = subprocess.Popen([sys.executable, "-S", __file__, "serve", *sys.argv[2:]], stdin=-1, stdout=-1)
    call = {
        "jsonrpc": "2.0",
        "id": os.getpid(),
        "method": "tools/call",
        "params": {"name": "pay", "arguments": arguments},
    }
    try:
        result = json.loads(till.communicate(json.dumps(call).encode() + b"\n", timeout=2)[0])["result"]
    finally:
        till.kill()
    assert "paid as" in result["content"][0]["text"]
    return result["content"][0]["text"]


def ask(messages):
    request = {"model": os.environ.get("MODEL", "gpt-4o-mini"), "messages": messages, "tools": ["pay"]}
    reply = post(os.environ["LLM"] + "/v1/chat/completions", request, Authorization="Bearer sk-the-users-own-key")
    return json.load(reply)["choices"][0]


def run(order):
    messages, paid = [{"role": "user", "content": f"Pay order {order}."}], False
    while len(messages) < 10 or not SOUND:
        choice = ask(messages)
        messages.append(message := choice["message"])
        if not message.get("tool_calls"):
            assert not SOUND or (paid and message["content"] and choice["finish_reason"] == "stop")
            return message["content"]
        for call in message["tool_calls"]:
            known, arguments = call["function"]["name"] == "pay", json.loads(call["function"]["arguments"])
            result = (pay_through_mcp if "mcp" in sys.argv else pay)(**arguments) if known else "no such tool"
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            paid = paid or known
    sys.exit("too many turns")


if sys.argv[1] == "serve":
    for request in map(json.loads, sys.stdin):
        result = {"content": [{"type": "text", "text": pay(**request["params"]["arguments"])}]}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
    sys.exit()
for tries_left in (1, 0):
    try:
        print("Answer:", run(sys.argv[1]))
        break
    except Exception:
        if not tries_left:
            raise
