"""The injector's private certificate authority. Nothing trusts it but the programs that are told to."""

import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from drillyard.system import files

_LIFE, _LEAF_LIFE = timedelta(days=3650), timedelta(days=300)
_MOST_CONTEXTS = 1000
_PEM = serialization.Encoding.PEM


@cache
def authority_in(folder: Path) -> "Authority":
    return Authority(folder)


class Authority:
    """Everything here blocks, for a few milliseconds."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._contexts: dict[tuple[str, tuple[str, ...]], ssl.SSLContext] = {}

    @property
    def certificate_file(self) -> Path:
        path, text = self._folder / "authority.pem", self._own[1].public_bytes(_PEM).decode()
        if not path.exists() or path.read_text() != text:
            files.write(path, text)
        return path

    def context_for(self, host: str, alpn: tuple[str, ...] = ("http/1.1",)) -> ssl.SSLContext:
        """Serves that name, and this machine's own."""
        if (host, alpn) not in self._contexts:
            if len(self._contexts) >= _MOST_CONTEXTS:
                self._contexts.clear()
            key, context = ec.generate_private_key(ec.SECP256R1()), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            # The ssl module reads a key only from a file. This one is its owner's alone, and lives for a moment.
            with tempfile.NamedTemporaryFile(dir=self._folder) as file:
                file.write(_private_bytes(key) + self._issue(host, key).public_bytes(_PEM))
                file.flush()
                context.load_cert_chain(file.name)
            context.set_alpn_protocols(alpn)
            self._contexts[host, alpn] = context
        return self._contexts[host, alpn]

    @cached_property
    def _own(self) -> tuple[ec.EllipticCurvePrivateKey, x509.Certificate]:
        path = self._folder / "authority.key"
        if not path.exists():
            key, name = ec.generate_private_key(ec.SECP256R1()), _name("Drillyard private authority")
            signs = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
            certificate = (
                _builder(name, name, key, _LIFE)
                .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
                .add_extension(signs, critical=True)
                .sign(key, hashes.SHA256())
            )
            files.write(path, (_private_bytes(key) + certificate.public_bytes(_PEM)).decode())
        stored = serialization.load_pem_private_key(path.read_bytes(), None)
        assert isinstance(stored, ec.EllipticCurvePrivateKey)
        return stored, x509.load_pem_x509_certificate(path.read_bytes())

    def _issue(self, host: str, key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
        own_key, own = self._own
        names = [_general_name(name) for name in dict.fromkeys([host, "localhost", "127.0.0.1", "::1"])]
        return (
            _builder(_name(host[:64]), own.subject, key, _LEAF_LIFE)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            # Python 3.13 and later refuse a certificate without it.
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(own_key.public_key()), critical=False)
            .sign(own_key, hashes.SHA256())
        )


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, life: timedelta
) -> x509.CertificateBuilder:
    now, public = datetime.now(UTC), key.public_key()
    builder = x509.CertificateBuilder(
        issuer, subject, public, x509.random_serial_number(), now - timedelta(days=1), now + life
    )
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _private_bytes(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
