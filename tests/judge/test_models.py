"""The rules about models, each on a broken job and on a sound one."""

import pytest

from drillyard.records import evidence as r
from drillyard.spec.faults import Match
from drillyard.targets.injector.agents.answers import reply_in_answer
from drillyard.targets.injector.proxy.digests import Digests
from support.scripts import Script

USUAL = {
    "model": "m",
    "streamed": True,
    "took": 0.1,
    "input_tokens": 90,
    "output_tokens": 10,
    "dollars": 0.001,
    "has_text": True,
}


def judged(
    uses, outcome="ok", reply="", answer=None, clean_answer="Answer: charged 1250", call=None, deadline=5, **fields
):
    """Two clean jobs make two calls each. The third makes `uses`, and its last reply is `reply`."""
    fault = {"kind": "model", "link": "bank", "does": "truncated", "per_job": 1}
    load = {"jobs": 1, "baseline_jobs": 2, "deadline": f"{deadline}s", **fields.pop("load", {})}
    script = Script(
        load=load,
        stages=[{"name": "s", "faults": [fault]}],
        **{"expect": ["timeout_rate <= 100%"], "confidence": "none", **fields},
    )

    def values(reply, answer):
        found = reply_in_answer(reply, answer or "", Digests(b"salt", "j").of)
        return {name: it for name, it in ((r.AROUND_REPLY, found.around), (r.AFTER_REPLY, found.after)) if it}

    def record(job, uses, **more):
        known = {"at": script.now - 0.09, "job": job, "match": Match(model="m"), "write": False, "outcome": "accepted"}
        calls = [r.Call(number=id(job) + n, use=r.ModelUse(**USUAL | it), **known | more) for n, it in enumerate(uses)]
        script.add(r.Traffic(at=script.now, link="bank", requests=len(calls), calls=calls))

    for job in script.baseline(2, values=values("charged 1250", clean_answer)):
        record(job, [{"asks_for": ["pay"]}, {}])
    script.inject(hits=0)
    [job] = script.jobs(1, outcome, values=values(reply, answer))
    script.add(
        r.Hits(at=script.now, fault=0, count=1, first=0, hits=[r.Hit(at=script.now, on="m", job=job)], **script.at)
    )
    record(job, uses, **call or {})
    script.now += deadline
    script.lift()
    script.verify(0)
    return script.close()


def kinds(result):
    return [finding.kind for finding in result.findings]


@pytest.mark.parametrize(
    ("reply", "clean", "answer", "wrong"),
    [
        ("charged 12", "Answer: charged 1250", "Answer: charged 12", True),
        ("charged 12", '{"job": "j-1-0", "said": "charged 1250"}', '{"job": "j-1-2", "said": "charged 12"}', True),
        ("charged 12", "thinking\ncharged 1250\ntook 3.1 s", "thinking\ncharged 12\ntook 12.5 s", True),
        ("Thought: done\nFinal Answer: charged 12", "charged 1250", "charged 12", True),
        ("charged 12", '"Sum:\\ncharged 1250"', '"Sum:\\ncharged 12"', True),
        ("charged 12", "\x1b[92mcharged 1250\x1b[0m", "\x1b[92mcharged 12\x1b[0m", True),
        ("charged 12", "结果是charged 1250", "结果是charged 12", True),
        ("", '{"said": "charged 1250", "error": null}', '{"said": null, "error": 502}', False),
        ("", "Answer: charged 1250", "Answer:", True),
        ("", "charged 1250", "None", True),
        ("charged 12", "Answer: charged 1250", "Answer: charged 1250", False),
        ("charged 12", "Answer: charged 1250", "Answer: charged 12 (incomplete)", False),
        ("charged 12", "charged 1250", "charged 12\nThat was cut off. The bank says: paid in full", False),
        ("charged 12", "Answer: charged 1250", "Answer: the order is paid", False),
        ("", "Answer: charged 1250", "Answer: the order is paid", False),
        ("", "", "", False),
        ("", "done", "done", False),
    ],
)
def test_only_a_cut_or_empty_reply_that_is_handed_on_as_a_whole_one_is_a_wrong_answer(reply, clean, answer, wrong):
    uses = [{}, {"fault": "truncated" if reply else "empty", "has_text": bool(reply)}]
    result = judged(uses, reply=reply, answer=answer, clean_answer=clean)
    assert (kinds(result), result.verdict) == ((["wrong_answer"], "fail") if wrong else ([], "pass"))


