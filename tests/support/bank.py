"""A pytest plugin: `bank`, a stand-in for a payment provider, with a ledger of its own that Drillyard never reads."""

import collections
import contextlib
import json
import ssl
import subprocess
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from support.servers import free_port

ANSWERS = {
    "/charges": lambda number: {"id": f"ch_{number}", "request_id": uuid.uuid4().hex},
    "/v1/charges": lambda number: {"id": f"ch_{number}", "object": "charge"},
    "/refunds": lambda number: {"data": {"id": number}},
    "/transfers": lambda number: {"account_id": "acct_1", "receipt": {"tx_id": f"tx{number}"}, "at": time.time()},
    "/shipments": lambda number: {},
    "/pay": lambda number: {"ok": True, "request_id": uuid.uuid4().hex, "account_id": "acct_1"},
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        time.sleep(float(query.get("wait", 0)))
        if url.path == "/moved":
            return self.answer(307, {}, Location=f"{self.server.bank.url}/charges")
        return self.answer(200, {"charges": self.server.bank.times(url.path)[query.get("order")]})

    def do_POST(self):
        bank, raw = self.server.bank, self.rfile.read(int(self.headers["content-length"]))
        body = json.loads(raw) if raw.startswith(b"{") else dict(parse_qsl(raw.decode()))
        path = "/charges" if self.path.startswith("/charges/") else self.path
        if path not in ANSWERS:
            return self.answer(200, {"id": uuid.uuid4().hex, "choices": []} if "chat" in path else {"hits": []})
        key = self.headers["idempotency-key"] or body.get("idempotency_key") or object()
        with bank.lock:
            if (self.path, key) not in bank.numbers:
                bank.ledger.append((self.path, body.get("order") or body.get("description")))
                bank.numbers[self.path, key] = len(bank.ledger)
        number = bank.numbers[self.path, key]
        return self.answer(
            200 if "v1" in path else 201,
            ANSWERS[path](number),
            **({"Location": f"/shipments/{number}"} if "ship" in path else {}),
        )

    def do_PUT(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.answer(200, {"version_id": uuid.uuid4().hex})

    def answer(self, status, body, **headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, *_):
        pass


class Bank:
    def __init__(self, url):
        self.url, self.lock, self.ledger, self.numbers = url, threading.Lock(), [], {}
        self.port = urlsplit(url).port

    def times(self, path="/charges"):
        """How often each order had that effect."""
        return collections.Counter(order for where, order in list(self.ledger) if where == path)


def plain_authority(folder, names="DNS:localhost,IP:127.0.0.1"):
    """As tutorials make one, with no key usage. Gives its certificate, and a server's certificate and key."""
    (folder / "names.cnf").write_text(f"subjectAltName={names}")
    key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    for command in (
        f"req -x509 {key} -keyout ca.key -out ca.pem -subj /CN=test-ca",
        f"req {key} -keyout server.key -out server.csr -subj /CN=bank",
        "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 1 -out server.pem -extfile names.cnf",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return folder / "ca.pem", folder / "server.pem", folder / "server.key"


@contextlib.contextmanager
def running_bank(tls_folder=None):
    """With a folder, it serves HTTPS, and `ca_file` is its authority."""
    port = free_port()
    with Server(("127.0.0.1", port), Handler) as server:
        server.bank = Bank(f"https://localhost:{port}" if tls_folder else f"http://127.0.0.1:{port}")
        if tls_folder:
            server.bank.ca_file, *chain = plain_authority(tls_folder)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*chain)
            server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.bank
        finally:
            server.shutdown()


@pytest.fixture
def bank():
    with running_bank() as running:
        yield running


@pytest.fixture
def tls_bank(tmp_path):
    with running_bank(tmp_path) as running:
        yield running
