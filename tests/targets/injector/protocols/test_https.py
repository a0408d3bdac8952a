"""Links that serve TLS, and replies that could lead a client round a link."""

import contextlib
import ssl

import httpx
import pytest

from drillyard.spec import faults, target
from drillyard.targets.injector.link import Link, Surroundings
from drillyard.targets.injector.protocols.http.framing import with_location_on_link
from drillyard.targets.injector.proxy.authority import Authority
from support.bank import running_bank
from support.servers import free_port


@contextlib.asynccontextmanager
async def through_a_link(folder, *, upstream_tls, link_tls):
    authority, port = Authority(folder), free_port()
    with running_bank(folder if upstream_tls else None) as bank:
        upstream = (
            {"upstream": bank.url, "ca_file": "ca.pem"} if upstream_tls else {"upstream": f"127.0.0.1:{bank.port}"}
        )
        spec = target.Link(protocol="http", listen=f"127.0.0.1:{port}", tls=link_tls, **upstream)
        link, trusting = Link("it", spec, Surroundings(folder, authority)), ssl.create_default_context()
        trusting.load_verify_locations(authority.certificate_file)
        trusting.verify_flags |= ssl.VERIFY_X509_STRICT
        await link.start()
        url = f"http{'s' * link_tls}://127.0.0.1:{port}"
        async with httpx.AsyncClient(base_url=url, verify=trusting, trust_env=False, timeout=60) as client:
            yield link, client
        await link.close()


@pytest.mark.parametrize("upstream_tls", [False, True])
@pytest.mark.parametrize("link_tls", [False, True])
async def test_a_redirect_comes_back_through_the_link(tmp_path, upstream_tls, link_tls):
    async with through_a_link(tmp_path, upstream_tls=upstream_tls, link_tls=link_tls) as (link, client):
        reply = await client.get("/moved", follow_redirects=True)
        assert (reply.json(), str(reply.url), link.drain().requests) == (
            {"charges": 0},
            f"{client.base_url}/charges",
            2,
        )


async def test_a_lost_reply_under_tls_ends_in_an_error_and_the_next_request_works(tmp_path):
    async with through_a_link(tmp_path, upstream_tls=True, link_tls=True) as (link, client):
        lose = faults.DropReply(kind="drop_reply", link="it", max_hits=1, reset_after="0s")
        link.add("lose", lose, seed=1, job_prefix="j", on_hit=lambda _: None)
        with pytest.raises(httpx.TransportError):
            await client.post("/charges", json={"order": "a"})
        assert (await client.get("/charges?order=a")).json() == {"charges": 1}


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        (b"https://api.test/a?b", b"http://link/a?b"),
        (b"HTTPS://API.test:443", b"http://link"),
        (b"//api.test/a", b"http://link/a"),
        (b"https://api.test.other/a", None),
        (b"https://api.test:8443/a", None),
        (b"/a?next=https://api.test/", None),
    ],
)
def test_only_the_upstreams_own_address_is_replaced(location, expected):
    head = b"HTTP/1.1 302 Found\r\nLocation: %b\r\n\r\n"
    assert with_location_on_link(head % location, b"https://api.test", b"http://link") == head % (expected or location)
