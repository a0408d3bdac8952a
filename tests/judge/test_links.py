import pytest

from drillyard.records import evidence as r
from support.scripts import LINK, Script, shop


def seen(check, bank, front=(), dropped=0):
    """Each job of the stage makes these requests: seconds after it was due, and the deadline claimed."""
    script = Script(shop(links={"bank": LINK, "front": {**LINK, "listen": "127.0.0.1:9002"}}), expect=[check])
    script.baseline()
    start = script.now
    ids = script.stage()
    for link, requests in (("bank", bank), ("front", front)):
        sightings = [
            r.Sighting(at=start + place / 10 + after, job=job, on="POST /", deadline=deadline)
            for place, job in enumerate(ids)
            for after, deadline in requests
        ]
        script.add(
            r.Traffic(at=script.now, link=link, requests=len(sightings), sightings=sightings, sightings_dropped=dropped)
        )
    return script.close().checks[0]


def test_a_retry_counts_for_its_job_even_after_the_stage():
    check = seen("link.bank.requests_per_job <= 2", [(0, None), (1, None), (4.9, None)])
    assert (check.outcome, check.value) == ("fail", 3)


def test_a_link_that_saw_nothing_has_no_rate():
    assert seen("link.bank.requests_per_job <= 2", []).outcome == "inconclusive"


def test_requests_that_name_no_job_are_counted_by_time():
    script = Script(expect=["link.bank.requests_per_job <= 2"])
    script.baseline()
    script.inject()
    for _ in range(10):
        script.jobs(10)
        script.add(r.Traffic(at=script.now, link="bank", requests=30))
    script.lift()
    script.verify()
    assert script.close().checks[0].value == pytest.approx(3)


@pytest.mark.parametrize(
    ("bank", "front", "outcome", "value"),
    [
        ([(1, 3.9), (2, 2.9)], [(0, 5)], "pass", 0),
        ([(0, 5), (2, 5)], [], "fail", 100),
        ([(1, 3)], [(0, 2)], "fail", 100),
        ([(1, 3)], [(2, 2)], "pass", 0),
        ([(0, 1), (1, 3)], [], "pass", 0),
        ([(1, 3), (2, None)], [], "inconclusive", 0),
        ([(1, None)], [], "inconclusive", None),
        ([], [], "inconclusive", None),
    ],
)
def test_deadlines_must_shrink_from_hop_to_hop(bank, front, outcome, value):
    check = seen("link.bank.deadline_overruns == 0", bank, front)
    assert (check.outcome, check.value) == (outcome, value)


def test_requests_that_went_unrecorded_might_have_overrun():
    assert seen("link.bank.deadline_overruns == 0", [(1, 3)], dropped=1).outcome == "inconclusive"
