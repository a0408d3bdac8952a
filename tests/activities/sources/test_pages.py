import io
import json

import pytest

from drillyard.activities.sources.formats import tables
from drillyard.activities.sources.http import _rows_of

ROWS = [{"order": "a"}]
READERS = [
    lambda body: _rows_of(body, "$.data", ["order"], is_csv=False),
    lambda body: tables.unwrap(tables.read(io.BytesIO(body), ["order"]), ["order"]),
]


@pytest.mark.parametrize("read", READERS, ids=["path", "envelope"])
@pytest.mark.parametrize(
    ("more", "last"),
    [
        ({"has_more": True}, {"has_more": False}),
        ({"nextPageToken": "x"}, {"nextPageToken": ""}),
        ({"links": {"next": "/2"}}, {"links": {"next": None}}),
        ({"pageInfo": {"hasNextPage": True}}, {"pageInfo": {"hasNextPage": False}}),
        ({"meta": {"total": 2}}, {"meta": {"total": 1}, "total": 1250}),
    ],
)
def test_one_page_of_several_is_not_taken_for_the_whole(read, more, last):
    assert [row for _, row in read(json.dumps({"data": ROWS, **last}).encode())] == ROWS
    with pytest.raises(ValueError, match="one page of several"):
        list(read(json.dumps({"data": ROWS, **more}).encode()))
