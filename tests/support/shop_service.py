"""A shop and its bank, which have never heard of Drillyard. Usage: shop_service.py bank|api PORT

The file `mode` says how the shop behaves when it charges an order:
  careful    retries, under an idempotency key
  retrying   retries blindly
  forgetful  answers that all is well, whatever the bank said
  honest     tries once, and reports a failure
  bypassing  is careful, but goes straight to the bank
  broken     refuses every order
"""

import http.client
import json
import os
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

lock = threading.Lock()
orders = {}


def append(name, row):
    with open(name, "a") as file:
        file.write(json.dumps({**row, "at": time.time()}) + "\n")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def body(self):
        return json.loads(self.rfile.read(int(self.headers["content-length"])))

    def answer(self, status, body):
        data = json.dumps(body).encode()
        self.wfile.write(b"HTTP/1.1 %d -\r\ncontent-length: %d\r\n\r\n%s" % (status, len(data), data))

    def log_message(self, *_):
        pass


class Bank(Handler):
    keys = None

    def do_GET(self):
        self.answer(200, {"charges": len(Path("ledger.jsonl").read_text().splitlines())})

    def do_POST(self):
        body, key = self.body(), self.headers.get("idempotency-key")
        order = body["order"]
        with lock:
            if Bank.keys is None:
                Bank.keys = {json.loads(line)["key"] for line in Path("ledger.jsonl").read_text().splitlines()}
            if key is None or key not in Bank.keys:
                Bank.keys.add(key)
                append("ledger.jsonl", {**body, "key": key})
        self.answer(201, {"charged": order})


def charge(order):
    mode = Path("mode").read_text()
    port = int(os.environ["BANK_DIRECT" if mode == "bypassing" else "BANK"])
    headers = {} if mode == "retrying" else {"idempotency-key": order}
    for _ in range(1 if mode in ("forgetful", "honest") else 100):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=float(os.environ["PATIENCE"]))
        try:
            connection.request("POST", "/charges", json.dumps({"order": order}), headers)
            if connection.getresponse().status == 201:
                return True
        except (OSError, http.client.HTTPException):
            pass
        finally:
            connection.close()
        time.sleep(0.1)
    return mode == "forgetful"


class Api(Handler):
    def do_POST(self):
        body = self.body()
        with lock:
            append("received.jsonl", {**body, "headers": dict(self.headers)})
        if Path("mode").read_text() == "broken":
            return self.answer(400, {"error": "closed", "you sent": self.headers.get("authorization")})
        if self.path == "/orders":
            return self.answer(200 if charge(body["order"]) else 502, {})
        number = uuid.uuid4().hex
        orders[number] = "pending"
        self.answer(202, {"id": number})
        threading.Thread(target=self.fulfil, args=(number, body.get("items", [])), daemon=True).start()
        return None

    def fulfil(self, number, items):
        orders[number] = "rejected" if "banned" in items else "paid" if charge(number) else "error"

    def do_GET(self):
        self.answer(200, {"status": orders.get(self.path.rpartition("/")[2])})


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, *_):
        pass


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[2])), {"bank": Bank, "api": Api}[sys.argv[1]]).serve_forever()
