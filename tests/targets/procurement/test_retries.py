import asyncio
import time
from dataclasses import replace

import pytest

from drillyard.targets.procurement.messages import Refused, Transient
from drillyard.targets.procurement.retries import BURST, EARNED_PER_CALL, TRIES, Retrier, backoff
from drillyard.targets.procurement.settings import Policies, Settings, Timings


def retrier(**policies):
    """Its pauses are short and its budget of time long, so that no test depends on the machine's speed."""
    settings = Settings(policies=Policies(**policies))
    vars(settings)["timings"] = replace(Timings(), backoff=0.001, hedge_after=0.01, retry_budget=600)
    return Retrier(settings, lambda: None)


async def tries_of(subject, failure):
    times = []

    async def attempt():
        times.append(time.monotonic())
        raise failure

    with pytest.raises(type(failure)):
        await subject.call(attempt)
    return times


async def test_blind_retries_multiply_every_call_and_ignore_retry_after():
    subject = retrier()
    assert [len(await tries_of(subject, Transient("busy", retry_after=3600))) for _ in range(20)] == [TRIES] * 20


async def test_a_budget_bounds_retries_to_a_share_of_calls():
    subject = retrier(retry_budget=True)
    retries = sum([len(await tries_of(subject, Transient("busy"))) - 1 for _ in range(100)])
    assert BURST < retries <= BURST + 100 * EARNED_PER_CALL


async def test_a_budget_honours_retry_after_or_gives_up():
    times = await tries_of(retrier(retry_budget=True), Transient("busy", retry_after=0.05))
    assert times[1] - times[0] > 0.045
    assert len(await tries_of(retrier(retry_budget=True), Transient("busy", retry_after=3600))) == 1


async def test_a_refusal_is_never_retried():
    assert len(await tries_of(retrier(), Refused("declined"))) == 1


def test_backoff_doubles_up_to_a_limit_with_jitter():
    for failures, middle in ((1, 1), (2, 2), (4, 8), (50, 8)):
        pauses = {backoff(1, failures) for _ in range(50)}
        assert len(pauses) > 1
        assert middle / 2 <= min(pauses) <= max(pauses) <= middle * 1.5


async def test_a_hedge_wins_and_the_loser_is_cancelled():
    cancelled = []

    async def copy(number):
        try:
            return number or await asyncio.Event().wait()
        except asyncio.CancelledError:
            cancelled.append(number)
            raise

    assert await retrier(hedging=True).hedged(copy) == 1
    assert cancelled == [0]


async def test_a_failed_hedge_leaves_the_first_copy_to_answer():
    hedge_failed = asyncio.Event()

    async def copy(number):
        if number:
            hedge_failed.set()
            raise Transient("busy")
        await hedge_failed.wait()
        await asyncio.sleep(0.005)
        return "first"

    assert await retrier(hedging=True).hedged(copy) == "first"


@pytest.mark.parametrize("policies", [{}, {"hedging": True, "retry_budget": True}])
async def test_no_hedge_is_sent_without_the_policy_or_without_budget(policies):
    subject, started = retrier(**policies), []
    for _ in range(2):
        await tries_of(subject, Transient("busy"))

    async def copy(number):
        started.append(number)
        await asyncio.sleep(0.1)

    await subject.hedged(copy)
    assert started == [0]


def test_only_shrinking_deadlines_follow_what_the_order_has_left():
    assert retrier().allowance(7, time.time() - 1) == 7
    shrinking = retrier(shrinking_deadlines=True)
    assert 7 < shrinking.allowance(7, time.time() + 1000) < 1000
    with pytest.raises(Transient, match="deadline"):
        shrinking.allowance(7, time.time())
