"""A gRPC service, `shop.Till`, with reflection and a ledger. It is described here, so no compiler is needed."""

import contextlib
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from grpc_reflection.v1alpha import reflection

FILE = text_format.Parse(
    """
    name: "till.proto" package: "shop" syntax: "proto3"
    message_type {
      name: "Note"
      field { name: "job_id" number: 1 type: TYPE_STRING }
      field { name: "id" number: 2 type: TYPE_STRING }
      field { name: "count" number: 3 type: TYPE_INT32 }
      field { name: "key" number: 4 type: TYPE_STRING }
      field { name: "text" number: 6 type: TYPE_STRING }
    }
    service {
      name: "Till"
      method { name: "Charge" input_type: ".shop.Note" output_type: ".shop.Note" }
      method { name: "GetEcho" input_type: ".shop.Note" output_type: ".shop.Note" }
      method { name: "Refuse" input_type: ".shop.Note" output_type: ".shop.Note" }
      method { name: "Repeat" input_type: ".shop.Note" output_type: ".shop.Note" server_streaming: true }
      method { name: "Chat" input_type: ".shop.Note" output_type: ".shop.Note" client_streaming: true
               server_streaming: true }
    }
    """,
    descriptor_pb2.FileDescriptorProto(),
)
_POOL = descriptor_pool.DescriptorPool()
_POOL.Add(FILE)
Note = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("shop.Note"))
OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0)]
_KINDS = {"Repeat": "unary_stream", "Chat": "stream_stream"}


def method(channel, name):
    return getattr(channel, _KINDS.get(name, "unary_unary"))(
        f"/shop.Till/{name}", Note.SerializeToString, Note.FromString
    )


@contextlib.contextmanager
def running_till(*, tls=(), reflects=True):
    """`tls` is a certificate and its key."""
    ledger, numbers, lock = [], {}, threading.Lock()

    def charge(note, _context):
        with lock:
            if (key := note.key or object()) not in numbers:
                ledger.append(note.job_id)
                numbers[key] = len(ledger)
        return Note(job_id=note.job_id, id=f"ch_{numbers[key]}")

    def echo(note, context):
        context.set_trailing_metadata([it for it in context.invocation_metadata() if it.key.startswith("x-")])
        return note

    def chat(notes, _context):
        yield Note(text="hello")
        yield from notes

    handlers = {
        "Charge": charge,
        "GetEcho": echo,
        "Refuse": lambda _, context: context.abort(grpc.StatusCode.NOT_FOUND, "no such order: é"),
        "Repeat": lambda note, _: (Note(text=note.text, count=count + 1) for count in range(note.count)),
        "Chat": chat,
    }
    server = grpc.server(ThreadPoolExecutor(32))
    served = {
        name: getattr(grpc, f"{_KINDS.get(name, 'unary_unary')}_rpc_method_handler")(
            it, Note.FromString, Note.SerializeToString
        )
        for name, it in handlers.items()
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("shop.Till", served)])
    if reflects:
        reflection.enable_server_reflection(["shop.Till"], server, _POOL)
    if tls:
        credentials = grpc.ssl_server_credentials([(tls[1].read_bytes(), tls[0].read_bytes())])
        port = server.add_secure_port("127.0.0.1:0", credentials)
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield types.SimpleNamespace(address=f"127.0.0.1:{port}", port=port, ledger=ledger, server=server)
    finally:
        server.stop(None).wait()
