import pytest

from drillyard.judge.history.stories import story
from drillyard.records import evidence as r
from support.scripts import JOB, SOURCE, Script, shop

TWO = {"charge": SOURCE, "ship": SOURCE}
INVARIANT = {"invariants": {"unreviewed": {"file": "orders.jsonl"}}}


def drilled(outcome="ok", *, target=None, **how):
    """Gives the script, the one job of interest, and all the others."""
    script = Script(target or shop(effects={"charge": SOURCE}))
    script.baseline(values=how.pop("usual", None), mix=how.get("mix"))
    script.inject()
    [job] = script.jobs(1, outcome, **how)
    script.jobs(20, "failed")
    script.lift()
    script.verify(values={"state": "rejected"})
    return script, job, script.ids[:100] + script.ids[121:]


def wrongs(result):
    return {kind for kind, count in result.effects.counts.items() if count}


@pytest.mark.parametrize(
    ("outcome", "accepted", "charges", "ships", "expected"),
    [
        ("ok", False, 1, 1, set()),
        ("ok", False, 2, 1, {"duplicates"}),
        ("ok", False, 0, 0, {"omissions"}),
        ("ok", False, 1, 0, {"partial"}),
        ("ok", False, 2, 0, {"duplicates", "partial"}),
        ("failed", True, 0, 0, set()),
        ("failed", False, 1, 1, {"partial"}),
        ("timeout", True, 0, 0, {"omissions"}),
        ("timeout", True, 1, 1, set()),
        ("unknown", False, 0, 0, set()),
        ("unknown", False, 1, 1, set()),
        ("unknown", False, 0, 1, {"partial"}),
        (None, False, 0, 0, set()),
        (None, False, 2, 1, {"duplicates"}),
        (None, False, 1, 0, {"partial"}),
    ],
)
def test_the_rules_of_effects(outcome, accepted, charges, ships, expected):
    script, job, others = drilled(outcome, accepted=accepted, target=shop(effects=TWO))
    script.rows("effects", "charge", [*others, "another-runs-job", "another-runs-job", *[job] * charges])
    script.rows("effects", "ship", others + [job] * ships)
    result = script.close()
    assert wrongs(result) - {"unacknowledged"} == expected
    assert result.effects.unacknowledged == [job] * (outcome in ("unknown", "timeout") and charges + ships > 0)
    assert all(getattr(result.effects, kind) == [job] for kind in expected)
    assert all((finding.jobs, finding.stage) == ([job], "slow") for finding in result.findings)
    # A job with no outcome at all may have been accepted and lost.
    assert result.verdict == ("fail" if expected else "pass" if outcome else "inconclusive")


@pytest.mark.parametrize(
    ("outcome", "charges", "ships", "text"),
    [
        ("ok", 2, 1, "duplicate charge in 1 of 231 jobs: the ledger shows it more than once for the same job"),
        ("ok", 0, 0, "the system lost 1 of 211 accepted jobs: no charge or ship was recorded"),
        ("ok", 1, 0, "incomplete work in 1 of 231 jobs: some effects happened, but rows are missing for ship"),
        ("failed", 1, 0, "1 of 231 jobs reported failure but took effect anyway: the ledger shows charge"),
    ],
)
def test_a_finding_says_how_many_jobs_of_how_many(outcome, charges, ships, text):
    script, job, others = drilled(outcome, target=shop(effects=TWO))
    script.rows("effects", "charge", others + [job] * charges)
    script.rows("effects", "ship", others + [job] * ships)
    assert script.close().reason == text


@pytest.mark.parametrize(
    ("charges", "expected"), [(0, {"disposed"}), (1, {"disposed"}), (2, {"disposed", "duplicates"})]
)
def test_a_disposition_excuses_all_but_a_duplicate(charges, expected):
    script, job, others = drilled(target=shop(effects=TWO, dispositions=SOURCE))
    script.rows("effects", "charge", others + [job] * charges)
    script.rows("effects", "ship", others)
    script.rows("dispositions", "dispositions", [{"key": job, "status": "deferred"}])
    result = script.close()
    assert (wrongs(result), result.ok) == (expected, charges < 2)


