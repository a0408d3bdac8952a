import json
import shutil

import pytest
from ruamel.yaml import YAML

from drillyard.errors import Invalid
from drillyard.loading import builtin
from drillyard.loading.files import load, load_target
from drillyard.spec.drill import Drill, Suite

FAULT = "{kind: latency, link: bank, delay: 200ms}"


def change(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


def refusal(path, **options):
    with pytest.raises(Invalid) as caught:
        load(path, **options)
    return str(caught.value).replace(f"{path.parent}/", "")


def test_a_drill_brings_its_target_and_the_defaults(drill_file):
    drill = load(drill_file)
    assert (drill.load.rate, drill.stages[0].faults[0].delay, drill.recover_within) == (20, 0.2, 60)
    assert [str(check) for check in drill.steady_state] == ["success_rate >= 90%"]
    assert (drill.target.folder, drill.target.settle.at_least) == (str(drill_file.parent), 5)


@pytest.mark.parametrize(
    ("old", "new", "start", "detail"),
    [
        ("baseline:", "basline:", "5: basline", "unknown key; did you mean 'baseline'?"),
        ("stages:", "stage:", "6: stage", "did you mean 'stages'?"),
        ("delay:", "dealy:", "10: stages[0].faults[0].dealy", "did you mean 'delay'?"),
        ("rate:", "rat:", "4: load.rat", "did you mean 'rate'?"),
        ("latency", "latancy", "10: stages[0].faults[0].kind", "did you mean 'latency'?"),
        ("link: bank", "link: bnak", "10: stages[0].faults[0].link", "did you mean 'bank'?"),
        ("success_rate", "succes_rate", "12: expect[0]", "did you mean 'success_rate'?"),
        ("success_rate >= 90%", "probe.queu.max < 1", "12: expect[0]", "did you mean 'queue'?"),
        ("success_rate >= 90%", "tenant.acme.p50 < 1s", "12: expect[0]", "has no tenant 'acme'"),
        ("success_rate >= 90%", "step.pay.p50 < 1s", "12: expect[0]", "needs a `steps` source"),
        ("success_rate >= 90%", "link.cache.requests_per_job < 2", "12: expect[0]", "sees no requests"),
        ("90%", "0.9", "12: expect[0]", "is not a share"),
        ("expect:\n  - success_rate >= 90%", "stop_when: [recovery_time > 1s]", "11: stop_when[0]", "in `expect`"),
        ("shop.yaml", "shpo.yaml", "3", "did you mean 'shop.yaml'?"),
        ("90s", "30", "8: stages[0].duration", "write it with a unit"),
        ("90s", "1:30", "8: stages[0].duration", "write it with a unit"),
        ("90s", "-5s", "8: stages[0].duration", "is not a duration"),
        ("90s", "", "8: stages[0].duration", "is empty"),
        ("90s", "0s", "8: stages[0].duration", "more than zero"),
        ("90s", "999d", "8: stages[0].duration", "the limit is 366 days"),
        ("90s", "30d", "4: load", "the limit is 10,000,000"),
        ("20/s", "20", "4: load.rate", "is not a rate"),
        ("20/s", "10001/s", "4: load.rate", "limit of 10000/s"),
        ("baseline: 10s", "baseline: 10s\nbaseline: 1s", "6: baseline", "duplicate key, first given on line 5"),
        ("baseline: 10s", "confidence: 100%", "5: confidence", "under 100%"),
        ("    duration", "\tduration", "8", "not tabs"),
        ("baseline: 10s", "baseline: !!python/name:os.getcwd x", "5: baseline", "is not supported"),
        ("slow-bank", '"a\\0b"', "1: name", "NUL"),
        ("{rate: 20/s, deadline: 5s}", "none", "1: steady_state[0]", "with `load: none`"),
        (FAULT, "{kind: latency, link: bank}", "10: stages[0].faults[0]", "exactly one of delay, times_jitter"),
        (FAULT, "{link: bank}", "10: stages[0].faults[0]", "needs a `kind`"),
        (FAULT, "{kind: rewrite, link: bank}", "10: stages[0].faults[0]", "at least one of"),
        (FAULT, "{kind: error, link: cache}", "10: stages[0].faults[0].kind", "has protocol tcp"),
        (
            FAULT,
            "{kind: duplicate, link: db}",
            "10: stages[0].faults[0].kind",
            "works only on these protocols: http, nats",
        ),
        (FAULT, "{kind: error, link: db, status: 503}", "10: stages[0].faults[0].status", "applies only to http links"),
        (FAULT, "{kind: error, link: bank, direction: reply}", "10: stages[0].faults[0].direction", "only on the"),
        (FAULT, "{kind: reset, link: db, match: {path: /}}", "10: stages[0].faults[0].match.path", "can match on sql"),
        (FAULT, "{kind: reset, link: bank, tenant: acne}", "10: stages[0].faults[0].tenant", "mean 'acme'?"),
        (FAULT, "{kind: kill, process: bank}", "10: stages[0].faults[0].kind", "could not start this process again"),
        (FAULT, "{kind: kill, process: worker, count: 3}", "10: stages[0].faults[0].count", "replicas: 2"),
        (FAULT, "{kind: command, name: freez}", "10: stages[0].faults[0].name", "did you mean 'freeze'?"),
        (FAULT, "{kind: reset, link: bank, match: {path: '${P}'}}", "6: stages", "work only in target files"),
        (
            FAULT,
            "{kind: kill, process: worker, at: {link: cache, moment: after_write}}",
            "10: stages[0].faults[0].at.link",
            "cannot tell which traffic is a write",
        ),
    ],
)
def test_a_bad_drill_gets_one_message_with_its_line_and_field(drill_file, old, new, start, detail):
    change(drill_file, old, new)
    message = refusal(drill_file)
    assert message.startswith(f"drill.yaml:{start}: ")
    assert detail in message
    assert "\n" not in message


@pytest.mark.parametrize(
    ("old", "new", "start", "detail"),
    [
        ("protocol: http", "protocol: htp", "4: links.bank.protocol", "did you mean 'http'?"),
        ("{header:", "{heder:", "7: links.bank.tenants.acme.heder", "did you mean 'header'?"),
        ('"127.0.0.1:9001"', "9001", "5: links.bank.listen", "write HOST:PORT"),
        ("127.0.0.1:9000", "127.0.0.1:9001", "6: links.bank.upstream", "loop"),
        ("127.0.0.1:9002", "https://bank.test", "8: links.cache.upstream", "needs `protocol: http or grpc`"),
        ("127.0.0.1:9003", "127.0.0.1:9001", "8: links.cache.listen", "link bank already listens on this address"),
        ("  cache:", "  my cache:", "8: links.my cache", "is not a valid name"),
        ("[python, worker.py]", "python worker.py", "11: processes.worker.command", "must be a list"),
        ("{pidfile:", "{command: [a], pidfile:", "12: processes.bank", "exactly one of command, pidfile"),
        (", undo: [./thaw]", "", "14: commands.freeze.undo", "is required"),
        ('"{job_id}"', '"{jobid}"', "16: job.http.json", "did you mean 'job_id'?"),
        ('"{job_id}"', "{job_id}", "16: job.http.json.order", 'write "{job_id}"'),
        ("http://127.0.0.1:8000", "127.0.0.1:8000", "16: job.http.url", "not a URL"),
        ("json: {", "capture: {id: id}, json: {", "16: job.http.capture.id", "as in $.id"),
        ("file: ledger.jsonl, ", "", "18: effects.charge", "exactly one of file, sql, http, redis, command"),
        ("job_id: order", "job_id: order, when: {stat: paid}", "18: effects.charge.when", "did you mean 'state'?"),
        ("job_id: order", "job_id: order, equals: '${SITE}-{job_id}'", "18: effects.charge", "never recorded"),
        ("settle: 5s", "settle: 5", "21: settle", "write it with a unit"),
        ("settle: 5s", "settle: {until: probe.q.last == 0}", "21: settle.until", "no probe 'q'"),
        ("settle: 5s", "limits: {hours: 9-5}", "21: limits.hours", "09:00-17:00"),
        ("settle: 5s", "limits: {timezone: Mars/Olympus}", "21: limits.timezone", "is not a time zone"),
        ("settle: 5s", "folder: /", "21: folder", "unknown key"),
    ],
)
def test_a_bad_target_gets_one_message_with_its_own_line(drill_file, old, new, start, detail):
    change(drill_file.with_name("shop.yaml"), old, new)
    message = refusal(drill_file)
    assert message.startswith(f"shop.yaml:{start}: ")
    assert detail in message
    assert "\n" not in message


def test_several_mistakes_are_reported_together(drill_file):
    change(drill_file, "10s", "10")
    change(drill_file, "200ms", "200")
    assert [line.split(": ")[0] for line in refusal(drill_file).splitlines()] == ["drill.yaml:5", "drill.yaml:10"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings_and_line_ends_give_the_same_drill(drill_file, encoding, newline):
    clean = load(drill_file)
    for path in drill_file.parent.iterdir():
        path.write_text(path.read_text("utf-8"), encoding, newline=newline)
    assert load(drill_file) == clean


def test_spellings_of_quantities_give_the_same_drill(drill_file):
    spellings = ["stages.0.duration=1m30s", "stages.0.faults.0.delay=200 ms", "load.rate=1200/min", "baseline=10.0 s"]
    assert load(drill_file, overrides=spellings).digest == load(drill_file).digest
    assert load(drill_file, overrides=["load.rate=5000/day"]).load.rate == pytest.approx(5000 / 86400)


def test_json_with_tabs_and_escapes_gives_the_same_drill(drill_file):
    change(drill_file, "Zoë", "Zoë 🐢")
    as_json = drill_file.with_suffix(".json")
    as_json.write_text(json.dumps(YAML(typ="safe").load(drill_file), indent="\t"))
    assert load(as_json) == load(drill_file)


def test_a_number_stays_as_written_where_text_is_wanted(drill_file):
    change(drill_file.with_name("shop.yaml"), "worker.py]", "007, 1.10], env: {DEBUG: true, DAY: 2026-01-02}")
    worker = load(drill_file).target.processes["worker"]
    assert (worker.command, worker.env) == (["python", "007", "1.10"], {"DEBUG": "true", "DAY": "2026-01-02"})


def test_anchors_and_merges_are_followed(drill_file):
    change(drill_file, FAULT, f"&slow {FAULT}\n      - {{delay: 1s, <<: *slow}}")
    assert [fault.delay for fault in load(drill_file).stages[0].faults] == [0.2, 1]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        ("name:\N{NO-BREAK SPACE}a\ntarget: b".encode(), "no-break space"),
        (b"- a", "must be a mapping"),
        (b"name: a\n---\nname: b", "single document"),
        ("name: Zoë".encode("cp1252"), "is not UTF-8 or UTF-16"),
        (b"# " + b"x" * 300_000, "limit of 256 KiB"),
        (b"a: " + b"[" * 40 + b"]" * 40, "limit of 32 levels"),
        (b"a: " + b"[" * 100_000, "limit of 32 levels"),
        (b"a: &a [*a]", "limit of 32 levels"),
        (BOMB.encode(), "aliases expanded"),
        (b"a: &a " + b"x" * 100_000 + b"\nb: [" + b"*a, " * 100 + b"]", "aliases expanded"),
        (b"a: .inf", "must be finite"),
        (b"name: shop\nlinks: {}", "is a target file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_drill_or_is_past_a_limit_is_refused(drill_file, content, cause):
    drill_file.write_bytes(content)
    assert cause in refusal(drill_file)


def test_set_reaches_stages_by_name_or_position_and_the_target(drill_file):
    changes = ["stages.slow.duration=2s", "stages[0].faults[0].jitter=5ms", "stop_when=[p50 > 1s]", "target.env.N=1"]
    drill = load(drill_file, overrides=changes)
    assert (drill.stages[0].duration, drill.stages[0].faults[0].jitter) == (2, 0.005)
    assert (str(drill.stop_when[0]), drill.target.env) == ("p50 > 1s", {"N": "1"})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("baseline", "--set baseline: write PATH=VALUE"),
        ("load.rat=1/s", "--set load.rat: load.rat: unknown key; did you mean 'rate'?"),
        ("stages.slwo.duration=1s", "stages has no item 'slwo'; did you mean 'slow'?"),
        ("baseline.x=1", "baseline is a single value"),
        ("target_settings.agents=3", "only a built-in target takes"),
    ],
)
def test_a_bad_set_is_named(drill_file, override, message):
    assert message in refusal(drill_file, overrides=[override])


def test_a_target_may_be_written_in_place(drill_file):
    clean = load(drill_file)
    inline = "".join(f"\n  {line}" for line in drill_file.with_name("shop.yaml").read_text().splitlines())
    change(drill_file, " shop.yaml", inline)
    assert load(drill_file) == clean
    change(drill_file, "protocol: http", "protocol: htp")
    assert refusal(drill_file).startswith("drill.yaml:7: links.bank.protocol")


def test_a_drill_with_no_load_needs_no_job(drill_file):
    bare = ["target.job=", "target.effects={}"]
    assert "has no job to send" in refusal(drill_file, overrides=bare)
    drill = load(drill_file, overrides=[*bare, "load=none", "steady_state=[probe.queue.max < 5]", "expect=[]"])
    assert (drill.load, drill.target.job) == ("none", None)


def test_target_and_set_apply_to_every_drill_of_a_suite(drill_file, monkeypatch):
    folder = drill_file.parent
    (folder / "suites").mkdir()
    (folder / "elsewhere").mkdir()
    shutil.copy(folder / "shop.yaml", folder / "elsewhere/other.yaml")
    suite = folder / "suites/all.yaml"
    inline = f"{{name: inline, target: ../shop.yaml, stages: [{{name: a, faults: [{FAULT}]}}]}}"
    suite.write_text(f"name: all\ndrills:\n  - ../drill.yaml\n  - {inline}\n")
    assert [drill.target.folder for drill in load(suite).drills] == [str(folder)] * 2

    monkeypatch.chdir(folder / "elsewhere")
    drills = load(suite, target="other.yaml", overrides=["baseline=1s"]).drills
    assert [(drill.name, drill.baseline) for drill in drills] == [("slow-bank", 1), ("inline", 1)]
    assert {drill.target.folder for drill in drills} == {str(folder / "elsewhere")}

    change(suite, "../drill.yaml", "../dril.yaml")
    assert refusal(suite).startswith("all.yaml:3: drills[0]: ../dril.yaml is neither")
    change(suite, "../dril.yaml", "all.yaml")
    assert "a suite can list only drills" in refusal(suite)


@pytest.mark.parametrize("name", builtin.drills())
def test_each_built_in_drill_loads_and_survives_json(name):
    loaded = load(name)
    for drill in loaded.drills if isinstance(loaded, Suite) else [loaded]:
        again = Drill.model_validate_json(drill.model_dump_json())
        assert (again, again.digest) == (drill, drill.digest)


def test_built_in_names_and_settings_are_checked():
    assert load("demo", target="procurement-naive").target == load_target(
        "procurement-naive", load("demo").target_settings
    )
    with pytest.raises(Invalid, match="did you mean 'demo'"):
        load("dmeo")
    with pytest.raises(Invalid, match="did you mean 'procurement'"):
        load_target("procurment")
    with pytest.raises(Invalid, match=r"target_settings: .*agnets"):
        load("demo", overrides=["target_settings.agnets=3"])


@pytest.mark.parametrize("value", ["Acme", "[globex, Acme]"])
def test_an_effect_cannot_be_due_for_a_value_that_no_job_has(drill_file, value):
    mix = "target.job.mix=[{tenant: acme}, {tenant: globex}]"
    with pytest.raises(Invalid, match="no entry of the job's `mix` has the value 'Acme'; did you mean 'acme'"):
        load(drill_file, overrides=[mix, f"target.effects.charge.when.tenant={value}"])
