"""What the examples share: a front that takes orders over HTTP, and a client for the bank in ../quickstart."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import Request, urlopen

MENDED = "--mended" in sys.argv


def charge(order):
    """The bank charges only once for each idempotency key."""
    headers = {"Content-Type": "application/json", **({"Idempotency-Key": order} if MENDED else {})}
    url = os.environ.get("BANK_URL", "http://127.0.0.1:9400") + "/charges"
    with urlopen(Request(url, json.dumps({"order": order, "amount": 1250}).encode(), headers), timeout=2) as reply:
        return json.load(reply)["id"]


def take_orders(place):
    """Serves in the background. An order that `place` fails for is answered with status 503."""

    class Front(BaseHTTPRequestHandler):
        def do_POST(self):
            order, status = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["order"], 200
            try:
                place(order)
            except Exception as error:
                print(order, repr(error), file=sys.stderr)
                status = 503
            self.send_response(status)
            self.end_headers()

    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", 9410))), Front)
    threading.Thread(target=server.serve_forever, daemon=True).start()
