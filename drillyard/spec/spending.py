"""What calls to a model cost, and the caps on that."""

from pydantic import Field

from drillyard.spec.model import Model
from drillyard.spec.units import Dollars


class Price(Model):
    """What a million tokens of one model cost."""

    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None
    """For input that the provider read from its cache. The default is the price of `input`."""


class Spent(Model):
    """On the model calls that reached a provider."""

    calls: int = 0
    measured: int = 0
    """Those of the calls whose tokens are known."""
    tokens: int = 0
    dollars: float = 0.0
    uncounted: list[str] = Field(default_factory=list)
    """The models of which a complete reply gave no usage."""
    unpriced: list[str] = Field(default_factory=list)
    """The models whose price is unknown."""

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(
            calls=self.calls + other.calls,
            measured=self.measured + other.measured,
            tokens=self.tokens + other.tokens,
            dollars=self.dollars + other.dollars,
            uncounted=sorted({*self.uncounted, *other.uncounted}),
            unpriced=sorted({*self.unpriced, *other.unpriced}),
        )

    def __sub__(self, earlier: "Spent") -> "Spent":
        sums = ("calls", "measured", "tokens", "dollars")
        return self.model_copy(update={name: getattr(self, name) - getattr(earlier, name) for name in sums})
