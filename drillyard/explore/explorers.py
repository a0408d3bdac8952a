"""The ways of exploring, and which of them a request asks for."""

from collections.abc import Callable
from typing import Protocol

from drillyard.errors import Invalid
from drillyard.explore.levels import Levels
from drillyard.explore.matrix import Matrix
from drillyard.explore.members import Conclusion, Member
from drillyard.judge.history.run import History
from drillyard.records.requests import RunRequest
from drillyard.spec.drill import Drill
from drillyard.spec.target import Target


class Explorer(Protocol):
    """It is given every drill that has ended, in order. Only `take` changes it."""

    def needs_history(self, member: Member) -> bool:
        """Whether `take` needs this drill's evidence as well as its result."""

    def take(self, member: Member, history: History | None) -> None: ...

    def next(self, left: float) -> Drill | None:
        """The drill to run in the `left` seconds that remain of the budget. None ends the exploration."""

    def conclude(self) -> Conclusion: ...


def explorer_for(request: RunRequest, find_target: Callable[[str], Target]) -> Explorer:
    if not request.exploration or not request.drill:
        raise Invalid("an exploration needs a drill as its pattern")
    if request.exploration.search:
        return Levels(request.drill, request.exploration.search)
    return Matrix(request.drill, find_target(request.drill.target_reference))
