"""The faults that act on an agent's calls to its model and to its tools."""

from typing import Literal, Self

from pydantic import model_validator

from drillyard.spec.faults.base import LinkFault, Moment
from drillyard.spec.model import Misplaced, added
from drillyard.spec.protocols import Direction, Protocol
from drillyard.spec.units import Duration

ModelError = Literal["rate_limit", "overloaded", "server_error", "context_length"]
ModelFailure = Literal[
    ModelError,
    "truncated",
    "empty",
    "refusal",
    "short_stream",
    "cut_stream",
    "stream_error",
    "stall",
    "bad_arguments",
    "unknown_tool",
    "repeat_call",
]
ToolFailure = Literal["error", "protocol_error", "empty", "garbled", "oversized"]
MODEL_ERRORS: tuple[ModelError, ...] = ("rate_limit", "overloaded", "server_error", "context_length")
CUT_SHORT: tuple[ModelFailure, ...] = ("truncated", "short_stream", "cut_stream", "stream_error")
LEFT_EMPTY: tuple[ModelFailure, ...] = ("empty", "refusal")
_TOOL_ERRORS: tuple[ToolFailure, ...] = ("error", "protocol_error")


class ModelFault(LinkFault):
    """Makes a call to a model fail, in the form that its provider would send."""

    outcome = "fail_model"
    hits_only_if = (
        "a call goes to a model whose API Drillyard knows. `bad_arguments` also needs a reply that asks for a tool, "
        "and `repeat_call` a request that holds a tool's result"
    )

    kind: Literal["model"]
    does: ModelFailure
    retry_after: Duration | None = None
    """With `rate_limit`, `overloaded` or `server_error`: how long the client is told to wait."""

    @model_validator(mode="after")
    def _waits_only_after_an_error(self) -> Self:
        if self.retry_after is not None and self.does not in MODEL_ERRORS[:3]:
            raise Misplaced(("retry_after",), "is used only with rate_limit, overloaded and server_error")
        return self

    @property
    def fails_a_call(self) -> bool:
        return self.does in (*MODEL_ERRORS, "cut_stream", "stream_error", "stall")

    @property
    def spoils_the_text(self) -> bool:
        return self.does in (*CUT_SHORT, *LEFT_EMPTY)

    def default_direction(self, protocol: Protocol) -> Direction:
        return "request" if self.does in (*MODEL_ERRORS, "stall") else "reply"

    def __str__(self) -> str:
        return f"model fault {self.does} on link {self.link}"


class ToolFault(LinkFault):
    """Makes a call of an MCP tool fail, or spoils its result."""

    outcome = "fail_tool"
    hits_only_if = "a tool is called over MCP"

    kind: Literal["tool"]
    does: ToolFailure
    moment: Moment = added("before_write")
    """For `error` and `protocol_error`. With `after_write`, the tool runs before its caller gets the error."""

    @model_validator(mode="after")
    def _moment_only_for_errors(self) -> Self:
        if self.moment == "after_write" and self.does not in _TOOL_ERRORS:
            raise Misplaced(("moment",), f"is used only with error and protocol_error: with {self.does} the tool runs")
        return self

    @property
    def fails_a_call(self) -> bool:
        return self.does in _TOOL_ERRORS

    def default_direction(self, protocol: Protocol) -> Direction:
        return "request" if self.fails_a_call and self.moment == "before_write" else "reply"

    def __str__(self) -> str:
        return f"tool fault {self.does} on link {self.link}"
