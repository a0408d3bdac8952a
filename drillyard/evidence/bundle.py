"""A run as one zip file that can be checked without a server. docs/bundles.md describes the format."""

import re
import zipfile
import zlib
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import IO

import orjson
from pydantic import ConfigDict, JsonValue, ValidationError

from drillyard.errors import Invalid
from drillyard.evidence import chain, members, rejudging
from drillyard.judge.history.run import History
from drillyard.judge.verdict import judge
from drillyard.records.evidence import Opened
from drillyard.records.result import Result
from drillyard.spec.drill import Drill
from drillyard.spec.model import Model

FORMAT = 1
MOST_FILES = 10_000
MOST_BYTES = 2 * 2**30
MOST_BYTES_AT_ONCE = 64 * 2**20
"""Of one record, or of a file other than the evidence."""

_LINE = re.compile(rb'\{"seq":(\d{1,15}),"hash":"([0-9a-f]{64})","record":(\{.*\})\}\r?\n?')
_KIND = re.compile(rb'\{"kind":"(\w{1,20})"|.{0,100}?,"kind":"(\w{1,20})"')


class Chain(Model):
    run_id: str
    folder: str
    records: int
    head: str


class _Format(Model):
    model_config = ConfigDict(extra="ignore")
    format: int


class _Manifest(_Format):
    drillyard: str
    runs: list[Chain]


class Verification(Model):
    ok: bool
    run_id: str
    verdict: str | None
    """As the bundle states it."""
    chains: list[Chain]
    problems: list[str]
    notes: list[str]


class _Broken(Exception):
    """The bundle can be read, and does not agree with itself."""


