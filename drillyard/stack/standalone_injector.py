"""Starts an injector outside a local stack, as `drillyard injector` does."""

import ipaddress
import os
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from drillyard.errors import Invalid, Refused
from drillyard.settings import Settings
from drillyard.spec.addresses import split
from drillyard.spec.registry import Registry
from drillyard.spec.target import Target
from drillyard.spec.variables import expand
from drillyard.stack.home import Home
from drillyard.stack.launching import injector_command
from drillyard.stack.notices import Notify, ignore
from drillyard.system.locks import locked

_DEFAULT_PORT = 7070


def exec_injector(
    served: Sequence[Target], listen: str | None, cert: Path | None, key: Path | None, notify: Notify = ignore
) -> NoReturn:
    """Replaces this process with the guardian, so that signals reach it and the command line's imports leave memory."""
    settings = Settings.read()
    state = Home(settings.home).standalone_state
    declared = next((target for target in served if target.injector), None)
    token = _token(settings, declared)
    listen = listen or f"127.0.0.1:{_port(declared)}"
    references = [target.reference for target in served]
    command = injector_command(state, state / "registry", listen, references) + _tls(cert, key)
    if cert is None and not _is_loopback(split(listen)[0]):
        notify(f"drillyard: warning: without --tls-cert, workers send the injector's token to {listen} unencrypted")
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(state / "command.lock", wait=False, inherited=True) as alone:
        if not alone:
            raise Refused(f"an injector already runs in {state}. To run a second, give it another DRILLYARD_HOME.")
        # It may touch only the targets that it is started with, so those of an earlier start are removed.
        for earlier in (state / "registry").glob("*.json"):
            earlier.unlink()
        for target in served:
            Registry(state / "registry").put(target, os.environ, for_injector=True)
        os.execve(command[0], command, os.environ | {"DRILLYARD_INJECTOR_TOKEN": token})


def _token(settings: Settings, declared: Target | None) -> str:
    if settings.injector_token:
        return settings.injector_token.get_secret_value()
    if declared and declared.injector and (token := expand(declared.injector.token, os.environ | declared.literals)):
        return token
    raise Invalid("the injector needs a token. Set DRILLYARD_INJECTOR_TOKEN to the same value as on the workers.")


def _port(declared: Target | None) -> int:
    text = expand(declared.injector.address, os.environ) if declared and declared.injector else ""
    try:
        return urlsplit(text if "://" in text else f"//{text}").port or _DEFAULT_PORT
    except ValueError:
        raise Invalid("the port in the target's injector.address is not a number. Fix it, or give --listen.") from None


def _tls(cert: Path | None, key: Path | None) -> list[str]:
    if cert is None and key is None:
        return []
    if cert is None or key is None:
        raise Invalid("--tls-cert and --tls-key must be given together")
    try:
        ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(cert, key, password="")
    except OSError as error:
        raise Invalid(f"--tls-cert {cert} and --tls-key {key} cannot be used: {error.strerror}") from None
    return ["--tls-cert", str(cert.absolute()), "--tls-key", str(key.absolute())]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
