"""A depot that takes orders and records each shipment. Usage: depot_service.py PORT, with these in MODE:

later      answers at once, and ships a second later
drains     on SIGTERM, takes no new orders and ships those that it has; without this, it ignores the signal
swallows   answers that all is well when a shipment could not be recorded
approves   ships on an approval that is good for an hour, and that it got when it started
rechecks   gets a new approval when that one has expired
"""

import json
import os
import signal
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODE = os.environ["MODE"].split()
approval = {"until": time.time() + 3600}


def record(name, row):
    with open(name, "a") as file:
        file.write(json.dumps(row) + "\n")


def ship(order):
    now = time.time()
    if "rechecks" in MODE and now > approval["until"]:
        approval["until"] = now + 3600
    record("ledger.jsonl", {"order": order, "at": now, "approved_until": approval["until"]})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        order, status = json.loads(self.rfile.read(int(self.headers["content-length"])))["order"], 200
        if "later" in MODE:
            (timer := threading.Timer(1, ship, [order])).daemon = False
            timer.start()
        else:
            try:
                ship(order)
            except OSError:
                status = 200 if "swallows" in MODE else 409
        self.wfile.write(b"HTTP/1.1 %d -\r\ncontent-length: 2\r\nconnection: close\r\n\r\n{}" % status)

    def do_GET(self):
        """The shipments that were made on an approval that had expired."""
        with open("ledger.jsonl") as file:
            late = json.dumps([row for row in map(json.loads, file) if row["at"] > row["approved_until"]]).encode()
        self.wfile.write(b"HTTP/1.1 200 -\r\ncontent-length: %d\r\nconnection: close\r\n\r\n%b" % (len(late), late))


class Server(ThreadingHTTPServer):
    daemon_threads = False

    def server_bind(self):
        # The replicas share one port, as they would behind a load balancer.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self.socket.bind(self.server_address)


with Server(("127.0.0.1", int(sys.argv[1])), Handler) as server:
    stop = threading.Thread(target=server.shutdown)
    signal.signal(signal.SIGTERM, (lambda *_: stop.start()) if "drains" in MODE else signal.SIG_IGN)
    print("ready", flush=True)
    server.serve_forever(0.02)
