"""Finds the process at the client's end of a connection. Everything here blocks."""

import os
import re
import socket
import struct
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from pathlib import Path
from typing import TypeVar

import psutil

from drillyard.system.identity import LINUX, Identity, Table

_Key = TypeVar("_Key")


def owner(roots: Mapping[_Key, Identity], host: str, port: int, to_port: int) -> _Key | None:
    """Which root's family holds the socket that is connected from `host:port` to `to_port`."""
    host = _plain(host)
    sockets = _sockets(host, port, to_port) if LINUX else set()
    if LINUX and not sockets:
        return None
    table = Table()
    for key, root in roots.items():
        for member in table.family(root):
            if _holds(member.pid, sockets) if LINUX else _connected(member.pid, host, port, to_port):
                return key
    return None


def _plain(host: str) -> str:
    address = ip_address(host.partition("%")[0])
    return str((isinstance(address, IPv6Address) and address.ipv4_mapped) or address)


def _sockets(host: str, port: int, to_port: int) -> set[str]:
    # psutil parses the whole table again for each process, which is too slow while traffic is held.
    row = re.compile(rf": (\w+):{port:04X} \w+:{to_port:04X}(?: +\S+){{6}} +([1-9]\d*)")
    found = set()
    for table, family in (("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)):
        with suppress(FileNotFoundError):
            for address, inode in row.findall(Path("/proc/net", table).read_text()):
                words = [int(address[start : start + 8], 16) for start in range(0, len(address), 8)]
                if _plain(socket.inet_ntop(family, struct.pack(f"={len(words)}I", *words))) == host:
                    found.add(f"socket:[{inode}]")
        if found:
            break
    return found


def _holds(pid: int, sockets: set[str]) -> bool:
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/fd/{descriptor}") in sockets:
                    return True
    return False


def _connected(pid: int, host: str, port: int, to_port: int) -> bool:
    try:
        connections = psutil.Process(pid).net_connections("tcp")
    except psutil.Error:
        return False
    return any(
        each.laddr and each.raddr and (_plain(each.laddr[0]), each.laddr[1], each.raddr[1]) == (host, port, to_port)
        for each in connections
    )
