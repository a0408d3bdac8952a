"""What an exploration is asked to do. Its request's drill is the pattern for all the drills that it runs."""

from typing import Literal

from pydantic import PositiveFloat

from drillyard.spec.model import Model
from drillyard.spec.units import PositiveDuration

Setting = Literal["delay", "duration", "share", "rate", "above", "count", "max_hits"]


class Search(Model):
    """One setting of the drill's fault, between a level that should hold and one that should not."""

    setting: Setting
    mild: PositiveFloat
    harsh: PositiveFloat


class Exploration(Model):
    budget: PositiveDuration = 600.0
    search: Search | None = None
    """Left out, the failure matrix is tried at each write."""
