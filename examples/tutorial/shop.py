"""A shop and its bank, for docs/tutorial.md. Usage: shop.py bank|shop PORT"""

import json
import os
import sys
import threading
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import ProxyHandler, Request, build_opener

BANK_URL = os.environ.get("BANK_URL", "http://127.0.0.1:9000")
SEND_KEY = os.environ.get("SEND_KEY") == "yes"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(self.serve(body["order"]))
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Bank(Handler):
    """Writes each charge in its ledger, but only once for each idempotency key."""

    lock = threading.Lock()
    keys = set()  # noqa: RUF012

    def serve(self, order):
        key = self.headers["Idempotency-Key"]
        with self.lock, open("ledger.jsonl", "a") as ledger:
            if key is None or key not in self.keys:
                self.keys.add(key)
                ledger.write(json.dumps({"order": order, "amount": 20}) + "\n")
        return 201


class Shop(Handler):
    """Charges each order, and tries again if the bank does not answer."""

    client = build_opener(ProxyHandler({}))

    def serve(self, order):
        headers = {"Idempotency-Key": order} if SEND_KEY else {}
        charge = Request(f"{BANK_URL}/charges", json.dumps({"order": order}).encode(), headers)
        for _ in range(5):
            try:
                with self.client.open(charge, timeout=2):
                    return 200
            except (OSError, HTTPException):
                continue
        return 502


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[2])), {"bank": Bank, "shop": Shop}[sys.argv[1]]).serve_forever()
