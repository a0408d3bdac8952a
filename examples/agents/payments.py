"""The examples' client for the bank in ../quickstart."""

import json
import os
from urllib.request import Request, urlopen

receipts = []


def charge(order, amount, key=None):
    """The bank charges only once for each idempotency key."""
    headers = {"Content-Type": "application/json", **({"Idempotency-Key": key} if key else {})}
    url = os.environ.get("BANK_URL", "http://127.0.0.1:9400") + "/charges"
    with urlopen(Request(url, json.dumps({"order": order, "amount": amount}).encode(), headers), timeout=10) as reply:
        receipts.append(reply.read().decode())
    return receipts[-1]
