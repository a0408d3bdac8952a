"""A seeded slice of benchmarks/calibration.py, and the bounds against their definitions."""

import runpy
from pathlib import Path

import pytest
from scipy import stats

from drillyard.judge.stats import bounds

calibration = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "calibration.py"))
shares, QUESTIONS, HAIR = calibration["shares"], calibration["QUESTIONS"], calibration["HAIR"]


@pytest.mark.parametrize("question", QUESTIONS, ids=lambda question: question.check)
def test_correlated_jobs_at_the_threshold_seldom_mislead(question):
    assert shares("correlated 0.8", question, 100, question.wanted - HAIR, trials=150, seed=1)["pass"] <= 0.05
    assert shares("correlated 0.8", question, 100, question.wanted + HAIR, trials=150, seed=1)["fail"] <= 0.05


@pytest.mark.parametrize("question", QUESTIONS, ids=lambda question: question.check)
def test_a_clear_margin_is_decided(question):
    for good, verdict in zip(question.margins, ("pass", "fail"), strict=True):
        assert shares("correlated 0.5", question, 400, good, trials=25, seed=1)[verdict] >= 0.8


def test_repeats_do_not_multiply_false_failures():
    question = QUESTIONS[0]
    assert shares("independent", question, 400, question.wanted + HAIR, trials=100, seed=1, repeat=5)["fail"] <= 0.05


def test_many_short_repeats_on_a_queue_do_not_multiply_false_passes():
    question = QUESTIONS[2]
    assert shares("queue at 50%", question, 100, question.wanted - HAIR, trials=40, seed=1, repeat=30)["pass"] <= 0.05


@pytest.mark.parametrize(("good", "count"), [(1, 10), (49, 50), (396, 400)])
def test_share_bounds_are_the_exact_binomial_ones(good, count):
    exact = stats.binomtest(good, count).proportion_ci(0.9)
    assert bounds.share_bounds(good / count, count, 0.95) == pytest.approx((exact.low, exact.high))


@pytest.mark.parametrize(("quantile", "count"), [(0.5, 4), (0.5, 30), (0.95, 58), (0.95, 59), (0.99, 1000)])
def test_rank_bounds_are_the_tightest_that_hold(quantile, count):
    low, high = bounds.rank_bounds(quantile, count, count, 0.95)
    under = stats.binom(count, quantile)
    assert under.cdf(low - 1) <= 0.05 < under.cdf(low)
    assert under.sf(high - 1) <= 0.05 < under.sf(high - 2)


@pytest.mark.parametrize("question", QUESTIONS[:2], ids=lambda question: question.check)
def test_a_short_stage_on_a_queue_holds_its_confidence(question):
    assert shares("queue at 50%", question, 30, question.wanted - HAIR, trials=200, seed=1)["pass"] <= 0.05
    assert shares("queue at 50%", question, 30, question.wanted + HAIR, trials=200, seed=1)["fail"] <= 0.05
