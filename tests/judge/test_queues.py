"""Effects by calls on queues, on Redis and on gRPC: each rule on a broken system and on a sound one."""

import itertools
import uuid

import pytest

from drillyard.records import evidence as r
from drillyard.spec.faults import Match
from support.scripts import SLOW, Script, shop

KILL = {"kind": "kill", "process": "worker"}


def on(link, match, **fields):
    return {"link": link, "match": Match(**match), "write": True, "outcome": "accepted", **fields}


def charge(resource=None, **fields):
    return on("bank", {"path": "/charges"}, resource=resource or uuid.uuid4().hex, **fields)


def redis(command, **fields):
    return on("broker", {"command": command}, **fields)


SENT, TAKEN = redis("LPUSH", queue="consumed"), redis("BRPOP", queue="delivers", write=False)


def queued():
    return [SENT, TAKEN, redis("HSET", repeat="overwrites"), charge()]


def verdict(clean, faulted, outcome="ok", fault=SLOW | {"delay": "1ms"}):
    target = shop(
        effects={},
        processes={"worker": {"command": ["true"]}},
        links={
            "bank": {"protocol": "http", "listen": "127.0.0.1:1", "upstream": "127.0.0.1:2"},
            "broker": {"protocol": "redis", "listen": "127.0.0.1:3", "upstream": "127.0.0.1:4"},
        },
    )
    script = Script(target, load={"jobs": 1, "baseline_jobs": 2}, stages=[{"name": "s", "faults": [fault]}])
    numbers = itertools.count()

    def record(job, calls):
        for place, fields in enumerate(map(dict, calls)):
            link, at = fields.pop("link"), script.now - 0.09 + place / 1000
            call = r.Call(at=at, number=next(numbers), **{"job": job} | fields)
            script.add(r.Traffic(at=script.now, link=link, requests=1, calls=[call]))

    for job in script.baseline(2):
        record(job, clean())
    script.inject()
    record(script.jobs(1, outcome)[0], faulted)
    script.lift()
    script.verify(0)
    result = script.close()
    return result.findings[0].kind if result.findings else result.verdict


def test_a_message_that_is_sent_twice_is_judged_by_what_its_consumer_did():
    assert verdict(queued, [SENT, SENT, TAKEN, charge("a"), TAKEN, charge("b")]) == "duplicate"
    assert verdict(queued, [SENT, SENT, TAKEN, charge("a"), TAKEN, charge("a")]) == "pass"


def test_a_message_whose_consumer_is_not_seen_is_only_suspected():
    mail = redis("RPUSH", queue="sends")
    assert verdict(lambda: [*queued(), mail], [*queued(), mail, mail]) == "inconclusive"
    assert verdict(lambda: [*queued(), mail], [*queued(), mail]) == "pass"


def test_a_queues_own_writes_need_no_job():
    heartbeats = [redis("PUBLISH", job=None)] * 3
    assert verdict(lambda: queued() + heartbeats, queued() + heartbeats) == "pass"


def test_a_message_is_lost_only_once_it_is_known_to_have_left_its_queue():
    assert verdict(queued, [SENT, TAKEN | {"taken_off": True}]) == "omission"
    assert verdict(queued, [SENT, TAKEN]) == "inconclusive"
    assert verdict(queued, [SENT | {"outcome": "injected", "queue": "sends"}]) == "omission"


@pytest.mark.parametrize(("key", "expected"), [(None, "inconclusive"), ("k", "pass")])
def test_a_consumer_that_died_after_a_write_with_no_key_may_yet_make_it_again(key, expected):
    assert verdict(queued, [SENT, TAKEN, charge(unheard=True, key=key)], fault=KILL) == expected


def test_an_amount_that_is_added_twice_is_a_duplicate_beside_a_queue_too():
    add = redis("INCRBY", repeat="adds")
    assert verdict(lambda: [*queued(), add], [*queued(), add | {"unheard": True}, add]) == "duplicate"
    assert verdict(lambda: [*queued(), add], [*queued(), add | {"outcome": "injected"}, add]) == "pass"


def test_a_value_that_is_set_may_be_a_cache():
    put = redis("SET", repeat="overwrites")
    assert verdict(lambda: [put, charge()], [put, put, charge()]) == "pass"
    assert verdict(lambda: [put, charge()], [put | {"outcome": "injected"}, charge()]) == "inconclusive"


def test_answers_with_no_field_names_can_clear_a_repeat_and_cannot_prove_one():
    def clean():
        return [charge(unnamed=True)]

    assert verdict(clean, [charge("a", unnamed=True, unheard=True), charge("a", unnamed=True)]) == "pass"
    assert verdict(clean, [charge("a", unnamed=True, unheard=True), charge("b", unnamed=True)]) == "inconclusive"


def test_a_producer_that_polls_does_not_hide_its_consumers_death():
    calls = [SENT, TAKEN, charge(unheard=True), redis("HGET", write=False)]
    assert verdict(queued, calls, fault=KILL) == "inconclusive"


def test_a_message_that_reaches_two_queues_must_have_left_both():
    gone = {"taken_off": True}
    to_pay, to_mail = TAKEN, redis("BLPOP", queue="delivers", write=False)

    def clean():
        return [SENT, to_pay | gone, to_mail | gone, charge()]

    assert verdict(clean, [SENT, to_pay | gone, to_mail | gone]) == "omission"
    assert verdict(clean, [SENT, to_pay, to_mail | gone]) == "inconclusive"
    assert verdict(clean, [SENT, to_mail | gone]) == "inconclusive"


def test_a_message_whose_sending_had_no_answer_may_be_on_the_queue():
    assert verdict(queued, [SENT | {"outcome": "unanswered", "queue": "sends"}]) == "inconclusive"


def test_a_broadcast_of_no_jobs_does_not_make_writes_bookkeeping():
    script, broadcast = redis("EVALSHA"), redis("MESSAGE", queue="delivers", write=False, job=None)
    twice = [script | {"unheard": True}, script, charge()]
    assert verdict(lambda: [script, charge(), broadcast], twice) == "inconclusive"
    assert verdict(lambda: [script, charge(), broadcast], [script, charge()]) == "pass"
