"""Calls a model through its maker's SDK. Usage: model_sdks.py API URL

Each line asks for one call: `{"stream": bool, "paid": bool}`, where `paid` is the turn after the tool. The answer is
the exception, or the text, the tool calls, the finish reason and the tokens that the SDK reported.
"""

import json
import sys

API, URL = sys.argv[1:]
TASK, RESULT, ARGUMENTS = "Pay order run7-1-4.", "ch_1", {"order": "run7-1-4", "amount": 1250}
FUNCTION = {"name": "pay", "parameters": {"type": "object"}}


def chat(stream, paid):
    import openai

    call = {"id": "call_1", "type": "function", "function": {"name": "pay", "arguments": json.dumps(ARGUMENTS)}}
    after = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "call_1", "content": RESULT}]
    create = openai.OpenAI(base_url=f"{URL}/v1", api_key="key", max_retries=0).chat.completions.create
    asked = {
        "model": "gpt-4o-mini",
        "messages": [{"role": "user", "content": TASK}, *after * paid],
        "tools": [{"type": "function", "function": FUNCTION}],
    }
    if stream:
        from openai.lib.streaming.chat import ChatCompletionStreamState

        state = ChatCompletionStreamState()
        for chunk in create(**asked, stream=True, stream_options={"include_usage": True}):
            state.handle_chunk(chunk)
    reply = state.current_completion_snapshot if stream else create(**asked)
    message, finish = reply.choices[0].message, reply.choices[0].finish_reason
    calls = [(it.function.name, it.function.arguments) for it in message.tool_calls or ()]
    return message.content, calls, "refusal" if message.refusal else finish, reply.usage and reply.usage.total_tokens


def responses(stream, paid):
    import openai

    call = {"type": "function_call", "call_id": "call_1", "name": "pay", "arguments": json.dumps(ARGUMENTS)}
    after = [call, {"type": "function_call_output", "call_id": "call_1", "output": RESULT}]
    api = openai.OpenAI(base_url=f"{URL}/v1", api_key="key", max_retries=0).responses
    asked = {
        "model": "gpt-4o-mini",
        "input": [{"role": "user", "content": TASK}, *after * paid],
        "tools": [{"type": "function", **FUNCTION}],
    }
    if stream:
        with api.stream(**asked) as events:
            seen = list(events)
        if not hasattr(seen[-1], "response"):
            return "".join(it.delta for it in seen if it.type.endswith("text.delta")), [], seen[-1].type, None
    reply = seen[-1].response if stream else api.create(**asked)
    calls = [(it.name, it.arguments) for it in reply.output if it.type == "function_call"]
    refused = any(part.type == "refusal" for it in reply.output if it.type == "message" for part in it.content)
    finish = "refusal" if refused else reply.incomplete_details.reason if reply.incomplete_details else reply.status
    return reply.output_text, calls, finish, reply.usage.total_tokens


def anthropic(stream, paid):
    import anthropic

    after = [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_1", "name": "pay", "input": ARGUMENTS}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": RESULT}]},
    ]
    api = anthropic.Anthropic(base_url=URL, api_key="key", max_retries=0).messages
    asked = {
        "model": "claude-haiku-4-5",
        "max_tokens": 99,
        "messages": [{"role": "user", "content": TASK}, *after * paid],
    }
    asked["tools"] = [{"name": "pay", "input_schema": {"type": "object"}}]
    if stream:
        with api.stream(**asked) as events:
            reply = events.get_final_message()
    else:
        reply = api.create(**asked)
    text = "".join(it.text for it in reply.content if it.type == "text")
    calls = [(it.name, json.dumps(it.input)) for it in reply.content if it.type == "tool_use"]
    used = reply.usage
    return text, calls, reply.stop_reason, used.input_tokens + used.output_tokens + used.cache_read_input_tokens


def gemini(stream, paid):
    from google import genai

    after = [
        {"role": "model", "parts": [{"function_call": {"name": "pay", "args": ARGUMENTS}}]},
        {"role": "user", "parts": [{"function_response": {"name": "pay", "response": {"result": RESULT}}}]},
    ]
    asked = {"model": "gemini-2.5-flash", "contents": [{"role": "user", "parts": [{"text": TASK}]}, *after * paid]}
    asked["config"] = {"tools": [{"function_declarations": [{"name": "pay"}]}]}
    with genai.Client(api_key="key", http_options={"base_url": URL}) as client:
        replies = (
            list(client.models.generate_content_stream(**asked))
            if stream
            else [client.models.generate_content(**asked)]
        )
    parts = [part for reply in replies for part in reply.parts or ()]
    calls = [(it.function_call.name, json.dumps(it.function_call.args)) for it in parts if it.function_call]
    used, finish = replies[-1].usage_metadata, replies[-1].candidates[0].finish_reason
    tokens = used and used.prompt_token_count + used.candidates_token_count + used.thoughts_token_count
    return "".join(it.text or "" for it in parts), calls, finish and finish.value, tokens


def ollama(stream, paid):
    import ollama

    call = {"function": {"name": "pay", "arguments": ARGUMENTS}}
    after = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_name": "pay", "content": RESULT}]
    messages, tools = [{"role": "user", "content": TASK}, *after * paid], [{"type": "function", "function": FUNCTION}]
    reply = ollama.Client(URL).chat("llama3", messages, tools=tools, stream=stream)
    replies = list(reply) if stream else [reply]
    calls = [
        (it.function.name, json.dumps(it.function.arguments))
        for each in replies
        for it in each.message.tool_calls or ()
    ]
    tokens = replies[-1].eval_count and replies[-1].prompt_eval_count + replies[-1].eval_count
    return "".join(it.message.content or "" for it in replies), calls, replies[-1].done_reason, tokens


for line in sys.stdin:
    try:
        text, calls, finish, tokens = globals()[API](**json.loads(line))
        answer = {"text": text or "", "calls": calls, "finish": finish, "tokens": tokens}
    except Exception as error:
        answer = {"error": type(error).__name__, "status": getattr(error, "status_code", getattr(error, "code", None))}
    print(json.dumps(answer), flush=True)
