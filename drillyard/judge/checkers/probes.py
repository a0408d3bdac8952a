"""Whether each probe could be read."""

from collections.abc import Iterator

import numpy as np

from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import (
    Statement,
    Warn,
)
from drillyard.judge.wording import out_of


def check(run: Analysis) -> Iterator[Statement]:
    for name, samples in sorted(run.history.samples.items()):
        if unread := int(np.count_nonzero(np.isnan(samples.value))):
            why = f": {samples.error}" if samples.error else ""
            yield Warn(f"probe {name} could not be read {out_of(unread, len(samples.at), 'time')}{why}")
