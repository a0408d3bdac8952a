"""The whole mesh under a built-in drill. Only effects are judged, on a clock too slow for noise to matter."""

import pytest

SMALL_AND_PATIENT = [
    "target_settings.agents=3",
    "target_settings.time_scale=0.5",
    "load={rate: 1/s, deadline: 60s}",
    "baseline=5s",
    "stages.0.duration=6s",
    "window=3s",
    "recover_within=2m",
]


def drill(yard, target, exits):
    changes = [f"--set={change}" for change in SMALL_AND_PATIENT]
    return yard.json("run", "matrix/duplicate-event", "--target", target, "--seed", 1, *changes, exits=exits)


@pytest.mark.alone
def test_the_naive_mesh_books_a_repeated_event_twice(yard):
    result = drill(yard, "procurement-naive", exits=1)
    assert ("duplicate", "booking") in [(finding["kind"], finding["subject"]) for finding in result["findings"]]


@pytest.mark.alone
def test_the_hardened_mesh_books_it_once(yard):
    result = drill(yard, "procurement", exits=0)
    assert result["stages"][0]["faults"][0]["hits"] > 0
    assert result["measures"] == dict.fromkeys(["duplicates", "omissions", "state", "recovery", "evidence"], "pass")
