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
MAX_FILES = 10_000
MAX_BYTES = 2 * 2**30
MAX_BYTES_AT_ONCE = 64 * 2**20
"""The limit for one record, and for each file other than the evidence."""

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
    """The verdict in result.json."""
    chains: list[Chain]
    problems: list[str]
    notes: list[str]


class _Inconsistent(Exception):
    """The bundle can be read, but its parts contradict each other."""


def _json_file(value: Model) -> bytes:
    return orjson.dumps(value.model_dump(mode="json"), option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


async def export(file: IO[bytes], result: Result, entries: Callable[[str], AsyncIterator[chain.Entry]]) -> list[Chain]:
    """`entries` gives the evidence of a run by its id, as `Store.entries` does."""
    if result.status == "running":
        raise Invalid(f"run {result.run_id} has not ended: wait with `drillyard watch {result.run_id}`, then export it")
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
            archive.writestr(f"{folder}/drill.json", _json_file(first.drill))
            chains.append(Chain(run_id=drill.run_id, folder=folder, records=last.seq, head=last.hash))
        archive.writestr("result.json", _json_file(result))
        archive.writestr(
            "manifest.json", _json_file(_Manifest(format=FORMAT, drillyard=version("drillyard"), runs=chains))
        )
        _check_limits(archive)
    return chains


def _check_limits(archive: zipfile.ZipFile) -> None:
    """zipfile never yields more than a member's declared size, so the directory alone bounds the work."""
    members = archive.infolist()
    if len(members) > MAX_FILES:
        raise Invalid(f"the bundle has {len(members):,} files, and the limit is {MAX_FILES:,}")
    if sum(member.file_size for member in members) > MAX_BYTES:
        raise Invalid(f"the bundle is too large: unpacked, it is over the limit of {MAX_BYTES // 2**20:,} MiB")
    if len(set(archive.namelist())) < len(members):
        raise Invalid("two files in the bundle have the same name")
    for member in members:
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Invalid(f"{member.filename} cannot be read: it is encrypted, or not compressed with deflate")
        if member.file_size > MAX_BYTES_AT_ONCE and not member.filename.endswith("/evidence.jsonl"):
            raise Invalid(f"{member.filename} is over the limit of {MAX_BYTES_AT_ONCE // 2**20} MiB")


def _open(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    try:
        return archive.open(name)
    except KeyError:
        raise _Inconsistent(f"{name} is missing from the bundle") from None


def _read(archive: zipfile.ZipFile, name: str) -> JsonValue:
    try:
        with _open(archive, name) as file:
            document: JsonValue = orjson.loads(file.read(MAX_BYTES_AT_ONCE))
    except orjson.JSONDecodeError as error:
        raise _Inconsistent(f"{name} is not valid JSON: {error}") from None
    return document


def _lines(file: IO[bytes]) -> Iterator[tuple[int, str, bytes]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_BYTES_AT_ONCE + 1), b""), 1):
        if len(line) > MAX_BYTES_AT_ONCE:
            raise Invalid(f"line {number} of the evidence is over the limit of {MAX_BYTES_AT_ONCE // 2**20} MiB")
        if not (found := _LINE.fullmatch(line)):
            raise _Inconsistent(f"record {number} was changed: its line is not in the bundle's format")
        yield int(found[1]), found[2].decode(), found[3]


def _record_name(seq: int, body: bytes) -> str:
    kind = _KIND.match(body)
    return f"record {seq} ({(kind[1] or kind[2]).decode()})" if kind else f"record {seq}"


def _removed(first: int, last: int) -> _Inconsistent:
    return _Inconsistent(f"record {first} was removed" if first == last else f"records {first} to {last} were removed")


