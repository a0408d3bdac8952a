"""The link faults, one a file. Each says what becomes of a passage, and the protocol carries that out."""

from drillyard.targets.injector.faults.link.bandwidth import Bandwidth
from drillyard.targets.injector.faults.link.drop_reply import DropReply
from drillyard.targets.injector.faults.link.duplicate import Duplicate
from drillyard.targets.injector.faults.link.error import Error
from drillyard.targets.injector.faults.link.latency import Latency
from drillyard.targets.injector.faults.link.partition import Partition
from drillyard.targets.injector.faults.link.reorder import Reorder
from drillyard.targets.injector.faults.link.reset import Reset
from drillyard.targets.injector.faults.link.rewrite import Rewrite
from drillyard.targets.injector.proxy.fault import AnyFault

KINDS: dict[str, type[AnyFault]] = {
    "latency": Latency,
    "partition": Partition,
    "reset": Reset,
    "bandwidth": Bandwidth,
    "error": Error,
    "drop_reply": DropReply,
    "duplicate": Duplicate,
    "reorder": Reorder,
    "rewrite": Rewrite,
}
