"""Reads each of a target's sources and probes once, outside any run, to find a mistake before a drill does."""

import asyncio
import time
from dataclasses import dataclass
from typing import Literal

from drillyard.activities.sources.client import NotCreatedYet, OutOfReach
from drillyard.activities.sources.formats.rows import Row
from drillyard.activities.sources.reader import Reader, ReadOnInjector
from drillyard.activities.sources.selection import Wanted
from drillyard.errors import Unavailable
from drillyard.judge.wording import counted, envelope_advice
from drillyard.spec.registry import Registered
from drillyard.spec.sources import JobSource

_SECONDS = 10.0


@dataclass(frozen=True)
class Trial:
    source: str
    outcome: Literal["read", "warning", "not_created", "out_of_reach", "mistake"]
    detail: str


async def try_sources(registered: Registered, read_on_injector: ReadOnInjector) -> list[Trial]:
    target, reader = registered.live, Reader(registered, read_on_injector, time.time(), _SECONDS)
    named = [
        *(("effects", name, source) for name, source in target.ledgers.items()),
        *((name, name, source) for name in ("dispositions", "steps") if (source := getattr(target, name))),
        *((section, name, None) for section in ("invariants", "probes") for name in getattr(target, section)),
    ]
    try:
        trials = await asyncio.gather(*(_try(reader, *each) for each in named))
    finally:
        await reader.aclose()
    return [*trials, *(Trial("sources", "warning", text) for text in reader.new_warnings())]


async def _try(reader: Reader, section: str, name: str, source: JobSource | None) -> Trial:
    label = section if name == section else f"{section}.{name}"

    def has_a_key(row: Row) -> bool:
        return source is None or row[source.job_id] not in (None, "")

    try:
        if section == "probes":
            return Trial(label, "read", f"gives {await reader.probe(name):g}")
        # One row shows whether the columns are named rightly, and a ledger may have millions.
        found = await reader.read(section, name, Wanted(has_a_key, most=1 if source else 2))
    except Unavailable as error:
        if isinstance(error, OutOfReach):
            return Trial(label, "not_created" if isinstance(error, NotCreatedYet) else "out_of_reach", str(error))
        return Trial(label, "mistake", str(error))
    if section == "invariants" and found.rows:
        returned = counted(1, "row") if len(found.rows) == 1 else "rows"
        detail = f"{label} should return no rows, and returns {returned} now{envelope_advice(found.rows)}"
        return Trial(label, "warning", detail)
    return Trial(label, "read", "can be read" if found.total else "can be read, and has no rows")
