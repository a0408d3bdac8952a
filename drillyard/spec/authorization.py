"""A person's signed leave to run one exact drill on one exact production target."""

from pydantic import AwareDatetime

from drillyard.spec.model import Model


class Authorization(Model):
    owner: str
    reason: str
    expires: AwareDatetime
    drill_digest: str
    target_digest: str
    public_key: str
    signature: str
