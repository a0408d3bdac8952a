from drillyard.report.live.progress import Progress
from support import made


def followed(records):
    progress = Progress(records[0])
    return progress, [line for record in records if (line := progress.add(record))]


def test_each_event_of_a_run_is_one_line():
    progress, lines = followed(made.run("interrupted", steps=False).records)
    assert lines == [
        "lost-reply on shop: run r1, seed 7",
        "lose-replies: injected drop_reply on link bank for 10s",
        "lose-replies: Drillyard was interrupted; rolling back",
        "lose-replies: faults removed; watching for the system to recover",
        "lose-replies (attempt 2): injected drop_reply on link bank for 10s",
        "lose-replies (attempt 2): the stage ran for its full duration; rolling back",
        "lose-replies (attempt 2): faults removed; watching for the system to recover",
        "finished waiting for late effects, 3.0 s after the load ended",
    ]
    assert [(stage.state, stage.hits) for stage in progress.stages] == [("done", {0: 1})]


def test_a_rollback_that_left_a_fault_does_not_say_that_faults_were_removed():
    records = [
        record.model_copy(update={"leftovers": ["a paused bank"]}) if record.kind == "rolled_back" else record
        for record in made.run("pass", steps=False).records
    ]
    _, lines = followed(records)
    assert "lose-replies: could not undo every fault: a paused bank" in lines
    assert not any("faults removed" in line for line in lines)