def _document(value: Model) -> bytes:
    return orjson.dumps(value.model_dump(mode="json"), option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


async def export(file: IO[bytes], result: Result, entries: Callable[[str], AsyncIterator[chain.Entry]]) -> list[Chain]:
    """`entries` gives the evidence of a run by its id, as `Store.entries` does."""
    if result.status == "running":
        raise Invalid(f"run {result.run_id} has not ended: `drillyard watch {result.run_id}` waits for it")
    if not members.drills(result):
        raise Invalid(f"run {result.run_id} has no evidence to export: none of its drills started")
    chains = []
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, drill in enumerate(members.drills(result), 1):
            folder, first, last = f"runs/{number}", None, None
            with archive.open(f"{folder}/evidence.jsonl", "w", force_zip64=True) as lines:
                async for last in entries(drill.run_id):
                    first = first or last.record()
                    lines.write(f'{{"seq":{last.seq},"hash":"{last.hash}","record":{last.body}}}\n'.encode())
            if last is None or not isinstance(first, Opened):
                raise Invalid(f"run {drill.run_id} has no evidence to export")
            archive.writestr(f"{folder}/drill.json", _document(first.drill))
            chains.append(Chain(run_id=drill.run_id, folder=folder, records=last.seq, head=last.hash))
        archive.writestr("result.json", _document(result))
        archive.writestr(
            "manifest.json", _document(_Manifest(format=FORMAT, drillyard=version("drillyard"), runs=chains))
        )
        _check_limits(archive)
    return chains


def _check_limits(archive: zipfile.ZipFile) -> None:
    """zipfile never yields more than a member's declared size, so the directory alone bounds the work."""
    members = archive.infolist()
    if len(members) > MOST_FILES:
        raise Invalid(f"a bundle holds at most {MOST_FILES:,} files")
    if sum(member.file_size for member in members) > MOST_BYTES:
        raise Invalid(f"a bundle unpacks to at most {MOST_BYTES // 2**20:,} MiB")
    if len(set(archive.namelist())) < len(members):
        raise Invalid("two files in the bundle have the same name")
    for member in members:
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Invalid(f"{member.filename} is encrypted, or compressed by a method other than deflate")
        if member.file_size > MOST_BYTES_AT_ONCE and not member.filename.endswith("/evidence.jsonl"):
            raise Invalid(f"{member.filename} is over {MOST_BYTES_AT_ONCE // 2**20} MiB")


def _open(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    try:
        return archive.open(name)
    except KeyError:
        raise _Broken(f"{name} was removed") from None


def _read(archive: zipfile.ZipFile, name: str) -> JsonValue:
    try:
        with _open(archive, name) as file:
            document: JsonValue = orjson.loads(file.read(MOST_BYTES_AT_ONCE))
    except orjson.JSONDecodeError as error:
        raise _Broken(f"{name} is not JSON: {error}") from None
    return document


def _lines(file: IO[bytes]) -> Iterator[tuple[int, str, bytes]]:
    for number, line in enumerate(iter(lambda: file.readline(MOST_BYTES_AT_ONCE + 1), b""), 1):
        if len(line) > MOST_BYTES_AT_ONCE:
            raise Invalid(f"line {number} of the evidence is over {MOST_BYTES_AT_ONCE // 2**20} MiB")
        if not (found := _LINE.fullmatch(line)):
            raise _Broken(f"record {number} was changed: its line is not in the bundle's format")
        yield int(found[1]), found[2].decode(), found[3]


def _named(seq: int, body: bytes) -> str:
    kind = _KIND.match(body)
    return f"record {seq} ({(kind[1] or kind[2]).decode()})" if kind else f"record {seq}"


def _removed(first: int, last: int) -> _Broken:
    return _Broken(f"record {first} was removed" if first == last else f"records {first} to {last} were removed")


def _replay(file: IO[bytes], stated: Chain) -> History:
    """Follows the chain, and stops at the first record that is not where or what it was."""
    history, head, records = History(), chain.START, 0
    lines = _lines(file)
    for seq, digest, body in lines:
        if seq <= records:
            raise _Broken(f"{_named(seq, body)} was repeated after record {records}")
        if seq > records + 1:
            if any(later == records + 1 for later, _, _ in lines):
                raise _Broken(f"records were reordered: {_named(seq, body)} stands before record {records + 1}")
            raise _removed(records + 1, seq - 1)
        if seq > stated.records:
            raise _Broken(f"{_named(seq, body)} was added")
        text = body.decode(errors="replace")
        head, records = chain.extend(head, text), seq
        if head != digest:
            raise _Broken(f"{_named(seq, body)} was changed: it does not have its hash")
        try:
            history.add(chain.Entry(seq, "", text, digest).record())
        except rejudging.UNREADABLE:
            raise _Broken(f"{_named(seq, body)} is not a record that this release of Drillyard can read") from None
    if records < stated.records:
        raise _removed(records + 1, stated.records)
    if head != stated.head:
        raise _Broken("the chain was rewritten: its head is not the one in manifest.json")
    return history


def _manifest(archive: zipfile.ZipFile) -> _Manifest:
    try:
        document = _read(archive, "manifest.json")
        if (found := _Format.model_validate(document).format) != FORMAT:
            raise Invalid(f"the bundle has format {found}, and this release of Drillyard reads format {FORMAT}")
        return _Manifest.model_validate(document)
    except (_Broken, ValidationError):
        raise Invalid("this is not a bundle: it has no valid manifest.json") from None


def _verify_drill(
    archive: zipfile.ZipFile, stated: Chain, result: Result, notes: list[str]
) -> tuple[Opened, list[str]]:
    with _open(archive, f"{stated.folder}/evidence.jsonl") as file:
        history = _replay(file, stated)
    if result.evidence_head != stated.head:
        raise _Broken("the chain's head is not the one in result.json")
    try:
        judged = judge(history)
    except rejudging.UNREADABLE as error:
        raise _Broken(f"its evidence cannot be judged: {error}") from None
    problems = rejudging.check_drill(result, judged, history.opened, notes)
    with suppress(ValidationError):
        if Drill.model_validate(_read(archive, f"{stated.folder}/drill.json")) == history.drill:
            return history.opened, problems
    return history.opened, [*problems, f"{stated.folder}/drill.json is not the drill in record 1"]


def _verify(archive: zipfile.ZipFile, heads: Sequence[str]) -> Verification:
    _check_limits(archive)
    chains = _manifest(archive).runs
    try:
        result = Result.model_validate(_read(archive, "result.json"))
    except (_Broken, ValidationError):
        problems = ["result.json was removed, or is no longer a result"]
        return Verification(ok=False, run_id="", verdict=None, chains=chains, problems=problems, notes=[])

    problems, drills = [], members.drills(result)
    notes: list[str] = []
    if [drill.run_id for drill in drills] != [stated.run_id for stated in chains]:
        problems.append("manifest.json and result.json list different runs")
    elif len({stated.folder for stated in chains}) < len(chains):
        problems.append("manifest.json gives two runs the same folder")
    else:
        openings = {}
        for stated, drill in zip(chains, drills, strict=True):
            try:
                openings[stated.run_id], found = _verify_drill(archive, stated, drill, notes)
            except _Broken as broken:
                found = [str(broken)]
            problems += [f"run {stated.run_id}: {problem}" for problem in found]
        problems = problems or rejudging.check_group(result, openings, notes)

    listed = {f"{stated.folder}/{name}" for stated in chains for name in ("evidence.jsonl", "drill.json")}
    extra = set(archive.namelist()) - listed - {"manifest.json", "result.json"}
    problems += [f"{name} was added" for name in sorted(extra) if not name.endswith("/")]
    if heads:
        found = [stated.head for stated in chains]
        problems += [f"no chain in the bundle has the head {head}" for head in heads if head not in found]
        problems += [f"run {c.run_id}: its head is not among those given" for c in chains if c.head not in heads]
    return Verification(
        ok=not problems,
        run_id=result.run_id,
        verdict=result.verdict,
        chains=chains,
        problems=problems,
        notes=list(dict.fromkeys(notes)),
    )


def verify(path: Path, heads: Sequence[str] = ()) -> Verification:
    """`heads` are the chains' heads as they were kept outside the bundle. Raises `Invalid` for what is no bundle."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _verify(archive, heads)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError) as error:
        raise Invalid(f"{path} is not a zip file, or is damaged: {error}") from None
    except Invalid as error:
        raise Invalid(f"{path}: {error}") from None
