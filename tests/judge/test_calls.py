"""Effects without a ledger: each row of the table, from requests and answers as a link reduces them."""

import json
import random
import time
import uuid

import pytest

from drillyard.records import evidence as r
from drillyard.spec.faults import Match
from drillyard.targets.injector.agents.models import Models
from drillyard.targets.injector.protocols.http.writes import Write
from drillyard.targets.injector.proxy.digests import Digests
from drillyard.targets.injector.proxy.message import Message
from support.scripts import SLOW, Script, shop

DIGESTS = Digests(b"salt", "j")


def fresh():
    return uuid.uuid4().hex


def call(answer=None, body=None, key=None, method="POST", path="/charges", **fields):
    def made(job):
        head = b"X\r\n" + (b"idempotency-key: %b\r\n" % key.encode() if key else b"")
        write = Write(
            method, path, "", Message("", headers=head, body=json.dumps({"order": job, **(body or {})}).encode())
        )
        said = write.answered(DIGESTS, Models(), b"HTTP/1.1 200 OK\r\n", json.dumps(answer or {}).encode())
        known = {"job": job, "match": Match(method=method, path=path), "write": not write.only_reads}
        return {"outcome": "accepted", **known, **write.sent(DIGESTS), **said, **fields}

    return made


def verdict(clean, faulted, outcome="ok", declared=False):
    """`clean` gives the calls of a job with no fault."""
    target = shop(effects={"charge": {"calls": {"link": "bank"}}} if declared else {})
    script = Script(
        target, load={"jobs": 1, "baseline_jobs": 2}, stages=[{"name": "s", "faults": [SLOW | {"delay": "1ms"}]}]
    )

    def record(job, calls):
        fields = [
            {
                "at": script.now - 0.09 + place / 1000,
                "number": id(job) + place,
                "effect": "charge" if declared else None,
            }
            | it(job)
            for place, it in enumerate(calls)
        ]
        script.add(r.Traffic(at=script.now, link="bank", requests=1, calls=[r.Call(**it) for it in fields]))

    for job in script.baseline(2):
        record(job, clean())
    script.inject()
    record(script.jobs(1, outcome)[0], faulted)
    script.lift()
    script.verify(0)
    result = script.close()
    return result.findings[0].kind if result.findings else result.verdict


def named():
    return [call({"id": fresh()})]


def nameless():
    return [call({"ok": True, "request_id": fresh(), "created": time.time(), "account_id": "a1"})]


