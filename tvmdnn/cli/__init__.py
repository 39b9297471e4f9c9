"""The `tvmdnn` command."""

import io
import logging
import sys
from collections.abc import Sequence

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A problem's name may hold any character.
    logging.basicConfig(format="tvmdnn: %(message)s")
    try:
        from tvmdnn.cli.app import app

        app(arguments, prog_name="tvmdnn")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
