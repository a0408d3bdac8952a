"""An order service with its own ledger, which has never heard of Drillyard. Usage: order_service.py PORT

Its environment says how it behaves:
  WORK     seconds of work before it calls the bank
  TRIES    how often it tries to charge
  NEW_ID   a retry charges under a new order id
  NOTE     the text around the caller's reference in a charge, if the charge holds it at all
  HEALTH   the port of a dependency that only a health check calls
  RESUME   it finishes an order after this many seconds, even if it was restarted meanwhile
"""

import http.client
import json
import os
import sys
import threading
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

from shop_service import Handler, Server

setting = os.environ.get


def call(port, method, path, body=None, key=None):
    connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=0.5)
    with suppress(OSError, http.client.HTTPException), closing(connection):
        connection.request(method, path, body and json.dumps(body), {"idempotency-key": key} if key else {})
        return connection.getresponse().status < 300
    return False


def charge(order, reference):
    body = {"order": order} | (
        {"note": setting("NOTE") % reference.upper().replace("-", "_")} if setting("NOTE") else {}
    )
    return call(setting("BANK"), "POST", "/charges", body, order)


def set_status(order, status):
    Path(f"{order}.new").write_text(status)
    Path(f"{order}.new").replace(Path("orders", order))


def fulfil(order, reference):
    while not charge(order, reference):
        time.sleep(0.1)
    set_status(order, "paid")


class Orders(Handler):
    def do_POST(self):
        order, reference = uuid.uuid4().hex, self.body()["order"]
        if self.path == "/later":
            set_status(order, "new")
            self.answer(202, {"id": order})
            return threading.Timer(0.05, fulfil, (order, reference)).start()
        time.sleep(float(setting("WORK", 0)))
        for _ in range(int(setting("TRIES", 20))):
            if charge(order, reference):
                return self.answer(200, {"id": order, "status": "passed"})
            order = uuid.uuid4().hex if setting("NEW_ID") else order
        return self.answer(502, {})

    def do_GET(self):
        self.answer(200, {"status": Path("orders", self.path.rpartition("/")[2]).read_text()})


def check_health():
    while True:
        call(setting("HEALTH"), "GET", "/health")
        time.sleep(0.3)


if __name__ == "__main__":
    Path("orders").mkdir(exist_ok=True)
    for path in Path("orders").iterdir() if setting("RESUME") else ():
        if path.read_text() != "paid":
            threading.Timer(float(setting("RESUME")), fulfil, (path.name, "")).start()
    if setting("HEALTH"):
        threading.Thread(target=check_health, daemon=True).start()
    Server(("127.0.0.1", int(sys.argv[1])), Orders).serve_forever()
