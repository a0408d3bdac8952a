"""The `file` source: rows in a file on the injector's host."""

import io

from drillyard.activities.sources.client import NotCreatedYet, RowsQuery, SourceClient
from drillyard.activities.sources.formats import tables
from drillyard.records.wire import MissingFile


class FileClient(SourceClient[str]):
    async def rows(self, settings: str, query: RowsQuery) -> tables.Numbered:
        try:
            content = io.BytesIO(await query.read_on_injector())
        except MissingFile:
            raise NotCreatedYet(
                "the file does not exist. Check its path, or create it empty if your system may never write to it"
            ) from None
        rows = tables.read(content, query.columns, is_csv=tables.is_csv_name(settings), key_columns=query.key_columns)
        return tables.unwrap(rows, query.columns)

    def location(self, settings: str) -> str:
        return settings
