"""A target's `intercept` section, and the rules for what an intercepted program may reach."""

import re
from fnmatch import fnmatchcase
from ipaddress import IPv6Address, ip_address
from typing import Annotated

from pydantic import AfterValidator, Field

from drillyard.spec.model import Model

LIVE_KEY = re.compile(
    r"\b(?:[sr]k_live_[A-Za-z0-9]{4}|rzp_live_[A-Za-z0-9]{4}|sq0atp-[\w-]{4}|access_token\$production\$|FLWSECK-[0-9a-f]{8})"
)
"""Secret keys that move real money at Stripe, Paystack, Razorpay, Square, Braintree and Flutterwave."""
PAYMENT_HOSTS = (
    "api.stripe.com",
    "api.paystack.co",
    "api.razorpay.com",
    "connect.squareup.com",
    "api.braintreegateway.com",
    "api.flutterwave.com",
)
_HOST = re.compile(r"(?P<host>(?:\*\.)?[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(?P<port>\d{1,5}))?")


def check_host(text: str) -> str:
    if "${" not in text and not _HOST.fullmatch(text):
        raise ValueError(
            f"{text!r} is not a host: write it with no scheme and no path, "
            "as in api.stripe.com, db.internal:5432, *.example.com or [2001:db8::1]"
        )
    return text


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.lower().rstrip(".") == "localhost"
    address = (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
    return address.is_loopback or address.is_unspecified


class Intercept(Model):
    """Steers the connections of the programs that Drillyard starts to links, with no change to their settings."""

    allow: list[Annotated[str, AfterValidator(check_host)]] = Field(default_factory=list)
    """The hosts, other than this machine, that they may reach. Each may have a port, or start with `*.`."""
    ca_file: str | None = None
    """Certificates to trust in upstreams, beside the system's own."""

    def hosts_for(self, port: int) -> list[str]:
        entries = filter(None, map(_HOST.fullmatch, self.allow))
        return [it["host"].strip("[]").lower().rstrip(".") for it in entries if int(it["port"] or port) == port]

    def allows(self, host: str, port: int) -> bool:
        name = host.lower().rstrip(".")
        return is_loopback(host) or any(fnmatchcase(name, allowed) for allowed in self.hosts_for(port))
