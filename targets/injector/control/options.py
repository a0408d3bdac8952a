"""The command line and the signals that the guardian and the injector share."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

TOKEN = "DRILLYARD_INJECTOR_TOKEN"
CANNOT_START = 2
UNCLEAN = 4
BEAT_SECONDS = 0.25
BEAT, STARTED = b".", b"+"
"""What the injector writes to its guardian: that its event loop turns, and that it has come up."""


class Options(argparse.Namespace):
    state: Path
    registry: Path
    listen: str
    open: list[str]
    tls_cert: Path | None
    tls_key: Path | None


def parse(argv: Sequence[str]) -> Options:
    parser = argparse.ArgumentParser(prog="drillyard.targets.injector", epilog=f"The API's token is read from {TOKEN}.")
    parser.add_argument("--state", type=_absolute, required=True, help="folder of the journal and the logs")
    parser.add_argument("--registry", type=_absolute, required=True, help="folder of the targets that may be drilled")
    parser.add_argument("--listen", required=True, metavar="HOST:PORT")
    parser.add_argument(
        "--open",
        action="append",
        default=[],
        metavar="TARGET",
        help="keep this target's links and processes running between drills",
    )
    parser.add_argument("--tls-cert", type=_absolute)
    parser.add_argument("--tls-key", type=_absolute)
    options = parser.parse_args(argv, Options())
    if bool(options.tls_cert) != bool(options.tls_key):
        parser.error("--tls-cert and --tls-key go together")
    return options


def _absolute(path: str) -> Path:
    return Path(path).absolute()


def log_to_stderr() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
