"""The `drillyard` command. It imports nothing slow before it has dealt with Ctrl-C."""

import signal


def main() -> None:
    # Python's own handler would print a traceback from inside an import. Commands that must clean up set their own.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from drillyard.cli.app import run_command

    run_command()
