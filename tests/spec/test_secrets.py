import stat
import sys

import pytest

from drillyard.errors import Invalid, Refused
from drillyard.spec.registry import Registry, resolve
from drillyard.spec.target import Target
from drillyard.spec.variables import needed


def target(**fields):
    return Target.model_validate({"name": "shop", **fields})


@pytest.mark.parametrize(
    "fields",
    [
        {"probes": {"q": {"sql": {"dsn": "postgresql://app:hunter2@db/shop", "query": "select 1"}}}},
        {"probes": {"q": {"sql": {"dsn": "postgresql://db/shop?password=hunter2&user=app", "query": "select 1"}}}},
        {"probes": {"q": {"sql": {"dsn": "postgresql://${WHO}:hunter2@db/shop", "query": "select 1"}}}},
        {"probes": {"q": {"sql": {"dsn": "${DSN:-postgresql://app:hunter2@db/shop}", "query": "select 1"}}}},
        {"probes": {"token": {"http": {"url": "http://a.test/?api_key=hunter2"}}}},
        {"probes": {"each": {"jetstream": {"url": "nats://hunter2@bus:4222", "stream": "s", "consumer": "c"}}}},
        {"job": {"http": {"url": "http://a.test", "headers": {"Authorization": "Bearer hunter2"}}}},
        {"job": {"http": {"url": "http://a.test", "headers": {"X-Api-Key": "hunter2"}}}},
        {"job": {"temporal": {"address": "t:7233", "task_queue": "q", "workflow": "W", "api_key": "hunter2"}}},
        {"env": {"PGPASSWORD": "hunter2", "BROKER": "redis://:hunter2@cache"}},
        {"env": {"PGPASSWORD": "${PGPASSWORD:-hunter2}"}},
        {"processes": {"a": {"command": ["serve", "--token", "hunter2", "--db-password=hunter2"]}}},
        {"invariants": {"a": {"command": ["psql", "host=db password=hunter2 user=app"]}}},
        {"injector": {"address": "https://staging.test:7070", "token": "hunter2"}},
    ],
)
def test_a_written_secret_is_in_no_dump_or_digest_and_still_works(tmp_path, fields):
    declared = target(**fields)
    Registry(tmp_path).put(declared, {"WHO": "app"})
    registered = Registry(tmp_path).get(f"shop@{declared.digest}")

    assert "hunter2" not in declared.model_dump_json() + repr(declared) + repr(registered)
    assert Target.model_validate_json(declared.model_dump_json()).digest == declared.digest
    live = registered.live.model_dump_json()
    assert live.count("hunter2") == str(fields).count("hunter2")
    assert "${" not in live
    assert registered.scrub("denied: hunter2!") == "denied: ***!"


def test_what_only_looks_like_a_secret_is_left_alone():
    job = {"url": "http://a.test:80/a@b?token={token}", "capture": {"token": "$.token"}, "json": {"max_tokens": "5"}}
    assert target(job={"http": job}, env={"TOKEN": "${TOKEN}", "TOKEN_FILE": "/run/token"}).literals == {}


def test_variables_are_filled_in_once():
    env = {"A": "${A}", "B": "${B:-no b}", "C": "$${A} $A", "PY": "${DRILLYARD_PYTHON}", "D": "${D:-unused}"}
    assert needed(target(env=env)) == {"A"}
    live = resolve(target(env=env), {"A": "${D}", "B": "", "D": "dee"}).live
    assert live.env == {"A": "${D}", "B": "no b", "C": "${A} $A", "PY": sys.executable, "D": "dee"}


@pytest.mark.parametrize("environment", [{}, {"DSN": ""}])
def test_an_unset_or_empty_variable_is_named(tmp_path, environment):
    with pytest.raises(Invalid, match="unset or empty: DSN"):
        Registry(tmp_path).put(target(env={"A": "${DSN}"}), environment)
    assert Registry(tmp_path).names() == []


@pytest.mark.parametrize("value", ["hunter2", "it's\\hunter2"])
def test_a_bad_value_is_reported_without_being_shown(value):
    with pytest.raises(Invalid, match=r"links\.db\.upstream.*HOST:PORT") as caught:
        resolve(target(links={"db": {"listen": "127.0.0.1:1", "upstream": "${DB}"}}), {"DB": value})
    assert "hunter2" not in str(caught.value)


def test_a_password_inside_a_variable_is_scrubbed_in_any_spelling_and_a_port_is_not():
    values = {"DSN": "postgresql://app:p%40ss%22word@db/shop", "DRILLYARD_PORT_API": "20001"}
    registered = resolve(target(env={name: f"${{{name}}}" for name in values}), values)
    assert registered.scrub(f'{values["DSN"]} p@ss"word p@ss\\"word p%40ss%22word 20001') == "*** *** *** *** 20001"


def test_only_a_worker_needs_the_injectors_token(tmp_path):
    remote = target(injector={"address": "https://staging.test:7070", "token": "${TOKEN}"})
    Registry(tmp_path).put(remote, {}, for_injector=True)
    assert Registry(tmp_path).get("shop").declared.digest == remote.digest
    with pytest.raises(Invalid, match="TOKEN"):
        Registry(tmp_path).put(remote, {})


def test_a_serialised_target_cannot_be_registered_without_its_passwords():
    copy = Target.model_validate_json(target(env={"PASSWORD": "hunter2"}).model_dump_json())
    with pytest.raises(Invalid, match="Load it from its file"):
        resolve(copy, {})


def test_the_registry_is_private_and_serves_only_what_was_put(tmp_path):
    registry, old, new = Registry(tmp_path / "targets"), target(), target(environment="staging")
    registry.put(old, {"UNRELATED": "hunter2"})
    registry.put(new, {})
    assert (registry.get("shop").declared, registry.get(f"shop@{old.digest}").declared) == (new, old)
    for file in (tmp_path / "targets").iterdir():
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert "hunter2" not in file.read_text()
    for reference in ("bank", "../targets/shop", f"shop@{'0' * 64}"):
        with pytest.raises(Refused, match="not registered"):
            registry.get(reference)
