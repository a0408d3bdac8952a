"""The examples on real job queues. They take minutes, so they run by `pytest -m frameworks -n0`."""

import uuid

import pytest

from support.brokers import running_redis
from support.environments import EXAMPLES, python_with
from support.servers import free_port

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(1200)]


@pytest.mark.parametrize("mended", [False, True], ids=["broken", "mended"])
@pytest.mark.parametrize("name", ["celery", "dramatiq", "rabbitmq", "temporal"])
def test_a_double_charge_is_found_until_it_is_mended(explore, bank, rabbitmq, temporal, tmp_path, name, mended):
    port, script = free_port(), EXAMPLES.with_name("queues") / f"on_{name}.py"
    with running_redis(tmp_path) as redis:
        result = explore(
            [python_with("queues"), "-B", script, *["--mended"] * mended],
            *("--url", f"http://127.0.0.1:{port}/orders", "--body", '{"order": "{job_id}"}'),
            exits=0 if mended else 1,
            PORT=str(port),
            QUEUE=uuid.uuid4().hex,
            BANK_URL=bank.url,
            REDIS_URL=f"redis://{redis.address}",
            AMQP_URL=f"amqp://{rabbitmq.address}",
            ORDERS_ADDRESS=temporal.address,
        )
    print(name, result["reason"])
    assert {it["kind"] for it in result["findings"]} == (set() if mended else {"duplicate"})
    assert (max(bank.times().values()) == 1) == mended
