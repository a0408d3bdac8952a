"""Records a JSON-RPC call and its answer, over HTTP and over stdio alike."""

import orjson

from drillyard.targets.injector.agents.events import parsed
from drillyard.targets.injector.agents.rpc_call import RpcCall
from drillyard.targets.injector.proxy.connection import Shared
from drillyard.targets.injector.proxy.digests import Fields, fields_of, made_ids
from drillyard.targets.injector.proxy.message import Message


def _asked(rpc: RpcCall) -> Fields:
    return [("/", rpc.title), *fields_of(orjson.dumps(rpc.arguments))]


def record_request(shared: Shared, message: Message, rpc: RpcCall, key: bytes | None = None) -> None:
    """`key` is the idempotency key in its headers."""
    if (call := message.call) and (log := shared.tap.agent_calls):
        call.amend(expects_answer=rpc.expects_answer)
        if call.write:
            call.amend(**log.digests.of_write(_asked(rpc), key), repeat="harmless" if rpc.idempotent else "unknown")


def record_answer(shared: Shared, message: Message, rpc: RpcCall, body: bytes) -> bool:
    """Whether the server carried the call out. An answer that cannot be read is taken for a yes."""
    answer = parsed(body)
    outcome = rpc.take_answer(answer) if rpc.is_answered_by(answer) else "accepted"
    if (call := message.call) and (log := shared.tap.agent_calls):
        call.amend(outcome=outcome)
        if call.write and outcome == "accepted" and rpc.is_answered_by(answer):
            made, where = fields_of(orjson.dumps(rpc.what_it_made(answer))), rpc.tool or rpc.method
            call.amend(**log.digests.of_answer(made, _asked(rpc), where))
            shared.models.note_resources(made_ids(made, _asked(rpc), where))
    return outcome == "accepted"
