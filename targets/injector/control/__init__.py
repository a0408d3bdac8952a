"""The injector's API, and what ends every fault: claims, leases, the undo journal and the guardian."""
