"""One effect's rows, counted against the rows that each job should have."""

from collections import Counter
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from drillyard.judge.history.jobs import TIMEOUT, UNKNOWN
from drillyard.judge.history.run import History
from drillyard.judge.history.series import Reading
from drillyard.judge.stats.columns import MISSING, Codes, Flags, Positions
from drillyard.records.evidence import JOB_COLUMN
from drillyard.spec import templates
from drillyard.spec.sources import Effect


@dataclass(frozen=True)
class Tally:
    """Each array has an entry for each of `History.jobs`."""

    name: str
    states: Codes | None
    """The final states in which the effect is due. None: in any."""
    applies: Flags
    """The rest of `when` holds."""
    joined: Flags
    expected: Flags
    """The job should have at least one row. False where `each` names an empty list."""
    present: Flags
    missing: Flags
    extra: Flags
    """There is a row for an item that the job did not ask for."""
    duplicate: Flags
    rows: Positions

    def due_in(self, state: Codes) -> Flags:
        return self.applies if self.states is None else self.applies & np.isin(state, self.states)


def row_owners(history: History, effect: Effect, reading: Reading) -> Positions:
    """Each row's job: by its key, or else by a job's id that stands elsewhere in it."""
    owners = history.owners(effect, reading)
    codes = reading.codes[JOB_COLUMN].values if JOB_COLUMN in reading.codes else np.zeros(0, np.int32)
    by_id = np.flatnonzero(codes != MISSING)
    named = history.positions(history.texts[code] for code in codes[by_id].tolist())
    by_id, named = by_id[named != MISSING], named[named != MISSING]
    healthy = history.jobs.ok & (history.jobs.ended < history.first_fault_at)
    # If healthy jobs leave such rows, they are of another kind, such as a fee beside each charge.
    if not healthy[named].any():
        owners[by_id] = named
    return owners


def tallies(history: History) -> list[Tally]:
    """One for each effect whose ledger was read."""
    return [
        tally(history, name, effect, reading)
        for name, effect in history.target.ledgers.items()
        if (reading := history.final("effects", name)) and not reading.error
    ]


def unacknowledged(history: History, tallied: list[Tally]) -> Flags:
    """The jobs that had an effect, although their caller saw an error or gave up."""
    present = np.any([it.present for it in tallied] or [np.zeros(len(history.jobs), np.bool_)], axis=0)
    return np.asarray(present & np.isin(history.jobs.outcome, (UNKNOWN, TIMEOUT)))


def tally(history: History, name: str, effect: Effect, reading: Reading) -> Tally:
    jobs = history.jobs
    allowed = {key: history.texts.codes([it] if isinstance(it, str) else it) for key, it in effect.when.items()}
    states = allowed.pop("state", None)
    applies = np.ones(len(jobs), np.bool_)
    for variable, values in allowed.items():
        applies &= np.isin(history.log.variable(jobs, variable), values)
    joined, owners = history.joinable(effect), row_owners(history, effect, reading)
    own = owners != MISSING
    rows = np.bincount(owners[own], minlength=len(jobs))
    # A job with no key is joined by its id.
    joined = joined | ((rows > 0) & (history.keys(effect) == MISSING))
    if not effect.each:
        everyone = np.ones(len(jobs), np.bool_)
        return Tally(name, states, applies, joined, everyone, rows > 0, rows == 0, ~everyone, rows > 1, rows)

    group, item_counts = _items_by_group(history, effect)
    joined = joined & np.array([counts is not None for counts in item_counts], np.bool_)[group]
    kind, items = _distinct([reading.codes[column].values[own] for column in effect.each], int(own.sum()))
    # One entry for each job and item that has rows, with how many it has and how many are due.
    width = max(len(items), 1)
    pairs, found = np.unique(owners[own] * width + kind, return_counts=True)
    job = pairs // width
    asked, which = np.unique(group[job] * width + pairs % width, return_inverse=True)
    due = np.array([(item_counts[it // width] or {}).get(items[it % width], 0) for it in asked.tolist()], np.int64)[
        which
    ]
    wanted = np.array([counts.total() if counts else 0 for counts in item_counts], np.int64)[group]
    delivered = np.bincount(job, np.minimum(found, due), len(jobs))
    extra, duplicate = (
        joined & (np.bincount(job[wrong], minlength=len(jobs)) > 0) for wrong in (due == 0, found > np.maximum(due, 1))
    )
    return Tally(name, states, applies, joined, wanted > 0, rows > 0, delivered < wanted, extra, duplicate, rows)


def _distinct(columns: list[Codes], size: int) -> tuple[Positions, list[tuple[int, ...]]]:
    """The distinct rows of these columns, and which of them each row is."""
    which, examples = np.zeros(size, np.int64), np.zeros(min(size, 1), np.int64)
    for column in columns:
        _, examples, which = np.unique((which << 32) + column + 1, return_index=True, return_inverse=True)
    rows = list(zip(*(column[examples].tolist() for column in columns), strict=True))
    return which, rows if columns else [()] * len(examples)


def _items_by_group(history: History, effect: Effect) -> tuple[Positions, list[Counter[tuple[int, ...]] | None]]:
    """Jobs grouped by the items that they asked for. None where a job lacks the variable that names them."""
    texts, names = history.texts, sorted(templates.names(list(effect.each.values())))
    group, settings = _distinct([history.log.variable(history.jobs, name) for name in names], len(history.jobs))
    item_counts: list[Counter[tuple[int, ...]] | None] = []
    for setting in settings:
        if MISSING in setting:
            item_counts.append(None)
            continue
        variables = {name: texts.value(code) for name, code in zip(names, setting, strict=True)}
        cells = [templates.render(template, variables) for template in effect.each.values()]
        # Lists run side by side, and a single value goes with every item.
        count = min((len(cell) for cell in cells if isinstance(cell, list)), default=1)
        columns = [cell[:count] if isinstance(cell, list) else repeat(cell, count) for cell in cells]
        item_counts.append(Counter(tuple(map(texts.code, item)) for item in zip(*columns, strict=True)))
    return group, item_counts
