"""Whether rows that belong to no job appeared under the faults. A retry under a new id leaves such a row."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from drillyard.judge.checkers.analysis import Analysis
from drillyard.judge.checkers.statements import Caveat, Doubt, Measured, Statement
from drillyard.judge.history.jobs import FAILED, UNSENT
from drillyard.judge.history.tallies import Tally
from drillyard.judge.wording import counted, seconds

_BY_CHANCE = 0.005
"""Other people's steady traffic gives a doubt at most this often."""


def check(run: Analysis) -> Iterator[Statement]:
    for tally in run.tallies if run.any_injected and run.history.load else ():
        yield from _of_effect(run, tally)


def _of_effect(run: Analysis, tally: Tally) -> Iterator[Statement]:
    history, name = run.history, tally.name
    start, middle, final = (history.census.get((name, when)) for when in ("start", "baseline", "final"))
    if not final or not final.unmatched:
        return
    if not (start and middle):
        yield Caveat(f"the ledger of {name} could not be read before the faults, so rows of no job were not examined")
        return
    before, after = max(middle.unmatched - start.unmatched, 0), final.unmatched - middle.unmatched
    # A job that timed out before it was told its key may rightly have had its effect once.
    keyless = ~tally.joined & ~np.isin(history.jobs.outcome, (FAILED, UNSENT))
    unexplained = after - int(keyless.sum()) * max(int(tally.rows[~tally.duplicate].max(initial=0)), 1)
    healthy, faulted = middle.at - start.at, final.at - middle.at
    if unexplained <= 0:
        return
    chance = float(special.bdtrc(unexplained - 1, unexplained + before, faulted / (healthy + faulted)))
    if not before or chance < _BY_CHANCE:
        yield Doubt(
            f"the ledger of {name} gained {counted(after, 'row')} that belong to no job in the "
            f"{seconds(faulted)} after "
            f"the baseline, against {before or 'none'} in the {seconds(healthy)} before; "
            "a job that was retried under a "
            "new id, or that was refused and had the effect anyway, leaves such rows. To tell, have the system "
            "store the job's id in each row, or leave other people's rows out of the source"
        )
        yield Measured.of("duplicates")
    elif "{job_id}" not in history.target.ledgers[name].equals and not final.rows_hold_ids:
        yield Caveat(
            f"the ledger of {name} is shared with other traffic and its rows hold no job id, "
            "so a few repeats under a new id could hide there"
        )