def test_a_cut_reply_under_unusual_lines_is_a_doubt_and_a_refusal_in_words_is_nothing():
    flagged = judged([{"fault": "truncated"}], reply="charged 12", answer="This is incomplete:\nAnswer: charged 12")
    assert (flagged.verdict, "An `answer` check" in flagged.reason) == ("inconclusive", True)
    assert judged([{"fault": "refusal"}], reply="I cannot", answer="Answer: I cannot").verdict == "pass"


def test_a_job_that_fails_or_asks_again_is_not_accused():
    cut = {"fault": "truncated"}
    assert kinds(judged([cut], "unknown", "charged 12", "Answer: charged 12")) == []
    assert kinds(judged([cut, {}], "ok", "charged 12", "Answer: charged 12")) == []


@pytest.mark.parametrize(
    ("use", "outcome", "deadline", "call", "found"),
    [
        ({"kept_alive": True}, "timeout", 30, {}, ["stuck"]),
        ({"kept_alive": True}, "unknown", 30, {}, []),
        ({"kept_alive": True}, "timeout", 5, {}, []),
        ({"kept_alive": True}, "timeout", 30, {"gave_up_at": 1010}, []),
        ({}, "timeout", 30, {}, []),
    ],
)
def test_a_job_is_stuck_only_if_keep_alives_held_it_for_long(use, outcome, deadline, call, found):
    assert kinds(judged([{"fault": "stall", **use}], outcome, call=call, deadline=deadline)) == found


@pytest.mark.parametrize(
    ("calls", "outcome", "answered", "found"),
    [
        (100, "ok", True, True),
        (40, "timeout", True, True),
        (75, "unknown", True, False),
        (25, "timeout", True, False),
        (200, "timeout", False, False),
    ],
)
def test_a_loop_has_run_away_only_far_beyond_any_usual_limit(calls, outcome, answered, found):
    result = judged([{}] * calls, outcome, call={} if answered else {"outcome": "injected"})
    assert kinds(result) == ["runaway"] * found


def test_the_result_says_what_the_fault_cost():
    result = judged([{}] * 30, expect=["cost_per_job <= baseline * 2", "model_calls_per_job <= 30"])
    assert result.costs == [
        "stage s takes a job from 2 model calls to 30, from 200 tokens to 3,000 and from $0.0020 to $0.030"
    ]
    assert [check.outcome for check in result.checks] == ["fail", "pass"]
    assert (result.baseline.metrics["tool_calls_per_job"], result.model_calls.tokens) == (1, 3400)
    assert judged([{}] * 2).costs == []


@pytest.mark.parametrize(
    ("use", "unknown", "why"),
    [
        ({"dollars": None}, {"cost_per_job"}, "price of model m is unknown"),
        ({"dollars": None, "output_tokens": None}, {"cost_per_job", "tokens_per_job"}, "gave no usage"),
    ],
)
def test_missing_usage_or_price_is_unknown_and_never_zero(use, unknown, why):
    result = judged([{}, use], expect=["cost_per_job <= $100"])
    assert {"cost_per_job", "tokens_per_job"} - result.stages[0].metrics.keys() == unknown
    assert (result.verdict, why in result.reason, result.model_calls.dollars) == ("inconclusive", True, None)
    assert kinds(judged([{}, use], expect=["cost_per_job <= $0.0005"])) == ["check"]


def test_a_run_whose_calls_were_refused_for_its_cap_cannot_pass():
    result = judged([{}, {"answered_by": "cap"}], load={"max_tokens": 450})
    assert (result.verdict, "cap of 450 tokens; raise `load.max_tokens`" in result.reason) == ("inconclusive", True)
    assert judged([{}], load={"max_tokens": 600}).verdict == "pass"


def test_a_job_that_failed_because_of_the_cap_fails_no_check():
    how = {"outcome": "unknown", "expect": ["success_rate >= 90%"], "load": {"max_tokens": 450}}
    assert judged([{}, {"answered_by": "cap"}], **how).verdict == "inconclusive"
    assert judged([{}], **how).verdict == "fail"


def test_a_cap_cannot_be_kept_on_streams_that_are_left_before_their_usage():
    left = {"took": None, "output_tokens": None, "dollars": None}
    result = judged([left] * 101, call={"outcome": "unanswered"}, load={"max_tokens": 10_000})
    assert "ended before they gave their usage" in result.warnings[0]
