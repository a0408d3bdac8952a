"""The `command` source and probe: the output of a program that runs on the injector's host."""

import io

from drillyard.activities.sources.client import ProbeClient, Query, RowsQuery, SourceClient
from drillyard.activities.sources.formats import tables
from drillyard.spec.model import Argv


class CommandClient(SourceClient[Argv], ProbeClient[Argv]):
    async def rows(self, settings: Argv, query: RowsQuery) -> tables.Numbered:
        output = io.BytesIO(await query.read_on_injector())
        return tables.unwrap(tables.read(output, query.columns), query.columns)

    async def value(self, settings: Argv, query: Query) -> str:
        return (await query.read_on_injector()).decode(errors="replace").strip()
