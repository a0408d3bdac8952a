from drillyard.stack.cache import PACKAGES
from drillyard.stack.launching import LAUNCHERS
from drillyard.stack.services import CORE, PROCESSES, SERVERS, SUPERVISED


def test_every_supervised_service_can_be_installed_started_and_stopped():
    assert set(CORE) <= set(SUPERVISED) == set(LAUNCHERS)
    assert set(SUPERVISED) <= set(PROCESSES)
    assert set(SERVERS) == set(PACKAGES)
