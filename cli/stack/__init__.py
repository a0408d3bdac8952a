"""The local stack: the servers and services that commands use when no Temporal address is configured."""
