"""A stand-in for a payment provider. It prints each charge that it makes. Usage: bank.py [PORT]"""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

charges = {}
lock = threading.Lock()


class Bank(BaseHTTPRequestHandler):
    def do_POST(self):
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with lock:
            # A request that repeats an idempotency key gets the first answer again, and is not charged.
            key = self.headers["Idempotency-Key"] or object()
            if key not in charges:
                charges[key] = {"id": f"ch_{len(charges) + 1}", **order}
                print("charged", charges[key], flush=True)
        answer = json.dumps(charges[key]).encode()
        self.send_response(201)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 9400), Bank).serve_forever()
