"""Ledgers as people and programs write them. The injector's part, fetching the bytes, is tested with the injector."""

import gzip
import json

import pytest

from drillyard.activities.sources.formats import tables, times
from drillyard.activities.sources.reader import Reader
from drillyard.errors import Unavailable
from drillyard.spec.registry import resolve
from drillyard.spec.target import Target

NOON = 1772366400  # 2026-03-01T12:00:00Z
ROWS = [{"order": "é-1", "at": NOON}, {"order": "é-17", "at": NOON + 1}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
CSV = f"order,at\né-1,{NOON}\né-17,{NOON + 1}\n"


async def read(*contents, section="effects", **source):
    """Each reading of the file gives the next of `contents`, and then the last again."""
    waiting = [each.encode() if isinstance(each, str) else each for each in contents]

    async def on_host(_section, _name, file):
        file.write(waiting.pop(0) if len(waiting) > 1 else waiting[0])

    usual = {"job_id": "order", "at": "at"} if section == "effects" else {}
    target = Target.model_validate({"name": "shop", section: {"it": {"file": "ledger", **usual, **source}}})
    return (await Reader(resolve(target, {}), on_host, 0).read(section, "it")).rows


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.rstrip(),
        "\n" + LINES.replace("\n", "\r\n\r\n"),
        LINES.encode("utf-8-sig"),
        LINES.encode("utf-16"),
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        json.dumps({"count": 2, "charges": ROWS}),
        "\n" + json.dumps({"charges": ROWS}, indent=2),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
        CSV,
        CSV.rstrip(),
        CSV.encode("utf-16"),
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.replace("\n", "\r"),
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", " | "),
        CSV.replace("order,at", '"Order", "AT"'),
        CSV.replace("\n", ",\n,,\n\n"),
        "Charges, by order\nExported today\n\n" + CSV,
        "sep=;\n" + CSV.replace(",", ";"),
        CSV.replace("é-17", "order,at\né-17"),
        CSV + f"Total,{2 * NOON + 1}\n",
        CSV.replace("order,at\n", "order,at\n,(s)\n"),
    ],
    ids=range(25),
)
async def test_each_form_gives_the_same_rows(content):
    assert await read(content) == ROWS


@pytest.mark.parametrize("content", ["", "\n", "[]", "order,at\n", '{"charges": []}'])
async def test_an_empty_ledger_has_no_rows(content):
    assert await read(content) == []


async def test_a_column_may_be_nested():
    rows = await read('{"data": {"id": 7}}\n', job_id="data.id", at=None)
    assert rows[0]["data.id"] == 7


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LINES.replace("order", "order_id"), "line 1 has no column 'order'; did you mean 'order_id'?"),
        (LINES + '{"order": "a"}\n', "line 3 has no column 'at'"),
        (CSV.replace("order", "orders"), "header has no column 'order'; did you mean 'orders'?"),
        ('{"order": "a", "order": "b"}\n', "line 1: duplicate key 'order'"),
        ("order,at,order\na,1,b\n", "line 1: duplicate column 'order'"),
        (LINES + '{"order": "a\n' + LINES, "line 3 is not JSON"),
        ('{"order": "a\n' + LINES, "line 1 is not JSON"),
        (CSV + "a,1,5\n", "line 4 has 3 cells, but the header has 2"),
        (CSV + "a,soon\n", "line 4, column 'at': 'soon' is not a time"),
        (CSV + "a,01/02/2026\n", "unclear day and month"),
        (CSV + "a,46082.5\n", "spreadsheet's day number"),
        ("# Monday\n" + LINES, "first line is not JSON"),
        (CSV.encode("cp1252"), "save it as UTF-8"),
        ("[" * 100_000, "nested too deeply"),
        (CSV + "a" * 200_000 + ",1\n", "limit of 128 KiB"),
    ],
    ids=range(15),
)
async def test_what_cannot_be_read_is_named_and_never_taken_as_empty(content, cause):
    with pytest.raises(Unavailable) as caught:
        await read(content)
    assert str(caught.value).startswith("effects.it (ledger) cannot be read: ")
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    "content",
    [LINES[:-5], LINES[:5], LINES.encode() + '{"order": "é'.encode()[:-1], CSV + "é-2", f"at,order\n{NOON},é-1"],
    ids=range(5),
)
async def test_a_half_written_last_line_is_neither_a_row_nor_passed_over(content):
    with pytest.raises(Unavailable, match="last line is incomplete"):
        await read(content)


async def test_a_writer_is_given_time_to_end_its_line():
    assert await read(LINES[:-5], LINES) == ROWS


@pytest.mark.parametrize(
    ("content", "file", "violations"),
    [
        ("order-7\n", "bad.txt", [{"line": "order-7"}]),
        ('[7, NaN, "\\ud83d"]', "bad.json", [{"value": 7}, {"value": "NaN"}, {"value": "?"}]),
        ("\nid;why\n7;late\n", "bad.csv", [{"id": "7", "why": "late"}]),
        ('id,why\n7,"late; lost; twice"\n', "bad.csv", [{"id": "7", "why": "late; lost; twice"}]),
        ("id,why\n7,late; lost; twice\n", "bad.csv", [{"id": "7", "why": "late; lost; twice"}]),
        ('{"violations": []}', "bad.json", []),
        ('{"violations": [{"id": 7}]}', "bad.json", [{"id": 7}]),
        ('{"id": 7, "items": []}', "bad.json", [{"id": 7, "items": []}]),
        ("[ERROR] order 7\n", "bad.log", [{"line": "[ERROR] order 7"}]),
        ("id,why\n", "bad.csv", []),
        ('{"id": 7}\n{"id', "bad.jsonl", [{"id": 7}]),
    ],
)
async def test_no_violation_is_taken_for_a_header(content, file, violations):
    assert await read(content, section="invariants", file=file) == violations


