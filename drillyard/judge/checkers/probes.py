"""Whether each probe could be read."""

from collections.abc import Iterator

import numpy as np

from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import (
    Statement,
    Warn,
)
from drillyard.judge.wording import counted


def check(run: Analysis) -> Iterator[Statement]:
    for name, samples in sorted(run.history.samples.items()):
        if unread := int(np.count_nonzero(np.isnan(samples.value))):
            yield Warn(
                f"probe {name} could not be read {unread:,} of {counted(len(samples.at), 'time')}: {samples.error}"
            )
