"""Programs with one bug each, and their mended twins. Usage: pairs.py NAME broken|mended ORDER. BANK is its URL."""

import json
import os
import sys
import time
import uuid
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen


def call(path, body=None, key=None, method=None):
    form = isinstance(body, str)
    headers = {"Content-Type": f"application/{'x-www-form-urlencoded' if form else 'json'}"}
    headers |= {"Idempotency-Key": key} if key else {}
    data = None if body is None else (body if form else json.dumps(body)).encode()
    with urlopen(Request(os.environ["BANK"] + path, data, headers, method=method), timeout=TIMEOUT) as reply:
        return json.load(reply)


def retried(action, only=lambda error: True, tries=3):
    for attempt in range(1, tries + 1):
        try:
            return action(attempt)
        except Exception as error:
            if attempt == tries or not only(error):
                raise
    raise AssertionError


def blind_retry(order, key):
    retried(lambda _: call("/charges", {"order": order}, key))


def new_key_for_each_try(order, key):
    retried(lambda _: call("/charges", {"order": order}, key or uuid.uuid4().hex))


def new_time_and_nonce_for_each_try(order, key):
    def body(attempt):
        return {"order": order, "when": int(time.time()), "salt": uuid.uuid4().hex, "attempt": attempt}

    retried(lambda attempt: call("/transfers", body(attempt), key))


def retry_after_a_gateway_error(order, key):
    retried(lambda _: call("/charges", {"order": order}, key), lambda error: getattr(error, "code", 0) > 501)


def retry_after_a_timeout(order, key):
    retried(lambda _: call("/charges", {"order": order}, key), lambda error: isinstance(error, TimeoutError))


def swallowed_error(order, mended):
    try:
        call("/charges", {"order": order})
    except HTTPError:
        if mended:
            raise


def whole_job_again(order, mended):
    def summarise(_):
        call("/v1/chat/completions", {"model": "m", "messages": [order]})

    def pay_and_summarise(attempt):
        if attempt == 1 or not mended:
            try:
                call("/charges", {"order": order})
            except OSError:
                sys.exit(1)
        summarise(attempt)

    retried(pay_and_summarise)


def form_body(order, key):
    retried(lambda _: call("/charges", urlencode({"order": order} | ({"idempotency_key": key} if key else {}))))


def two_equal_instalments(order, key):
    for part in "ab":
        retried(lambda _, part=part: call("/charges", {"order": order}, key and key + part))


def failed_lookup_means_unpaid(order, mended):
    def paid():
        try:
            return call(f"/charges?order={order}")["charges"]
        except OSError:
            if mended:
                raise
            return False

    retried(lambda attempt: (attempt > 1 and paid()) or call("/charges", {"order": order}))


def key_that_dies_with_the_process(order, key):
    key = key or uuid.uuid4().hex
    retried(lambda _: call("/charges", {"order": order}, key))


def refund_retried(order, key):
    retried(lambda _: call("/charges", {"order": order}, order))
    try:
        call("/stock?item=tea")
    except OSError:
        retried(lambda _: call("/refunds", {"order": order}, key))
        sys.exit(1)


def resource_in_a_header(order, key):
    retried(lambda _: call("/shipments", {"order": order}, key))
    retried(lambda _: call(f"/orders/{order}", {"state": "sent"}, method="PUT"))


def retry_around_a_client_that_retries(order, key):
    def client(_):
        own_key = key or uuid.uuid4().hex
        retried(lambda _: call("/charges", {"order": order}, own_key))

    retried(client, tries=2)


def insert_retried(order, mended):
    import asyncio

    import asyncpg

    async def insert():
        connection = await asyncpg.connect(os.environ["DATABASE"], command_timeout=TIMEOUT)
        try:
            async with connection.transaction():
                row = (order, order if mended else uuid.uuid4().hex)
                await connection.execute("insert into charges values ($1, $2) on conflict do nothing", *row)
        finally:
            connection.terminate()

    retried(lambda _: asyncio.run(insert()))


def publish_retried(order, key):
    import asyncio

    import nats

    async def publish():
        client = await nats.connect(os.environ["NATS"], allow_reconnect=False)
        headers = {"Nats-Msg-Id": key} if key else None
        await client.jetstream(timeout=TIMEOUT).publish(os.environ["SUBJECT"], order.encode(), headers=headers)
        await client.close()

    retried(lambda _: asyncio.run(publish()))


def answer_names_nothing(order, key):
    retried(lambda _: call("/search", {"for": order}))
    retried(lambda _: call("/pay", {"order": order}, key))


def other_provider_after_a_lost_reply(order, mended):
    try:
        call("/charges", {"order": order, "amount": 20})
    except OSError:
        if mended:
            raise
        call("/transfers", {"order": order, "amount": 20})


TIMEOUT = 2

if __name__ == "__main__":
    name, variant, order = sys.argv[1:]
    globals()[name](order, order if variant == "mended" else None)
