"""The local stack: the servers and services that are used when no Temporal address is configured."""
