"""A person's signed permission to run one exact drill on one exact production target."""

import base64
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import AwareDatetime

from drillyard.errors import Invalid
from drillyard.spec.drill import Drill
from drillyard.spec.model import Model, digest_of

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_SCHEME = "ed25519:"


class Authorization(Model):
    owner: str
    reason: str
    expires: AwareDatetime
    drill_digest: str
    target_digest: str
    public_key: str
    signature: str

    def _signed_part(self) -> bytes:
        fields = self.model_dump(exclude={"signature"}) | {"expires": self.expires.astimezone(UTC).isoformat()}
        return f"drillyard authorization 1 {digest_of(fields)}".encode()

    def is_genuine(self) -> bool:
        """Whether `public_key` signed exactly this content. It does not check whose key that is."""
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        try:
            key = Ed25519PublicKey.from_public_bytes(base64.b64decode(self.public_key.removeprefix(_SCHEME)))
            key.verify(base64.b64decode(self.signature), self._signed_part())
        except (InvalidSignature, ValueError):
            return False
        return True


def _private_key(key_file: Path) -> "Ed25519PrivateKey":
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    try:
        if not key_file.exists():
            key_file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            with open(os.open(key_file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(Ed25519PrivateKey.generate().private_bytes(*form))
        key = serialization.load_pem_private_key(key_file.read_bytes(), password=None)
    except OSError as error:
        raise Invalid(f"{key_file}: {error.strerror}") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise Invalid(f"{key_file} is not an unencrypted Ed25519 private key in PEM form")
    return key


def public_key(key_file: str | Path) -> str:
    """As a target's `authorizers` lists it. The key is made if the file does not exist."""
    return _SCHEME + base64.b64encode(_private_key(Path(key_file)).public_key().public_bytes_raw()).decode()


def sign(drill: Drill, *, owner: str, reason: str, expires: datetime, key_file: str | Path) -> Authorization:
    target_digest = drill.target_reference.partition("@")[2]
    if not target_digest:
        raise Invalid(
            f"an authorization is for one exact target, but the drill has only the name {drill.target_name}. "
            "Load the drill from its file, so that it includes the target"
        )
    if not owner.strip() or not reason.strip():
        raise Invalid("an authorization needs an owner and a reason")
    if expires.tzinfo is None:
        raise Invalid("an authorization's expiry needs a time zone")
    draft = Authorization(
        owner=owner,
        reason=reason,
        expires=expires,
        drill_digest=drill.digest,
        target_digest=target_digest,
        public_key=public_key(key_file),
        signature="",
    )
    signature = _private_key(Path(key_file)).sign(draft._signed_part())
    return draft.model_copy(update={"signature": base64.b64encode(signature).decode()})
