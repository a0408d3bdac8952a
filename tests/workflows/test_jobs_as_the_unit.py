"""Command jobs, counted load, and faults that go by job, on real processes."""

import json
import os
import signal

import psutil
import pytest

from support.exploring import pair, script
from support.servers import free_port
from support.waiting import until


@pytest.fixture
def drill(tmp_path, bank):
    """Writes a drill whose target points the job at a declared link, with no interception."""

    def write(job, faults, load, **more):
        listen = f"127.0.0.1:{free_port()}"
        target = {
            "name": f"script-{bank.port}",
            "env": {"BANK": f"http://{listen}"},
            "links": {"bank": {"protocol": "http", "listen": listen, "upstream": f"127.0.0.1:{bank.port}"}},
            "job": job,
        }
        content = {"name": "d", "target": target, "load": load, "stages": [{"name": "s", "faults": faults}], **more}
        (tmp_path / "drill.json").write_text(json.dumps(content))
        return tmp_path / "drill.json"

    return write


def lose(**more):
    return {"kind": "drop_reply", "link": "bank", "reset_after": "0s", "per_job": 1, **more}


def test_each_phase_sends_its_jobs_and_a_fault_takes_the_nth_call_of_each(yard, bank, drill):
    file = drill({"command": pair("two_equal_instalments", "broken")}, [lose(nth=2)], {"jobs": 3, "concurrency": 2})
    assert "Sends 6 jobs in all" in yard.run("validate", file).stdout
    result = yard.json("run", file, exits=1)
    [stage] = result["stages"]
    assert (result["jobs"], result["baseline"]["jobs"], stage["jobs"], result["other_rows"]) == (6, 3, 3, [])
    assert (stage["faults"][0]["hits"], sorted(bank.times().values())) == (3, [2, 2, 2, 3, 3, 3])
    assert {bank.times()[job] for job in result["findings"][0]["jobs"]} == {3}


@pytest.mark.parametrize(("variant", "exits", "charges"), [("broken", 1, 2), ("mended", 0, 1)])
def test_a_job_is_killed_at_its_write_and_run_again(yard, bank, drill, variant, exits, charges):
    job = {"command": {"run": pair("key_that_dies_with_the_process", variant), "rerun": 1}}
    kill = {"kind": "kill", "process": "job", "at": {"link": "bank", "moment": "after_write"}}
    result = yard.json("run", drill(job, [kill], {"jobs": 1, "baseline_jobs": 2}), exits=exits)
    last, times = list(bank.times().items())[-1]
    assert times == charges
    assert "signal 9, then status 0" in yard.run("show", result["run_id"], "--job", last, exits=None).stdout


def test_a_wrong_answer_is_a_finding_and_the_output_is_masked(yard, drill):
    program = """
import os, urllib.request as r
try: r.urlopen(os.environ["BANK"] + "/total"); print("total 20")
except OSError: print("total 0 for", os.environ["SHOP_API_KEY"])"""
    job = {"command": script(program), "answer": {"matches": "total 20"}}
    file = drill(job, [{"kind": "error", "link": "bank"}], {"jobs": 1})
    result = yard.json("run", file, exits=1, env={"SHOP_API_KEY": "hunter2hunter2"})
    [finding] = result["findings"]
    assert (finding["kind"], result["stages"][0]["metrics"]["correct_rate"]) == ("wrong_answer", 0)
    assert "total 0 for ***" in yard.run("show", result["run_id"], "--job", finding["jobs"][0], exits=None).stdout


def test_half_of_the_jobs_are_a_control_group(yard, drill):
    slow = {"kind": "latency", "link": "bank", "delay": "1500ms", "jobs": "50%"}
    job, load = {"command": ["sh", "-c", "curl -fsS $BANK/total"]}, {"jobs": 24, "concurrency": 12, "baseline_jobs": 2}
    result = yard.json("run", drill(job, [slow], load, expect=["p50 <= control * 1.5"]), exits=1)
    assert (result["stages"][0]["jobs"], result["stages"][0]["faults"][0]["hits"]) == (12, 12)
    assert [(row["jobs"], "control" in row["name"]) for row in result["other_rows"]] == [(12, True)]
    assert result["checks"][0]["outcome"] == "fail"


def test_no_process_of_a_job_outlives_its_run(yard, drill, tmp_path):
    job = {"command": ["sh", "-c", "setsid sleep 600 & echo $! > new; mv new daemon; sleep 600"]}
    started = yard.start("run", drill(job, [lose()], {"jobs": 1, "deadline": "10m"}))
    until((tmp_path / "daemon").exists)
    daemon = psutil.Process(int((tmp_path / "daemon").read_text()))
    started.send_signal(signal.SIGINT)
    yard.finish(started, exits=3)
    assert not daemon.is_running() or daemon.status() == psutil.STATUS_ZOMBIE


def test_an_exploration_keeps_its_finished_cases_when_the_worker_dies(own_yard, bank, tmp_path):
    own_yard.run("up")
    command = ["explore", "--json", "--id", "x", "--", *pair("blind_retry", "broken", "-S")]
    started = own_yard.start(*command, env={"BANK": bank.url}, cwd=tmp_path)
    until(lambda: own_yard.run("show", "x.3", exits=None).stdout, "the drill after the first round")
    os.kill(own_yard.pid("worker"), signal.SIGKILL)
    result = json.loads(own_yard.finish(started, exits=1).stdout)
    by_case = {case["case"].partition(" POST")[0]: case for case in result["coverage"]}
    assert (by_case["error at"]["outcome"], by_case["error at"]["run_id"]) == ("held", "x.2")
    assert {case["outcome"] for case in result["coverage"]} == {"held", "failed"}
