"""What the first run of a program decides, from its evidence."""

import pytest

from drillyard.client.learning import check_first_run
from drillyard.client.programs import Program
from drillyard.errors import Refused
from drillyard.records import evidence as r
from drillyard.spec.faults import Match
from support.scripts import Script

PROGRAM = Program(["python", "app.py", "order {job_id}"], typed=["explore", "--budget", "1m"])


def first_run(outcome, *, writes):
    script = Script(load={"jobs": 1}, stages=[], exploring={"role": "learn"})
    [job] = script.baseline(1, outcome)
    call = r.Call(at=script.now, number=1, job=job, match=Match(method="POST", path="/pay"), write=True)
    refusals = [r.Refusal(host=host, why="not_allowed") for host in ("api.bank.test", "2001:db8::1")]
    script.add(r.Traffic(at=script.now, link="bank", requests=1, calls=[call] * writes))
    script.add(r.Intercepted(at=script.now, by="kernel", refusals=refusals))
    return script.close(), script.history


@pytest.mark.parametrize(("outcome", "writes"), [("unknown", True), ("ok", False)])
def test_a_host_that_the_program_needs_gives_the_command_to_repeat(outcome, writes):
    with pytest.raises(Refused) as refusal:
        check_first_run(PROGRAM, *first_run(outcome, writes=writes))
    assert str(refusal.value).splitlines()[-1].strip() == (
        "drillyard explore --budget 1m --allow api.bank.test --allow '[2001:db8::1]' -- python app.py 'order {job_id}'"
    )


def test_a_host_that_it_does_not_need_is_only_a_warning():
    result, history = first_run("ok", writes=True)
    check_first_run(PROGRAM, result, history)
    assert "kept the program from reaching api.bank.test" in result.warnings[0]