@pytest.mark.parametrize(
    ("clean", "faulted", "expected"),
    [
        (named, named() + named(), "duplicate"),
        (named, [call({"id": "a"}, key="k"), call({"id": "b"}, key="k")], "duplicate"),
        (named, [call({"id": "a"}, key="k"), call({"id": "a"}, key="other")], "pass"),
        (named, [call({"id": "a"}, outcome="refused"), call({"id": "b"})], "pass"),
        (named, [call(outcome="unanswered"), call({"id": "b"})], "inconclusive"),
        (
            named,
            [call({"id": "a"}, {"attempt": 1, "sent_at": 1}), call({"id": "b"}, {"attempt": 2, "sent_at": 2})],
            "duplicate",
        ),
        (named, [call({"id": "a"}, unheard=True), call({"id": "b"}, {"note": "again"})], "inconclusive"),
        (named, [call({"id": "a"}), call({"id": "b"}, {"note": "a fee"})], "pass"),
        (named, [call(outcome="injected")], "omission"),
        (named, [call(outcome="injected"), call({"id": "a"}, {"state": "failed"})], "inconclusive"),
        (
            lambda: [call({"id": 42, "balance": random.random()})],
            [call({"id": 42, "balance": it}) for it in (1, 2)],
            "inconclusive",
        ),
        (
            lambda: [call({"order_id": 3}, path="/orders/3/pay")],
            [call({"order_id": 3}, path="/orders/3/pay")] * 2,
            "inconclusive",
        ),
        (lambda: [call({"request": {"id": fresh()}})], [call({"request": {"id": it}}, key="k") for it in "ab"], "pass"),
        (
            lambda: [call({"id": fresh()}, {"text": f"paid 1{fresh()}"})],
            [call({"id": it}, {"text": it}) for it in ("trying again", "paid 17")],
            "pass",
        ),
        (named, [call(outcome="injected"), call({"id": "a"}, path="/other")], "inconclusive"),
        (nameless, nameless() + nameless(), "inconclusive"),
        (nameless, [call(key="k"), call(key="k")], "pass"),
        (nameless, [call(key="k"), call(key="other")], "inconclusive"),
        (lambda: [call(method="PUT")], [call(method="PUT")] * 2, "pass"),
        (lambda: named() + named(), named() + named(), "pass"),
        (lambda: named() + named(), named() + named() + named(), "duplicate"),
        (lambda: named() + named(), named(), "omission"),
        (lambda: [call({"id": fresh()}, {"x": fresh()})], [call({"id": it}, {"x": it}) for it in "ab"], "duplicate"),
        (
            lambda: [call({"charge": {"id": fresh()}})],
            [call({"charge": {"id": "a"}, "event_id": it}) for it in "ab"],
            "pass",
        ),
        (lambda: [call({"tx_id": fresh()})], [call({"tx_id": it}) for it in "ab"], "duplicate"),
        (lambda: [call({"ref": "r"}, {"ref": "r"})], [call({"ref": "r"}, {"ref": "r"})] * 2, "inconclusive"),
        (
            lambda: [call({"id": fresh()}, path="/v1/chat/completions")],
            [call({"id": it}, path="/v1/chat/completions") for it in "ab"],
            "pass",
        ),
    ],
)
def test_what_the_upstream_answered_decides(clean, faulted, expected):
    both = [call({"id": "x"}, path="/audit")]
    assert verdict(lambda: clean() + both, faulted + both) == expected


@pytest.mark.parametrize(
    ("faulted", "expected"),
    [
        ([call(), call()], "duplicate"),
        ([call(key="k"), call(key="other")], "duplicate"),
        ([call(key="k"), call(key="k")], "pass"),
        ([call({"id": "a"}), call({"id": "a"})], "pass"),
    ],
)
def test_a_declared_effect_needs_no_resource(faulted, expected):
    assert verdict(nameless, faulted, declared=True) == expected


def test_a_job_that_reports_its_failure_has_lost_nothing():
    assert verdict(named, [call(outcome="injected")], outcome="unknown") == "pass"


def test_no_value_of_a_write_is_in_its_record():
    recorded = json.dumps(call({"id": "ch_secret"}, {"card_secret": "4242424242"}, key="key_secret")("j"), default=str)
    assert ("secret" in recorded, "42424242" in recorded) == (False, False)


@pytest.mark.parametrize(("receipt", "outcome"), [(None, "pass"), ("own", "inconclusive")])
def test_a_tool_that_was_cut_off_is_judged_by_the_write_that_its_result_names(receipt, outcome):
    def calls(*first):
        charge = fresh()
        tool = call({"id": (receipt and fresh()) or charge}, path="/tool", match=Match(tool="pay"))
        return [*first, tool, call({"id": charge})]

    cut_off = call(path="/tool", match=Match(tool="pay"), outcome="unanswered")
    assert verdict(calls, calls(cut_off)) == outcome


@pytest.mark.parametrize(("shared", "expected"), [(True, "inconclusive"), (False, "pass")])
def test_jobs_that_share_an_idempotency_key_may_have_lost_their_writes(shared, expected):
    def charge():
        key = "order" if shared else fresh()
        return [call({"id": f"ch_{key}"}, {"ref": fresh()}, key=key)]

    assert verdict(charge, charge()) == expected
