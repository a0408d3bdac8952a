"""The link faults, one a file. Each says what becomes of a passage, and the protocol carries that out.

Naming a file here registers its fault.
"""

from drillyard.targets.injector.faults.link import (  # noqa: F401
    bandwidth,
    drop_reply,
    duplicate,
    error,
    latency,
    model,
    partition,
    reorder,
    reset,
    rewrite,
    slice,
    tool,
)
from drillyard.targets.injector.faults.link.registry import LINK_FAULTS

__all__ = ["LINK_FAULTS"]
