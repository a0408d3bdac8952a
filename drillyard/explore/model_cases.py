"""The cases of one turn of a model."""

from collections.abc import Iterator
from typing import Any

from drillyard.explore.cases import Case, Cases, Failure
from drillyard.judge.checkers.spending import RUNAWAY_CALLS
from drillyard.spec.faults.agent import ModelFailure

_SDK_TRIES = 3
"""The SDKs of OpenAI and Anthropic try this often before their caller hears of an error."""
_LASTING = 50
_SHORT_WAIT = {"retry_after": "50ms"}
_BAD_REPLIES: dict[ModelFailure, tuple[str, str]] = {
    "truncated": ("truncated reply to {}", "the reply was cut short at the token limit, and its finish reason said so"),
    "empty": ("empty reply to {}", "the model answered with nothing"),
    "refusal": ("refusal of {}", "the model refused to answer"),
    "short_stream": ("short stream of {}", "the stream ended early, and without an error"),
    "cut_stream": ("cut stream of {}", "the connection broke in the middle of the stream"),
    "stream_error": ("error event in {}", "the stream ended in an error event, after status 200"),
    "bad_arguments": ("bad arguments in {}", "the model asked for its tool with malformed arguments"),
}
_ONLY_IN_STREAMS = ("short_stream", "cut_stream", "stream_error")


class ModelCases(Cases):
    def plain(self) -> Iterator[Case]:
        told = (
            f"{_SDK_TRIES} tries were answered with the provider's `overloaded` error, which outlasts an SDK's retries"
        )
        yield self._of_model(
            "model error", f"{_SDK_TRIES} overloads at {{}}", told, "overloaded", _SDK_TRIES, **_SHORT_WAIT
        )
        yield self._case("bad reply", "lost reply to {}", "the model answered, and its reply was lost", self._lose(1))

    def first(self) -> Iterator[Case]:
        use = self._site.use
        assert use
        yield from self.plain()
        for does, (name, told) in _BAD_REPLIES.items():
            if (use.streamed or does not in _ONLY_IN_STREAMS) and (use.asks_for or does != "bad_arguments"):
                yield self._of_model("bad reply", name, told, does, 1)
        told = "the provider said that the prompt is too long"
        yield self._of_model("model error", "context too long at {}", told, "context_length", 1)
        # A task that starts again may reach this point in a later turn of its conversation.
        match = self._site.operation.match
        anywhere = {"match": match.model_copy(update={"turn": None}), "nth": None} if match.after_tool else {}
        told = "every try was answered with the provider's rate limit, status 429"
        yield self._of_model(
            "lasting model error", "lasting 429 at {}", told, "rate_limit", _LASTING, **_SHORT_WAIT, **anywhere
        )

    def stall(self, deadline: float) -> Case:
        assert self._site.use
        told = "the stream opened, and then brought no content" if self._site.use.streamed else "no reply ever came"
        return self._case("stall", "stall of {}", told, self._fault("model", 1, does="stall"), waits=deadline)

    def loop(self) -> Case:
        """No real tool runs, so the loop can do no other harm."""
        told, match = (
            "the model kept asking for a tool that does not exist",
            {"model": self._site.operation.match.model},
        )
        turns = RUNAWAY_CALLS + _LASTING
        return self._of_model("loop", "endless unknown tools at {}", told, "unknown_tool", turns, match=match, nth=None)

    def _of_model(
        self, failure: Failure, name: str, told: str, does: ModelFailure, times: int, **settings: Any
    ) -> Case:
        return self._case(failure, name, told, self._fault("model", times, does=does, **settings))
