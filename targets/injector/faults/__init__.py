"""The link faults, one a file. Each says what becomes of a passage, and the protocol carries that out."""

from drillyard.targets.injector.faults.bandwidth import Bandwidth
from drillyard.targets.injector.faults.base import AnyFault
from drillyard.targets.injector.faults.drop_reply import DropReply
from drillyard.targets.injector.faults.duplicate import Duplicate
from drillyard.targets.injector.faults.error import Error
from drillyard.targets.injector.faults.latency import Latency
from drillyard.targets.injector.faults.partition import Partition
from drillyard.targets.injector.faults.reorder import Reorder
from drillyard.targets.injector.faults.reset import Reset
from drillyard.targets.injector.faults.rewrite import Rewrite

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
