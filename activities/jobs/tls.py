"""Reads the files that a job's `tls` names. It blocks."""

from pathlib import Path

from drillyard.spec.jobs import ClientTls


def read_files(spec: ClientTls, folder: Path) -> tuple[bytes | None, ...]:
    """The authority, the certificate and the key."""
    return tuple((folder / it).read_bytes() if it else None for it in (spec.ca_file, spec.cert_file, spec.key_file))
