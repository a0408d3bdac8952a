"""Runs a target's Python job in the target's own interpreter, so it uses the standard library alone.

It reads `{"id", "variables", "timeout"}` lines and answers each with `{"id", "value"}` or `{"id", "error"}`.
A line whose `answer` is a list of one value has the function check that value.
"""

from __future__ import annotations

import asyncio
import importlib
import inspect
import json
import os
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

MOST_THREADS = 512
LONGEST_ANSWER = 1 << 20


def _describe(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(type(error), error)).strip()[:100_000]


def _say(answers: IO[str], number: int, **answer: Any) -> None:
    try:
        line = json.dumps({"id": number, **answer}, default=str, allow_nan=False)
        if len(line) > LONGEST_ANSWER:
            raise ValueError("it is longer than 1 MiB")
    except (TypeError, ValueError, RecursionError) as error:
        line = json.dumps({"id": number, "error": f"the job's value cannot be sent as JSON: {error}"})
    answers.write(line + "\n")
    answers.flush()


async def _invoke(function: Any, request: dict[str, Any], threads: ThreadPoolExecutor) -> dict[str, Any]:
    try:
        arguments = [*(request.get("answer") or ()), request["variables"]]
        if request.get("answer"):
            # A function that checks an answer gets the job's variables too, if it has a second parameter.
            arguments = arguments[: len(inspect.signature(function).parameters)]
        if inspect.iscoroutinefunction(function):
            value = function(*arguments)
        else:
            value = await asyncio.get_running_loop().run_in_executor(threads, function, *arguments)
        return {"value": await value if inspect.isawaitable(value) else value}
    except (Exception, SystemExit) as error:
        return {"error": _describe(error)}


async def _serve(function: Any, requests: IO[str], answers: IO[str]) -> None:
    loop, threads = asyncio.get_running_loop(), ThreadPoolExecutor(MOST_THREADS)
    running: set[asyncio.Future[None]] = set()

    async def call(request: dict[str, Any]) -> None:
        work = asyncio.ensure_future(_invoke(function, request, threads))
        done, _ = await asyncio.wait([work], timeout=request["timeout"])
        if done:
            _say(answers, request["id"], **work.result())
        work.cancel()

    def begin(line: str) -> None:
        task = asyncio.ensure_future(call(json.loads(line)))
        running.add(task)
        task.add_done_callback(running.discard)

    def listen() -> None:
        for line in requests:
            if line.endswith("\n"):
                loop.call_soon_threadsafe(begin, line)
        os._exit(0)  # The injector has gone, and a job that hangs must not keep this process.

    threading.Thread(target=listen, daemon=True).start()
    await asyncio.Event().wait()


def main(call: str) -> None:
    # What the job prints goes to the log, and what it reads is empty.
    requests, answers = os.fdopen(os.dup(0), encoding="utf-8"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path.insert(0, os.getcwd())
    module, name = call.split(":")
    try:
        function = getattr(importlib.import_module(module), name)
        if not callable(function):
            raise TypeError(f"{name} is not a function")
    except Exception as error:
        _say(answers, 0, error=_describe(error))
        return
    _say(answers, 0)
    asyncio.run(_serve(function, requests, answers))


if __name__ == "__main__":
    main(sys.argv[1])
