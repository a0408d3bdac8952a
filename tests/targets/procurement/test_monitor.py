import json
import time

import nats as nats_client

from drillyard.targets.procurement import monitor
from drillyard.targets.procurement.settings import Settings


async def test_the_gauges_show_a_waiting_task_and_its_age(postgres, nats, monkeypatch):
    monkeypatch.setenv("MESH_POSTGRES", postgres.address)
    monkeypatch.setenv("MESH_POSTGRES_PASSWORD", postgres.password)
    settings = Settings("gauges")
    async with await nats_client.connect(nats.url) as client:
        streams = client.jetstream(timeout=60)
        await monitor.reset(settings, streams)
        before = time.time()
        await streams.publish("mesh.gauges.task.planner", b"{}")
        gauges = json.loads((await monitor.Monitor(settings, streams).stats(None)).text)

    assert gauges["queue_depth"] == 1
    assert 0 < gauges["queue_age"] <= time.time() - before
