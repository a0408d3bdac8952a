"""The `command` source and probe: the output of a program that runs on the injector's host."""

import io
import tempfile
from collections.abc import AsyncGenerator

from drillyard.activities.sources.client import ProbeClient, Query, RowsQuery, SourceClient
from drillyard.activities.sources.formats import tables
from drillyard.activities.sources.formats.rows import Numbered
from drillyard.spec.model import Argv


class CommandClient(SourceClient[Argv], ProbeClient[Argv]):
    async def batches(self, settings: Argv, query: RowsQuery) -> AsyncGenerator[Numbered, None]:
        with tempfile.TemporaryFile() as output:
            await query.read_on_injector(output)
            yield tables.read(output, query.table)

    async def value(self, settings: Argv, query: Query) -> str:
        await query.read_on_injector(output := io.BytesIO())
        return output.getvalue().decode(errors="replace").strip()
