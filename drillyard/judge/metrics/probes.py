"""Statistics of a probe's samples."""

from abc import abstractmethod

import numpy as np

from drillyard.judge.history.run import History
from drillyard.judge.history.series import Samples
from drillyard.judge.metrics.base import WindowMeter, Windows, count_between
from drillyard.judge.metrics.estimates import Estimate
from drillyard.judge.metrics.phase import Phase
from drillyard.judge.stats.columns import Flags, Floats, Positions
from drillyard.spec.checks import OPERATORS, Condition
from drillyard.spec.metrics import Metric


def _samples(history: History, metric: Metric) -> Samples:
    return history.samples.get(metric.name) or Samples()


def _slices(samples: Samples, windows: Windows) -> tuple[Positions, Positions]:
    return samples.at.searchsorted(windows.starts), samples.at.searchsorted(windows.starts + windows.length, "right")


class _OfProbe(WindowMeter):
    needs_every_sample = True
    """False where the value is exact as long as the phase's final sample was read."""

    @abstractmethod
    def _value(self, read: Floats, previous: float) -> float:
        """`previous` is the last sample before the phase, or else the first in it."""

    def measure(self, phase: Phase, metric: Metric, confidence: float | None, threshold: float | None) -> Estimate:
        return self._between(_samples(phase.history, metric), metric, phase.start, phase.end)

    def moments(self, history: History, metric: Metric) -> Floats:
        return _samples(history, metric).at

    def holds_in(self, windows: Windows, check: Condition, threshold: float) -> tuple[Flags, Flags]:
        samples = _samples(windows.history, check.metric)
        first, last = _slices(samples, windows)
        # Windows that hold the same samples are measured once.
        _, examples, which = np.unique(first * (len(samples.at) + 1) + last, return_index=True, return_inverse=True)
        found = [self._between(samples, check.metric, at, at + windows.length) for at in windows.starts[examples]]
        outcomes = np.array([estimate.outcome(check, threshold) for estimate in found])[which]
        return outcomes == "pass", outcomes != "fail"

    def _between(self, samples: Samples, metric: Metric, start: float, end: float) -> Estimate:
        first, last = samples.at.searchsorted(start), samples.at.searchsorted(end, "right")
        values = samples.value[first:last]
        read = values[~np.isnan(values)]
        unread = f"the probe could not be read{': ' if samples.error else ''}{samples.error}"
        if not len(read):
            return Estimate(None, note=unread if len(values) else "the probe was not sampled during that time")
        previous = samples.value[first - 1] if first and not np.isnan(samples.value[first - 1]) else read[0]
        value = self._value(read, float(previous))
        if len(read) == len(values) or not (self.needs_every_sample or np.isnan(values[-1])):
            return Estimate.exactly(value)
        return Estimate(value, *self._with_samples_missing(value), note=unread)

    def _with_samples_missing(self, value: float) -> tuple[float, float]:
        """What is still known of the true value."""
        return -np.inf, np.inf


class Max(_OfProbe):
    def _value(self, read: Floats, previous: float) -> float:
        return float(read.max())

    def _with_samples_missing(self, value: float) -> tuple[float, float]:
        return value, np.inf


class Min(_OfProbe):
    def _value(self, read: Floats, previous: float) -> float:
        return float(read.min())

    def _with_samples_missing(self, value: float) -> tuple[float, float]:
        return -np.inf, value


class Mean(_OfProbe):
    def _value(self, read: Floats, previous: float) -> float:
        return float(read.mean())


class Last(_OfProbe):
    needs_every_sample = False

    def _value(self, read: Floats, previous: float) -> float:
        return float(read[-1])

    def holds_in(self, windows: Windows, check: Condition, threshold: float) -> tuple[Flags, Flags]:
        """The check must hold for every sample of the window, not only for its last."""
        samples = _samples(windows.history, check.metric)
        (first, last), unread = _slices(samples, windows), np.isnan(samples.value)
        possible = count_between(~OPERATORS[check.op](samples.value, threshold) & ~unread, first, last) == 0
        return possible & (last > first) & (count_between(unread, first, last) == 0), possible


class Delta(_OfProbe):
    needs_every_sample = False

    def _value(self, read: Floats, previous: float) -> float:
        """Taken from the sample before the phase, so that no rise of a counter falls between two phases."""
        return float(read[-1] - previous)
