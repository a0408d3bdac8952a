"""The `file` source: rows in a file on the injector's host, or in all the files that match a pattern."""

import glob
import gzip
import tarfile
import tempfile
import zlib
from collections.abc import AsyncGenerator
from typing import IO, cast

from drillyard.activities.sources.client import NotCreatedYet, RowsQuery, SourceClient
from drillyard.activities.sources.formats import tables
from drillyard.activities.sources.formats.rows import IncompleteLastRow, Numbered
from drillyard.records.wire import MissingFile


class FileClient(SourceClient[str]):
    errors = (tarfile.TarError, zlib.error)

    async def batches(self, settings: str, query: RowsQuery) -> AsyncGenerator[Numbered, None]:
        with tempfile.TemporaryFile() as copy:
            try:
                await query.read_on_injector(copy)
            except MissingFile:
                raise NotCreatedYet(
                    "the file does not exist. Check its path, or create it empty if your system may never write to it"
                ) from None
            copy.seek(0)
            # The injector sends the files of a pattern as one archive.
            is_archive = glob.has_magic(settings) and copy.read(262).endswith(b"ustar")
            yield _of_archive(copy, query.table) if is_archive else _of_file(copy, settings, query.table)

    def location(self, settings: str) -> str:
        return settings


def _of_file(file: IO[bytes], name: str, table: tables.Table) -> Numbered:
    file.seek(0)
    try:
        yield from tables.read(cast(IO[bytes], gzip.open(file)) if name.endswith(".gz") else file, table, name)  # noqa: SIM115
    except EOFError:
        raise IncompleteLastRow from None


def _of_archive(copy: IO[bytes], table: tables.Table) -> Numbered:
    copy.seek(0)
    with tarfile.open(fileobj=copy, mode="r:") as archive:
        for member in archive:
            try:
                for place, row in _of_file(cast(IO[bytes], archive.extractfile(member)), member.name, table):
                    yield f"{member.name}, {place}", row
            except IncompleteLastRow:
                raise
            except ValueError as error:
                raise ValueError(f"{member.name}: {error}") from None
