"""A deterministic stand-in for a language model, behind an OpenAI-style endpoint."""

import sys
import time

from flask import Flask, request
from waitress import serve

model = Flask(__name__)


def answer(role, text):
    """The reply, and the seconds that it takes: a real model spends longest on reading a whole suite."""
    if "security reviewer" in role:
        return ("REJECT: it starts a shell" if "os.system" in text else "APPROVE"), 1.0
    if "test generator" in role:
        body = "os.system(command)" if "shell" in text else "assert feature.works()"
        return f"def test_feature():\n    {body}\n", 0.1
    return f"The system shall {text}.", 0.1


@model.post("/v1/chat/completions")
def complete():
    content, seconds = answer(*(message["content"] for message in request.json["messages"]))
    time.sleep(seconds)
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}
    return {"id": "stand-in", "object": "chat.completion", "created": 0, "model": "stand-in", "choices": [choice]}


if __name__ == "__main__":
    serve(model, host="127.0.0.1", port=int(sys.argv[1]), threads=32)
