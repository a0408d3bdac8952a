"""What an exploration is asked to do. Its request's drill is the pattern for all the drills that it runs."""

from typing import Literal

from pydantic import PositiveFloat

from drillyard.spec.model import Model
from drillyard.spec.units import PositiveDuration

Setting = Literal["delay", "duration", "share", "rate", "above", "count", "max_hits"]


class Search(Model):
    """One setting of the drill's fault, between a level that should pass and one that should fail."""

    setting: Setting
    mild: PositiveFloat
    harsh: PositiveFloat


class Exploration(Model):
    budget: PositiveDuration = 600.0
    search: Search | None = None
    """If it is left out, every kind of fault case is tried at each call that a job makes."""