@pytest.mark.parametrize("ending", [{"settled": False}, {"problems": ["still changing"]}, {"why": "stopped"}])
@pytest.mark.parametrize(("charges", "verdict"), [(0, "inconclusive"), (1, "inconclusive"), (2, "fail")])
def test_a_run_that_did_not_settle_proves_only_duplicates(ending, charges, verdict):
    script, job, others = drilled()
    script.rows("effects", "charge", others + [job] * charges)
    result = script.close(**ending)
    assert (result.verdict, result.effects.omissions, result.measures["omissions"]) == (verdict, [], "inconclusive")


@pytest.mark.parametrize(
    ("read", "why"),
    [
        (lambda script: script.rows("effects", "charge", [], error="no such file"), "could not be read: no such file"),
        (lambda script: script.rows("effects", "charge", []), "matches a job from the baseline"),
        (lambda script: script.rows("effects", "charge", script.ids[121:]), "matches a job from the baseline"),
        (lambda script: None, "was not read at the end of the run"),
    ],
)
def test_a_source_that_shows_nothing_proves_nothing(read, why):
    script, _, _ = drilled()
    read(script)
    result = script.close()
    assert (result.verdict, wrongs(result)) == ("inconclusive", set())
    assert why in result.reason


def test_unreadable_dispositions_might_have_excused_an_omission():
    script, _, others = drilled(target=shop(effects={"charge": SOURCE}, dispositions=SOURCE))
    script.rows("effects", "charge", others)
    script.rows("dispositions", "dispositions", [], error="timed out")
    assert script.close().verdict == "inconclusive"


def test_a_reading_that_was_taken_again_is_not_counted_twice():
    script, job, others = drilled()
    script.rows("effects", "charge", others[:50])
    script.now += 3
    script.rows("effects", "charge", others)
    script.rows("effects", "charge", [job])
    assert script.close().ok


def test_an_effect_that_was_due_for_no_job_proves_nothing():
    script, _, others = drilled(target=shop(effects={"charge": {**SOURCE, "when": {"tenant": "Acme"}}}))
    script.rows("effects", "charge", others)
    result = script.close()
    assert (result.verdict, result.measures["omissions"]) == ("inconclusive", "inconclusive")
    assert result.reason.startswith("effect charge was not checked, because no job matches its `when`")


PAID = {**SOURCE, "when": {"state": "paid"}}


@pytest.mark.parametrize(
    ("outcome", "values", "rows", "expected", "verdict"),
    [
        ("ok", {"state": "paid", "id": 7000}, 1, set(), "pass"),
        ("ok", {"state": "paid", "id": 7000}, 2, {"duplicates"}, "fail"),
        ("ok", {"state": "paid", "id": 7000}, 0, {"omissions"}, "fail"),
        ("ok", {"state": "rejected", "id": 7000}, 0, set(), "pass"),
        ("ok", {"state": "rejected", "id": 7000}, 1, {"partial"}, "fail"),
        ("timeout", {"id": 7000}, 0, {"omissions"}, "fail"),
        ("ok", {"state": "paid"}, 0, {"unverifiable"}, "inconclusive"),
        ("ok", {"state": "paid", "id": 5}, 0, {"unverifiable"}, "inconclusive"),
        ("unknown", None, 0, {"unverifiable"}, "pass"),
    ],
)
def test_a_system_that_chooses_its_own_ids_and_rejects_some_work(outcome, values, rows, expected, verdict):
    target = shop(effects={"charge": {**PAID, "equals": "order-{id}"}})
    usual = {"usual": lambda place: {"state": "paid", "id": place}}
    script, _, _ = drilled(outcome, target=target, values=values, accepted=outcome != "unknown", **usual)
    keys = [f"order-{place}" for place in range(100)]
    assert script.history.join_keys(target.effects["charge"]) - {"order-7000"} == set(keys)
    script.rows("effects", "charge", keys + ["order-7000"] * rows)
    result = script.close()
    assert (wrongs(result), result.verdict) == (expected, verdict)