def _replay(file: IO[bytes], stated: Chain) -> History:
    """Checks the hash chain, and raises at the first record that was changed, moved, added or removed."""
    history, head, records = History(), chain.START, 0
    lines = _lines(file)
    for seq, digest, body in lines:
        if seq <= records:
            raise _Inconsistent(f"{_record_name(seq, body)} was repeated after record {records}")
        if seq > records + 1:
            if any(later == records + 1 for later, _, _ in lines):
                raise _Inconsistent(
                    f"records were reordered: {_record_name(seq, body)} comes before record {records + 1}"
                )
            raise _removed(records + 1, seq - 1)
        if seq > stated.records:
            raise _Inconsistent(
                f"{_record_name(seq, body)} was added: manifest.json lists only {stated.records} records"
            )
        text = body.decode(errors="replace")
        head, records = chain.extend(head, text), seq
        if head != digest:
            raise _Inconsistent(f"{_record_name(seq, body)} was changed: its content does not match its hash")
        try:
            history.add(chain.Entry(seq, "", text, digest).record())
        except rejudging.JUDGING_ERRORS:
            raise _Inconsistent(
                f"{_record_name(seq, body)} is not a record that this release of Drillyard can read"
            ) from None
    if records < stated.records:
        raise _removed(records + 1, stated.records)
    if head != stated.head:
        raise _Inconsistent("the evidence was rewritten: its final hash (head) differs from the one in manifest.json")
    return history


def _manifest(archive: zipfile.ZipFile) -> _Manifest:
    try:
        document = _read(archive, "manifest.json")
        if (found := _Format.model_validate(document).format) != FORMAT:
            raise Invalid(f"the bundle has format {found}, but this release of Drillyard reads only format {FORMAT}")
        return _Manifest.model_validate(document)
    except (_Inconsistent, ValidationError):
        raise Invalid("this is not a bundle: it has no valid manifest.json") from None


def _verify_drill(
    archive: zipfile.ZipFile, stated: Chain, result: Result, notes: list[str]
) -> tuple[Opened, list[str]]:
    with _open(archive, f"{stated.folder}/evidence.jsonl") as file:
        history = _replay(file, stated)
    if result.evidence_head != stated.head:
        raise _Inconsistent("the evidence's final hash (head) differs from the one in result.json")
    try:
        judged = judge(history)
    except rejudging.JUDGING_ERRORS as error:
        raise _Inconsistent(f"its evidence cannot be judged: {error}") from None
    problems = rejudging.check_drill(result, judged, history.opened, notes)
    if history.first_rules:
        history.first_rules = False
        if (today := judge(history)).verdict != judged.verdict:
            notes.append(f"by today's rules, run {result.run_id} would be {today.verdict}: {today.reason}")
    with suppress(ValidationError):
        if Drill.model_validate(_read(archive, f"{stated.folder}/drill.json")) == history.drill:
            return history.opened, problems
    return history.opened, [*problems, f"{stated.folder}/drill.json differs from the drill that the evidence records"]


def _verify(archive: zipfile.ZipFile, heads: Sequence[str]) -> Verification:
    _check_limits(archive)
    chains = _manifest(archive).runs
    try:
        result = Result.model_validate(_read(archive, "result.json"))
    except (_Inconsistent, ValidationError):
        problems = ["result.json is missing from the bundle, or is not a valid result"]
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
            except _Inconsistent as error:
                found = [str(error)]
            problems += [f"run {stated.run_id}: {problem}" for problem in found]
        problems = problems or rejudging.check_group(result, openings, notes)

    listed = {f"{stated.folder}/{name}" for stated in chains for name in ("evidence.jsonl", "drill.json")}
    extra = set(archive.namelist()) - listed - {"manifest.json", "result.json"}
    problems += [
        f"{name} was added: manifest.json does not list it" for name in sorted(extra) if not name.endswith("/")
    ]
    if heads:
        found = [stated.head for stated in chains]
        problems += [f"--head {head} matches no run in the bundle" for head in heads if head not in found]
        problems += [
            f"run {c.run_id}: its final hash (head) matches none of those given with --head"
            for c in chains
            if c.head not in heads
        ]
    return Verification(
        ok=not problems,
        run_id=result.run_id,
        verdict=result.verdict,
        chains=chains,
        problems=problems,
        notes=list(dict.fromkeys(notes)),
    )


def verify(path: Path, heads: Sequence[str] = ()) -> Verification:
    """`heads` are final hashes that were kept outside the bundle. Raises `Invalid` if the file is not a bundle."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _verify(archive, heads)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError) as error:
        raise Invalid(f"{path} is not a zip file, or is damaged: {error}") from None
    except Invalid as error:
        raise Invalid(f"{path}: {error}") from None
