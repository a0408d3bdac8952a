"""An `http` source that comes in pages."""

import json

import pytest
from aiohttp import web

from drillyard.errors import Unavailable
from support.sources import rows

ROWS = [{"id": f"ch_{number}", "order": f"o{number}"} for number in range(5)]
STYLES = {
    "link": {},
    "next": {"pages": {"next": "$.links.next"}},
    "cursor": {"pages": {"param": "after", "from": "$.data[-1].id", "while": "$.has_more"}, "path": "$.data"},
    "bare cursor": {"pages": {"param": "after", "from": "$[-1].id"}},
    "number": {"pages": {"param": "page"}, "path": "$.data[?@.order]"},
}


def page(request, style, ledger=ROWS):
    after = int(request.query.get("after", "ch_-1").removeprefix("ch_"))
    first = 2 * (int(request.query["page"]) - 1) if "page" in request.query else after + 1
    data, more, following = ledger[first : first + 2], first + 2 < len(ledger), f"?page={first // 2 + 2}"
    if style in ("link", "bare cursor"):
        return web.json_response(
            data, headers={"Link": f'<{following}>; rel="next"'} if more and style == "link" else {}
        )
    extra = {"next": {"links": {"next": following if more else None}}, "cursor": {"has_more": more}, "number": {}}
    return web.json_response({"data": data, **extra[style]})


@pytest.fixture
def read(reader, serve):
    async def read(answer, **settings):
        async def handler(request):
            assert request.headers["authorization"] == "Basic YTpi"
            return answer(request)

        url = (await serve(handler)).replace("://", "://a:b@")
        return await rows(
            reader(effects={"it": {"http": {"url": url, **settings}, "job_id": "order"}}), "effects", "it"
        )

    return read


@pytest.mark.parametrize("style", STYLES)
async def test_every_page_is_read(read, style):
    assert await read(lambda request: page(request, style), **STYLES[style]) == ROWS


def cut_short(request):
    request.transport.write(b'HTTP/1.1 200 OK\r\nContent-Length: 90\r\n\r\n{"order": "o2"}\n')
    request.transport.close()
    return web.Response()


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    "failure",
    [
        lambda _: web.Response(status=503),
        lambda _: web.Response(text=""),
        lambda _: web.Response(text='[{"order": "o2"}, {"ord'),
        lambda _: web.json_response({"error": "slow down"}),
        cut_short,
    ],
    ids=["503", "empty", "half", "error as 200", "cut"],
)
async def test_a_page_that_fails_makes_the_whole_reading_fail(read, style, failure):
    with pytest.raises(Unavailable, match=r"page 2|incomplete"):
        await read(lambda request: failure(request) if request.query else page(request, style), **STYLES[style])


@pytest.mark.parametrize(
    ("style", "pages", "cause"),
    [
        ("next", {"next": "$.links.nxt"}, "its `next` shows that it is one page"),
        ("cursor", {"param": "after", "from": "$.data[-1].di", "while": "$.has_more"}, "more pages follow"),
        ("cursor", {"param": "after", "from": "$.data[-1].id", "while": "$.more"}, "no value at"),
        ("cursor", {"param": "aftr", "from": "$.data[-1].id"}, "the page before ended with|leads back"),
    ],
)
async def test_a_misspelt_setting_does_not_cut_the_ledger_short(read, style, pages, cause):
    with pytest.raises(Unavailable, match=cause):
        await read(lambda request: page(request, style), pages=pages)


async def test_a_row_that_slips_onto_the_next_page_is_no_duplicate(read):
    with pytest.raises(Unavailable, match="may be the same rows"):
        await read(lambda request: page(request, "link", [{"order": "new"}] * bool(request.query) + ROWS))


async def test_credentials_go_to_no_other_server(read, serve):
    asked = []

    async def other(request):
        asked.append(request)

    elsewhere = await serve(other)
    with pytest.raises(Unavailable, match="only to the address in its `url`"):
        await read(lambda _: web.json_response(ROWS, headers={"Link": f'<{elsewhere}>; rel="next"'}))
    assert not asked


@pytest.mark.parametrize("path", ["$", "$.data", "$.data[*]"])
@pytest.mark.parametrize(
    ("more", "last"),
    [
        ({"has_more": True}, {"has_more": False}),
        ({"nextPageToken": "x"}, {"nextPageToken": ""}),
        ({"links": {"next": "/2"}}, {"links": {"next": None}}),
        ({"pageInfo": {"hasNextPage": True}}, {"pageInfo": {"hasNextPage": False}}),
        ({"meta": {"total": 6}}, {"meta": {"total": 5}, "total": 1250}),
    ],
)
async def test_one_page_of_several_is_not_taken_for_the_whole(read, path, more, last):
    assert await read(lambda _: web.Response(text=json.dumps({"data": ROWS, **last})), path=path) == ROWS
    with pytest.raises(Unavailable, match="one page of several"):
        await read(lambda _: web.Response(text=json.dumps({"data": ROWS, **more})), path=path)