def test_an_unfinished_job_of_a_kind_that_is_always_rejected_needs_no_effect():
    script = Script(shop(effects={"charge": PAID}, job={**JOB, "mix": [{}, {}]}))
    ids = script.baseline(mix=lambda place: place % 2, values=lambda place: {"state": ["paid", "rejected"][place % 2]})
    lost, _ = script.stage(2, "timeout", accepted=True, mix=lambda place: place)
    script.rows("effects", "charge", ids[::2])
    assert script.close().effects.omissions == [lost]


@pytest.mark.parametrize(
    ("bought", "expected"),
    [
        (["a", "a", "7"], set()),
        (["a", "7"], {"partial"}),
        (["a", "a", "7", "7"], {"duplicates"}),
        (["a", "a", "7", "z"], {"partial"}),
        ([], {"omissions"}),
    ],
)
def test_an_effect_that_is_due_for_each_item(bought, expected):
    job = {**JOB, "mix": [{"vars": {"items": ["a", "a", 7]}}]}
    target = shop(effects={"line": {**PAID, "each": {"sku": "{items}"}}}, job=job)
    script, job, others = drilled(target=target, mix=0, usual={"state": "paid"}, values={"state": "paid"})
    usual = [{"key": other, "sku": sku} for other in others[:100] for sku in "aa7"]
    script.rows("effects", "line", usual + [{"key": job, "sku": sku} for sku in bought])
    assert wrongs(script.close()) == expected


def test_a_violation_that_later_heals_is_kept():
    script, job, _ = drilled(target=shop(**INVARIANT))
    script.rows("invariants", "unreviewed", [{"id": f"order {job}"}], "watch")
    script.rows("invariants", "unreviewed", [])
    result = script.close()
    assert result.reason == "invariant unreviewed was broken: its source should return no rows, and returned 1 row"
    assert result.findings[0].jobs == [job]
    assert result.measures["state"] == "fail"


def test_an_invariant_that_was_already_broken_is_no_finding():
    script = Script(shop(**INVARIANT))
    script.baseline()
    script.rows("invariants", "unreviewed", [{"id": 1}], "baseline")
    script.rows("invariants", "unreviewed", [{"id": 1}])
    result = script.close()
    assert result.verdict == "inconclusive"
    assert "before any fault" in result.reason


@pytest.mark.parametrize(("error", "verdict"), [("", "pass"), ("denied", "inconclusive")])
def test_an_invariant_holds_only_if_it_was_read(error, verdict):
    script, _, _ = drilled(target=shop(**INVARIANT))
    script.rows("invariants", "unreviewed", [], error=error)
    assert script.close().verdict == verdict


@pytest.mark.parametrize("traced", [True, False])
def test_steps_give_metrics_and_the_evidence_measure(traced):
    script = Script(shop(steps=SOURCE), expect=["step.pay.p95 <= baseline * 2"])
    script.baseline()
    slow = set(script.stage())
    ids = script.ids if traced else script.ids[:-1]
    rows = [{"key": job, "step": "pay", "started": 1.0, "ended": 4.0 if job in slow else 2.0} for job in ids]
    script.rows("steps", "steps", rows)
    result = script.close()
    assert [(check.outcome, check.value, check.threshold) for check in result.checks] == [("fail", 3, 2)]
    assert result.measures["evidence"] == ("pass" if traced else "fail")


def test_a_jobs_story_has_its_own_hits_and_rows_once_each():
    script, job, others = drilled(target=shop(effects={"charge": {**SOURCE, "at": "when"}}), values={"id": [1]})
    hits = [r.Hit(at=1.0, on="POST /charge", job=job), r.Hit(at=2.0, on="POST /charge", job=others[0])]
    for count in (1, 2):
        script.add(r.Hits(at=3, fault=0, count=count, first=0, hits=hits[:count], **script.at))
    script.rows("effects", "charge", [{"key": key, "at": at} for at, key in enumerate([job, others[0], job])])
    script.close()
    told = story(script.history, job)
    assert [hit.at for hit in told.hits] == [1]
    assert [row.at for row in told.effects] == [0, 2]
    assert (told.outcome, told.variables) == ("ok", {"id": [1]})
    assert story(script.history, "j-9-9") is None
