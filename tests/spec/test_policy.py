import stat
from datetime import UTC, datetime, timedelta, timezone

import pytest

from drillyard.errors import Invalid, Refused
from drillyard.loading.files import load
from drillyard.spec import policy
from drillyard.spec.authorization import Authorization, public_key, sign

NOON = datetime(2030, 7, 1, 12, tzinfo=UTC)
CUT = "{kind: partition, link: bank, tenant: acme, share: 10%}"
KILL = "{kind: kill, process: worker}"


def objection(drill, authorization=None, now=NOON):
    try:
        policy.admit(drill.by_reference(), drill.target, authorization, now)
    except Refused as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    ("faults", "enough", "too_little"),
    [
        (CUT, "fault_duration: 2m", "fault_duration: 119s"),
        (CUT, "share: 10%", "share: 9%"),
        (f"{CUT}, {CUT}, {CUT}", "share: 30%", "share: 29%"),
        (CUT, "tenants: [acme]", "tenants: [globex]"),
        ("{kind: partition, link: bank}", "", "tenants: [acme]"),
        (f"{KILL}, {{kind: pause, process: bank}}", "replicas_down: 2", "replicas_down: 1"),
        (KILL, "replicas_down: 1", "replicas_down: 0"),
        (CUT, "hours: 12:00-12:01", "hours: 12:01-12:00"),
        (CUT, "hours: 22:00-13:00", "hours: 22:00-06:00"),
        (CUT, "hours: 13:30-14:30, timezone: Europe/Paris", "hours: 11:30-13:30, timezone: Europe/Paris"),
    ],
)
def test_each_cap_admits_up_to_its_edge(drill_file, faults, enough, too_little):
    stages = "stages=[" + ", ".join(f"{{name: {name}, duration: 1m, faults: [{faults}]}}" for name in "ab") + "]"
    assert objection(load(drill_file, overrides=[stages, f"target.limits={{{enough}}}"])) is None
    refused = objection(load(drill_file, overrides=[stages, f"target.limits={{{too_little}}}"]))
    assert f"limits.{too_little.partition(':')[0]}" in refused


def test_a_stage_may_not_run_past_the_hours(drill_file):
    drill = load(drill_file, overrides=["target.limits.hours=09:00-12:01"])
    assert policy.within_hours(drill.target.limits, NOON)
    assert "too little time" in objection(drill)
    always = load(drill_file, overrides=["target.limits.hours=00:00-24:00"])
    assert objection(always, now=NOON.replace(hour=23, minute=59)) is None


@pytest.fixture
def key(tmp_path):
    return tmp_path / "keys/key.pem"


@pytest.fixture
def production(drill_file, key):
    sound = ["target.environment=production", "target.sandboxed=true", "stop_when=[success_rate < 50%]"]
    return lambda *more: load(drill_file, overrides=[*sound, f"target.authorizers=['{public_key(key)}']", *more])


def leave(drill, key):
    expires = (NOON + timedelta(hours=1)).astimezone(timezone(timedelta(hours=2)))
    return sign(drill, owner="payments team", reason="quarterly drill", expires=expires, key_file=key)


def test_production_needs_an_authorization_that_has_not_expired(production, key):
    drill = production()
    authorization = Authorization.model_validate_json(leave(drill, key).model_dump_json())
    assert "needs a signed authorization" in objection(drill)
    assert objection(drill, authorization) is None
    assert "expired" in objection(drill, authorization, NOON + timedelta(hours=1))
    assert stat.S_IMODE(key.stat().st_mode) == 0o600


def test_an_authorization_is_for_one_drill_and_one_target(production, key):
    authorization = leave(production(), key)
    assert "another drill" in objection(production("stages.0.duration=91s"), authorization)
    assert "another target" in objection(production("target.links.bank.upstream=127.0.0.1:1"), authorization)


@pytest.mark.parametrize(
    "edit", [{"owner": "other"}, {"reason": "other"}, {"expires": NOON + timedelta(days=9)}, {"signature": "é"}]
)
def test_an_edited_authorization_is_refused(production, key, edit):
    assert "signature" in objection(production(), leave(production(), key).model_copy(update=edit))


def test_only_a_listed_key_may_sign(production, key, tmp_path):
    assert "not among" in objection(production(), leave(production(), tmp_path / "other.pem"))
    nobody = production("target.authorizers=[]")
    assert "not among" in objection(nobody, leave(nobody, key))


def test_no_authorization_waives_the_stop_condition_or_the_sandbox(production, key):
    careless = production("stop_when=[]", "target.sandboxed=false")
    refused = objection(careless, leave(careless, key))
    assert "stop_when" in refused
    assert "sandboxed" in refused
    probes = ["steady_state=[probe.queue.max < 5]", "stop_when=[probe.queue.last > 9]", "expect=[]"]
    watching = production("target.sandboxed=false", "load=none", *probes)
    assert objection(watching, leave(watching, key)) is None


def test_a_file_that_is_no_key_is_named(drill_file):
    with pytest.raises(Invalid, match=r"drill\.yaml is not an unencrypted Ed25519"):
        public_key(drill_file)
