"""Which certificates a started program trusts, and which a link trusts in its place. Everything here blocks."""

import os
import ssl
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import certifi

from drillyard.system import files
from drillyard.targets.injector.proxy.authority import Authority

_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "AWS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
)
_PYTHON_HOOK = Path(__file__).with_name("python_hook")


def own_bundles(environment: Mapping[str, str], folder: Path) -> list[Path]:
    """Those that the program's environment names. A link accepts the upstreams that the program would have."""
    paths = dict.fromkeys(folder / environment[name] for name in _BUNDLE_VARIABLES if environment.get(name))
    return [path for path in paths if path.is_file()]


def trusting_variables(
    authority: Authority, bundle: Path, environment: Mapping[str, str], folder: Path
) -> dict[str, str]:
    """Writes `bundle`. Most of the variables replace a client's roots, so it holds the usual ones too."""
    usual = ssl.get_default_verify_paths().cafile or certifi.where()
    parts = []
    for path in dict.fromkeys([authority.certificate_file, *own_bundles(environment, folder), Path(usual)]):
        with suppress(OSError):
            parts.append(path.read_text(errors="replace"))
    files.write(bundle, "\n".join(parts))
    return {
        **dict.fromkeys(_BUNDLE_VARIABLES, str(bundle)),
        # libpq would otherwise tell the server that it could have bound its login to the certificate, and be refused.
        "PGCHANNELBINDING": environment.get("PGCHANNELBINDING", "disable"),
        "DRILLYARD_AUTHORITY": str(authority.certificate_file),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_PYTHON_HOOK), environment.get("PYTHONPATH")])),
    }
