"""The real installer, against a channel of one package that the test serves on loopback."""

import functools
import hashlib
import http.server
import io
import json
import subprocess
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from drillyard.errors import Unavailable
from drillyard.stack import ports
from drillyard.stack.cache import COMPLETE, PACKAGES, Package, cache_folder

FILE = "noarch/tool-1.0-0.tar.bz2"
FETCH = """
import json, pathlib, sys
from drillyard.stack import cache, fetching
from drillyard.errors import Unavailable
fetching.CHANNEL, cache.Package.pins = sys.argv[1], json.loads(sys.argv[2])
try:
    fetching.fetch(cache.Package("tool", "tool"), pathlib.Path(sys.argv[3]))
except Unavailable as error:
    print(error)
"""


class Channel:
    def __init__(self, folder):
        program = b"#!/bin/sh\necho it runs\n"
        index = {"name": "tool", "version": "1.0", "build": "0", "build_number": 0, "subdir": "noarch", "depends": []}
        path = {"_path": "bin/tool", "path_type": "hardlink", "size_in_bytes": len(program)}
        files = {
            "bin/tool": program,
            "info/index.json": json.dumps(index).encode(),
            "info/paths.json": json.dumps({"paths": [path], "paths_version": 1}).encode(),
        }
        (folder / "noarch").mkdir(parents=True)
        with tarfile.open(folder / FILE, "w:bz2") as archive:
            for name, content in files.items():
                entry = tarfile.TarInfo(name)
                entry.size, entry.mode = len(content), 0o755
                archive.addfile(entry, io.BytesIO(content))
        self.checksum = hashlib.sha256((folder / FILE).read_bytes()).hexdigest()
        packages = {FILE.partition("/")[2]: {**index, "sha256": self.checksum}}
        (folder / "noarch/repodata.json").write_text(json.dumps({"info": {"subdir": "noarch"}, "packages": packages}))
        self.requests = requests = []

        class Handler(http.server.SimpleHTTPRequestHandler):
            def log_message(self, *_):
                requests.append(self.path)

        handler = functools.partial(Handler, directory=folder.parent)
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/{folder.name}"

    def fetch(self, pins, cache):
        command = [sys.executable, "-c", FETCH, self.url, json.dumps(pins), cache]
        done = subprocess.run(command, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        return done


@pytest.fixture
def channel(tmp_path):
    served = Channel(tmp_path / "served" / "channel")
    threading.Thread(target=served.server.serve_forever, args=(0.02,), daemon=True).start()
    yield served
    served.server.shutdown()
    served.server.server_close()


def test_concurrent_first_uses_download_once(channel, tmp_path):
    with ThreadPoolExecutor() as pool:
        fetches = list(pool.map(lambda _: channel.fetch({FILE: channel.checksum}, tmp_path), range(3)))

    [tool] = tmp_path.glob("tool-*/bin/tool")
    assert subprocess.check_output([tool], text=True) == "it runs\n"
    assert channel.requests == [f"/channel/{FILE}"]
    assert sum("Downloading tool" in done.stderr for done in fetches) == 1


def test_a_download_with_another_checksum_is_not_installed(channel, tmp_path):
    done = channel.fetch({FILE: "0" * 64}, tmp_path)

    assert "hash mismatch" in done.stdout
    assert not [*tmp_path.glob("tool-*/bin/tool"), *tmp_path.glob(f"tool-*/{COMPLETE}")]


def test_a_platform_without_pins_solves_and_replaces_a_broken_install(channel, tmp_path):
    channel.fetch({}, tmp_path)
    [prefix] = tmp_path.glob("tool-*")
    (prefix / COMPLETE).unlink()
    (prefix / "bin/tool").write_text("half of it")

    channel.fetch({}, tmp_path)

    assert subprocess.check_output([prefix / "bin/tool"], text=True) == "it runs\n"


def test_another_version_gets_another_folder(tmp_path):
    assert PACKAGES["nats"].prefix(tmp_path) != Package("nats", "nats-server >=3").prefix(tmp_path)


def test_a_cache_that_cannot_be_made_names_the_setting(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Unavailable, match="DRILLYARD_CACHE"):
        cache_folder(tmp_path / "file" / "cache")


def test_ports_picked_at_once_all_differ():
    with ThreadPoolExecutor() as pool:
        picked = list(pool.map(lambda _: ports.pick(cache_folder()), range(40)))

    assert len(set(picked)) == 40
    assert max(picked) < 32768
