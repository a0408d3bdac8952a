"""The proxy: one module a protocol."""
