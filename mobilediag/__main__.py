"""The `mobilediag` program."""

import atexit
import gc
import os
import sys
from contextlib import suppress

from mobilediag.base.stack import with_roomy_stack


def run() -> None:
    """Leaves once all else has cleaned up, before Python frees every module, which takes a twentieth of a scan."""
    status: object = None
    atexit.register(lambda: _leave(status) if isinstance(status, int) else None)  # the first one in runs last
    try:
        with_roomy_stack(_main)
    except SystemExit as ending:
        status = ending.code
        raise


def _main() -> None:
    # Nearly all that a command allocates lives until it ends, so collecting is rare. A scan does it between models.
    gc.set_threshold(0 if sys.argv[1:2] == ["scan"] else 1_000_000)
    from mobilediag.cli import main

    main()


def _leave(status: int) -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, ValueError):  # its reader has gone, or it is closed
            stream.flush()
    os._exit(status)


if __name__ == "__main__":
    run()