@pytest.mark.parametrize("content", ["Bad orders\nid;why\n", "Bad orders,,\nid,why,\n7,late,\n"])
async def test_a_title_above_violations_is_not_guessed_at(content):
    with pytest.raises(Unavailable, match="if line 1 is a title, remove it"):
        await read(content, section="invariants", file="bad.csv")


@pytest.mark.parametrize(
    ("spelling", "order"),
    [
        (NOON * 1000, None),
        (str(NOON * 10**9), None),
        (f"{NOON},0", None),
        ("2026-03-01T12:00:00Z", None),
        ("2026-03-01 13:00:00+01", None),
        ("2026-03-01 12:00:00,000", None),
        ("2026/03/01 12:00", "day_first"),
        ("01.03.2026 12:00:00", "day_first"),
        ("3/1/26 12:00 PM", "month_first"),
        ("1 March 2026 12:00", None),
        ("Sun, 01 Mar 2026 12:00:00 GMT", None),
        ("Sun Mar 01 2026 14:00:00 GMT+0200 (Eastern European Time)", None),
        ("01/Mar/2026:07:00:00 -0500", None),
    ],
)
def test_spellings_of_one_time(spelling, order):
    assert times.seconds(spelling, order) == NOON


@pytest.mark.parametrize(
    ("spelling", "order", "cause"),
    [
        ("1,234", None, "thousands separator"),
        ("1.500,5", None, "thousands separator"),
        ("1.77237E+09", None, "is a rounded time"),
        ("12:00:00", None, "lacks a day, month or year"),
        ("1 March 2026 12:00 IST", None, "time zone IST"),
        ("13/01/2026", "month_first", "is not a valid date with `dates"),
        (20260301120000, None, "not a Unix time"),
        (True, None, "not a time"),
    ],
)
def test_a_doubtful_time_is_not_guessed(spelling, order, cause):
    with pytest.raises(ValueError, match=cause):
        times.seconds(spelling, order)


async def test_columns_of_one_name_are_read_if_nothing_needs_them():
    assert await read("note,order,note\na,7,b\n", at=None) == [{"note": "a", "order": "7", "note (2)": "b"}]


async def test_a_row_that_may_be_a_total_is_neither_a_violation_nor_passed_over():
    with pytest.raises(Unavailable, match="line 2 looks like a row of totals"):
        await read("id,amount\nTotal,0\n", section="invariants", file="bad.csv")
    assert len(await read("id,amount\n7,5\nTotal,5\n", section="invariants", file="bad.csv")) == 1
    assert await read("kind,order\ntotal,1017\n", at=None) == [{"kind": "total", "order": "1017"}]


@pytest.mark.parametrize("column", ["attributes.order.id", "$.attributes['order.id']", "$..['order.id']"])
async def test_a_key_with_a_dot_can_be_named(column):
    [row] = await read('{"attributes": {"order.id": "a"}}\n', job_id=column, at=None)
    assert row[column] == "a"


@pytest.mark.parametrize(
    ("content", "layout"),
    [
        (CSV.encode("cp1252"), {"encoding": "cp1252"}),
        (CSV.encode("utf-8-sig"), {"encoding": "UTF8"}),
        (CSV.replace(",", "~"), {"delimiter": "~"}),
        (CSV.replace(",", "\t"), {"delimiter": "tab", "format": "csv"}),
        (LINES, {"format": "jsonl", "file": "misnamed.csv"}),
        (gzip.compress(CSV.encode(), mtime=0), {"file": "ledger.csv.gz"}),
    ],
    ids=range(6),
)
async def test_a_stated_layout_replaces_the_guess(content, layout):
    assert await read(content, **layout) == ROWS


async def test_text_that_looks_like_json_can_be_stated_to_be_text():
    assert await read("[]\n", section="invariants", format="text") == [{"line": "[]"}]


MANY = [{"order": f"é-{number}", "at": NOON + 0.5, "items": [{"n": 2**70}]} for number in range(40)]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(MANY),
        json.dumps(MANY, indent=1).encode("utf-16"),
        json.dumps({"count": 40, "charges": MANY, "has_more": False}, ensure_ascii=False).encode("utf-8-sig"),
        "\n".join(map(json.dumps, MANY)),
        "\n".join(json.dumps(row, indent=1) for row in MANY),
    ],
    ids=range(5),
)
async def test_a_long_document_gives_the_rows_of_a_short_one(content, monkeypatch):
    assert await read(content) == MANY
    monkeypatch.setattr(tables, "LONG_DOCUMENT", 1000)
    assert await read(content) == MANY


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(MANY)[:-9], "last line is incomplete"),
        (json.dumps({"charges": MANY, "has_more": True}), "one page of several"),
        (json.dumps({"charges": MANY, "refunds": MANY}), "2 lists"),
        (json.dumps(MANY)[:-1] + ', {"order": 1, "order": 2}]', "duplicate key 'order'"),
    ],
    ids=range(4),
)
async def test_a_long_document_is_not_taken_for_whole_when_it_is_not(content, cause, monkeypatch):
    monkeypatch.setattr(tables, "LONG_DOCUMENT", 1000)
    with pytest.raises(Unavailable, match=cause):
        await read(content)
