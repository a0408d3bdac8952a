"""Broken programs and their mended twins, explored with no file and checked against the servers' own ledgers."""

import collections
import re
import uuid

import asyncpg
import nats as nats_client
import pytest

from support.exploring import pair

# The effect, how often an order should have it, and what else the exploration is told.
DUPLICATES = {
    "blind_retry": ("/charges", 1),
    "new_key_for_each_try": ("/charges", 1),
    "new_time_and_nonce_for_each_try": ("/transfers", 1),
    "retry_after_a_gateway_error": ("/charges", 1),
    "retry_after_a_timeout": ("/charges", 1),
    "whole_job_again": ("/charges", 1),
    "form_body": ("/charges", 1),
    "two_equal_instalments": ("/charges", 2),
    "failed_lookup_means_unpaid": ("/charges", 1),
    "key_that_dies_with_the_process": ("/charges", 1, "--rerun"),
    "refund_retried": ("/refunds", 1),
    "resource_in_a_header": ("/shipments", 1),
    "retry_around_a_client_that_retries": ("/charges", 1),
}


def accused(result):
    [finding] = result["findings"]
    [job] = finding["jobs"]
    return finding["kind"], job


def all_held(result):
    return {case["outcome"] for case in result["coverage"]} == {"held"}


@pytest.mark.parametrize("name", DUPLICATES)
def test_a_broken_program_is_caught(explore, bank, name):
    path, times, *options = DUPLICATES[name]
    kind, job = accused(explore(pair(name, "broken", "-S"), *options, exits=1, BANK=bank.url))
    assert (kind, bank.times(path)[job] > times) == ("duplicate", True)


@pytest.mark.parametrize("name", DUPLICATES)
def test_its_mended_twin_passes(explore, bank, name):
    path, times, *options = DUPLICATES[name]
    assert all_held(explore(pair(name, "mended", "-S"), *options, exits=0, BANK=bank.url))
    assert max(bank.times(path).values()) == times


def test_success_without_the_write_is_an_omission(explore, bank):
    kind, job = accused(explore(pair("swallowed_error", "broken", "-S"), exits=1, BANK=bank.url))
    assert (kind, bank.times()[job]) == ("omission", 0)
    assert all_held(explore(pair("swallowed_error", "mended", "-S"), exits=0, BANK=bank.url))


def test_answers_that_name_nothing_are_suspected_until_an_option_settles_it(explore, bank):
    broken, mended = (pair("answer_names_nothing", variant, "-S") for variant in ("broken", "mended"))
    result = explore(broken, exits=3, BANK=bank.url)
    assert result["findings"] == []
    assert set(re.findall(r"--effect '(.*?)'", " ".join(result["doubts"]))) == {"POST /pay", "POST /search"}

    settled = ["--effect", "POST /pay", "--read", "POST /search"]
    kind, job = accused(explore(broken, *settled, exits=1, BANK=bank.url))
    assert (kind, bank.times("/pay")[job]) == ("duplicate", 2)
    assert all_held(explore(mended, *settled, exits=0, BANK=bank.url))


def test_paying_another_provider_after_a_lost_reply_does_not_pass(explore, bank):
    result = explore(pair("other_provider_after_a_lost_reply", "broken", "-S"), exits=3, BANK=bank.url)
    assert any("done twice" in doubt and "POST /transfers" in doubt for doubt in result["doubts"])
    assert bank.times().keys() & bank.times("/transfers").keys()


@pytest.mark.parametrize(("variant", "exits", "most"), [("broken", 1, 3), ("mended", 0, 1)])
async def test_a_commit_that_is_retried(explore, postgres, variant, exits, most):
    schema = f"s{uuid.uuid4().hex}"
    connection = await asyncpg.connect(postgres.dsn)
    await connection.execute(f"create schema {schema}; create table {schema}.charges (ref text, key text unique)")
    result = explore(pair("insert_retried", variant), exits=exits, DATABASE=f"{postgres.dsn}?search_path={schema}")
    times = collections.Counter(row[0] for row in await connection.fetch(f"select ref from {schema}.charges"))
    await connection.close()
    assert max(times.values()) == most
    assert times[accused(result)[1]] == 2 if exits else all_held(result)


@pytest.mark.parametrize(("variant", "exits", "most"), [("broken", 1, 3), ("mended", 0, 1)])
async def test_a_publish_that_is_retried(explore, nats, variant, exits, most):
    subject, client = f"charges.{variant}", await nats_client.connect(nats.url)
    stream = client.jetstream(timeout=60)
    await stream.add_stream(name=f"charges-{variant}", subjects=[subject])
    result = explore(pair("publish_retried", variant), exits=exits, NATS=nats.url, SUBJECT=subject)
    count = (await stream.stream_info(f"charges-{variant}")).state.messages
    times = collections.Counter([(await stream.get_msg(f"charges-{variant}", seq + 1)).data for seq in range(count)])
    await client.close()
    assert max(times.values()) == most
    assert times[accused(result)[1].encode()] == 2 if exits else all_held(result)
