"""Makes a Python program trust the injector's authority even where it names its own bundle, as Stripe's SDK does.

Python imports this at start-up, because its folder is first in PYTHONPATH. It must run on any Python 3.
"""

import importlib.machinery
import importlib.util
import os
import sys


def _trust(authority: str) -> None:
    try:
        import ssl
    except ImportError:
        return
    load = ssl.SSLContext.load_verify_locations

    def load_verify_locations(self: ssl.SSLContext, *args: str, **named: str) -> None:
        load(self, *args, **named)
        load(self, authority)

    ssl.SSLContext.load_verify_locations = load_verify_locations  # type: ignore[assignment]


def _run_the_one_that_this_hides() -> None:
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec(__name__, others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if os.path.exists(os.environ.get("DRILLYARD_AUTHORITY", "")):
    _trust(os.environ["DRILLYARD_AUTHORITY"])
_run_the_one_that_this_hides()
