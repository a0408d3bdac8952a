"""Charges one order, and tries again if that fails. It has a common bug."""

import json
import os
import sys
import uuid
from urllib.request import Request, urlopen

BANK = os.environ.get("BANK_URL", "http://127.0.0.1:9400")

order = {"order": str(uuid.uuid4()), "amount": 20}
headers = {"Content-Type": "application/json"}
# headers["Idempotency-Key"] = order["order"]

for _ in range(3):
    try:
        with urlopen(Request(f"{BANK}/charges", json.dumps(order).encode(), headers), timeout=2) as reply:
            print("paid:", json.load(reply)["id"])
            break
    except OSError as error:
        print("the charge failed:", error, file=sys.stderr)
else:
    sys.exit(1)
