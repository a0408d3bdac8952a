"""What an exploration has spent on models, and which of its cases cost a job the most."""

from drillyard.explore import stories
from drillyard.explore.clean import Clean
from drillyard.explore.trials import Trial
from drillyard.judge.history import models
from drillyard.judge.history.run import History
from drillyard.spec.caps import cap_reached
from drillyard.spec.drill import Drill, Exploring
from drillyard.spec.spending import Spent

_MOST_TOLD = 5


class Costs:
    def __init__(self, pattern: Drill) -> None:
        self._pattern, self._exploring, self._spent = pattern, pattern.exploring or Exploring(role="watch"), Spent()
        self._by_case: dict[str, tuple[int, str]] = {}

    def take(self, history: History) -> None:
        self._spent += models.spent(history)

    def note(self, trial: Trial, clean: Clean) -> None:
        if trial.finished and (text := stories.cost_in(f'"{trial.case.name}"', trial, clean)):
            self._by_case[trial.case.name] = trial.used.calls, text

    @property
    def cap_reached(self) -> str:
        return cap_reached(self._pattern, self._spent)

    @property
    def highest(self) -> list[str]:
        return [text for _, text in sorted(self._by_case.values(), reverse=True)[:_MOST_TOLD]]

    def within_caps(self, drill: Drill) -> Drill:
        """Gives it the exploration's recording, and tells it what has been spent."""
        assert drill.exploring
        spent = (self._exploring.spent or Spent()) + self._spent
        exploring = drill.exploring.model_copy(update={"recording": self._exploring.recording, "spent": spent})
        return drill.model_copy(update={"exploring": exploring})
