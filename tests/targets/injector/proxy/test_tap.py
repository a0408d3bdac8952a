from types import SimpleNamespace

from drillyard.targets.injector.proxy import tap


def test_a_link_rests_seven_times_as_long_as_finding_an_owner_took(monkeypatch):
    clock = SimpleNamespace(now=100, monotonic=lambda: clock.now)
    monkeypatch.setattr(tap, "time", clock)

    def find_in_a_second(peer):
        clock.now += 1
        return "worker"

    watcher = tap.Tap("bank", "x-deadline-ms")
    watcher.watch("run", sightings=False, writes=find_in_a_second, calls=None, every_call=False)
    assert watcher.may_ask
    assert watcher.ask(None) == "worker"
    clock.now += 6
    assert not watcher.may_ask
    clock.now += 1
    assert watcher.may_ask
