"""Which link each steered connection belongs to. A new destination gets a new link, unless it is not allowed."""

import asyncio
import re
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address

from drillyard.records.evidence import FoundLink, Refusal
from drillyard.spec import addresses, target
from drillyard.spec.interception import Intercept, is_loopback
from drillyard.spec.model import digest_of
from drillyard.spec.protocols import PROTOCOLS
from drillyard.targets.injector.intercept.recognising import Opening
from drillyard.targets.injector.link import Link
from drillyard.targets.injector.proxy.connection import Origin
from drillyard.targets.injector.proxy.upstream import NoTlsOffered

_MOST_LINKS = 200
_MOST_REFUSALS = 1000
_PROBE_SECONDS = 10.0
_USUAL_PORTS = (80, 443)


class Destinations:
    def __init__(self, rules: Intercept, links: dict[str, Link], add: Callable[[str, target.Link], Link]) -> None:
        """`add` makes a link and puts it among `links`."""
        self._rules, self._links, self._add = rules, links, add
        self._adding = asyncio.Lock()
        self._by_address = {_key(*link.spec.destination): link for link in links.values()}
        self._by_address |= {
            _key(*addresses.split(link.spec.listen)): link for link in links.values() if link.spec.listen
        }
        self.found: dict[str, FoundLink] = {}
        self.refusals: dict[Refusal, None] = {}

    def refuse(self, refusal: Refusal) -> None:
        if len(self.refusals) < _MOST_REFUSALS:
            self.refusals[refusal] = None

    def known(self, host: str, port: int) -> Link | None:
        """The link of a connection whose first bytes need not be looked at. HTTP's and TLS's may name another host."""
        link = self._by_address.get(_key(host, port))
        if host.startswith(target.PROGRAM):
            return link or self._new_server(host)
        if link is None or link.spec.protocol == "http" or link.spec.tls or link.spec.tls_scheme:
            return None
        return link if self._rules.allows(*link.spec.destination) else None

    def of_a_cluster(self, host: str, port: int) -> tuple[Link, tuple[str, int]] | None:
        """The link whose upstream named this server as one of its own, and the server as it was named."""
        wanted = _key(host, port)
        servers = ((link, it) for link in self._links.values() for it in link.other_servers if _key(*it) == wanted)
        return next((each for each in servers if self._rules.allows(*each[1])), None)

    async def may_dial(self, address: str, port: int) -> bool:
        return bool(port) and self._rules.allows(await self._name_of(address, port), port)

    async def link_for(self, address: str, port: int, opening: Opening, origin: Origin) -> Link | None:
        """The link dials by name, so a name that is allowed cannot be used to reach an address that is not."""
        named = opening.host if opening.host and not _is_address(opening.host) else None
        local = is_loopback(address)
        if local and named and not (is_loopback(named) or (opening.tls and await _is_local(named))):
            named = None
        if link := (named and self._by_address.get(_key(named, port))) or self._by_address.get(_key(address, port)):
            host = link.spec.destination[0]
        elif local:
            # A certificate is for a name, and in /etc/hosts a name may stand for this machine.
            host = named if named and opening.tls else address
        elif named and (self._rules.allows(named, port) or not self._rules.allows(address, port)):
            host = named
        else:
            host = await self._name_of(address, port)
        if not (local or self._rules.allows(host, port)):
            self.refuse(Refusal(host=host, why="not_allowed", job=origin.job))
            return None
        async with self._adding:
            link = link or self._by_address.get(_key(host, port)) or await self._new_link(host, port, opening)
        if link and not opening.host:
            self._by_address[_key(address, port)] = link
        return link

    def _new_server(self, host: str) -> Link | None:
        if len(self.found) >= _MOST_LINKS:
            return None
        server = host.removeprefix(target.PROGRAM)
        name = server if server not in self._links else f"{server}-stdio"
        link = self._by_address[_key(host, 0)] = self._add(name, target.Link(protocol="mcp-stdio", upstream=server))
        self.found[name] = FoundLink(link=link.spec)
        return link

    async def _new_link(self, host: str, port: int, opening: Opening) -> Link | None:
        if len(self.found) >= _MOST_LINKS:
            return None
        name, authority = _link_name(host, port), addresses.join(host, port)
        name = name if name not in self._links else f"{name[:56]}-{digest_of(authority)[:6]}"
        scheme = PROTOCOLS[opening.protocol].tls_scheme if opening.tls else None
        upstream = f"{scheme}{authority.removesuffix(':443' * (scheme == 'https://'))}" if scheme else authority
        link, unreadable = (
            self._add(name, target.Link(protocol=opening.protocol, upstream=upstream)),
            opening.unreadable,
        )
        if opening.tls:
            try:
                await asyncio.wait_for(link.probe(), _PROBE_SECONDS)
            except ssl.SSLError as error:
                # The program may know better, as with an authority of its own. Then it can do its own checking.
                link = self._add(name, target.Link(upstream=authority))
                why = getattr(error, "verify_message", None) or error.reason
                unreadable = f"Drillyard cannot verify its certificate ({why}); name its authority with --ca-file"
            except NoTlsOffered:
                link = self._add(name, target.Link(protocol=opening.protocol, upstream=authority))
            except OSError:
                pass
        self.found[name] = FoundLink(link=link.spec, unreadable=unreadable)
        self._by_address[_key(host, port)] = link
        return link

    async def _name_of(self, address: str, port: int) -> str:
        """The allowed name that stands for this address, or else the address."""
        if not is_loopback(address):
            for name in self._rules.hosts_for(port):
                if "*" not in name and address in await _addresses(name):
                    return name
        return address


def _key(host: str, port: int) -> tuple[str, int]:
    """The usual names of this machine are one host. 127.0.0.2 may be another server."""
    return "localhost" if host in ("127.0.0.1", "::1", "0.0.0.0", "::") else host.lower().rstrip("."), port


def _link_name(host: str, port: int) -> str:
    words = re.sub(r"[^a-z0-9]+", "-", _key(host, port)[0]).strip("-")[:56]
    return words if port in _USUAL_PORTS and words else f"{words or 'host'}-{port}"


def _is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(host))
    return False


async def _addresses(name: str) -> set[str]:
    with suppress(OSError, UnicodeError):
        found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
        return {str(each[4][0]) for each in found}
    return set()


async def _is_local(name: str) -> bool:
    addresses = await _addresses(name)
    return bool(addresses) and all(map(is_loopback, addresses))
