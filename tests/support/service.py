"""What a shared service's tests need: its settings, a certificate, and its processes' output."""

import datetime
import ipaddress
import os
import uuid

import httpx
import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def shared_settings(temporal, postgres):
    """On a task queue of its own, so that tests can share the two servers."""
    return {
        "TEMPORAL_ADDRESS": temporal.address,
        "DRILLYARD_DATABASE_URL": postgres.dsn,
        "DRILLYARD_TASK_QUEUE": f"drills-{uuid.uuid4().hex[:8]}",
        "DRILLYARD_LOCAL_STACK": "false",
    }


def certificate(folder, host):
    """A self-signed certificate for an IP address, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(host))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(signed.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "cert.pem", folder / "key.pem"


def get(port, path):
    """The answer, or None while nothing listens."""
    try:
        return httpx.get(f"http://127.0.0.1:{port}{path}", timeout=20, verify=False, trust_env=False)
    except httpx.TransportError:
        return None


def is_ready(port):
    return bool(answer := get(port, "/readyz")) and answer.status_code == 200


def stderr_so_far(process):
    return os.pread(process.files[1].fileno(), 1 << 24, 0).decode(errors="replace")


def processes_in(folder):
    """Every live process that works in the folder or below it, as all of a home's services do."""
    inside = f"{folder}/"
    return [each for each in psutil.process_iter(["cwd"]) if f"{each.info['cwd']}/".startswith(inside)]
