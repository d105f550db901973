"""The reports that a command writes to files: where each goes, and that none outlives a run that couldn't renew it."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise

from mobilediag.base.files import check_writable, destination
from mobilediag.errors import MobilediagError

_NAMES = {"html": "mobilediag.html", "sarif": "mobilediag.sarif", "markdown": "mobilediag.md"}  # in a given folder
_OUR_REPORT = (
    rb"\s*<!doctype html>.*?<title>[^<]* mobilediag</title>"
    rb'|\{\s*"\$schema".{0,300}"driver": \{\s*"name": "mobilediag"'
    rb"|## mobilediag: "
)
_START_BYTES = 1 << 14


def report_path(kind: str, given: str | None) -> str | None:
    return None if given is None else destination(given, _NAMES[kind])


@contextmanager
def stale_reports_removed(arguments: Sequence[str]) -> Iterator[None]:
    """If the block ends with exit status 2, remove the earlier reports that it was to replace: CI would publish them.

    The arguments are read here because the run may end before they are parsed. It may also end before the guard is
    asked, so only a file that starts as our reports do is removed.
    """
    before = {path: os.stat(path) for path in _report_paths(arguments) if os.path.isfile(path)}
    try:
        yield
    except SystemExit as ending:
        for path, status in before.items() if ending.code == 2 else ():
            with suppress(OSError, MobilediagError):  # the run's own error is the one to show
                if os.path.samestat(status, os.stat(path)) and _is_our_report(path):
                    check_writable(path)
                    os.remove(os.path.realpath(path))
        raise


def _report_paths(arguments: Sequence[str]) -> Iterator[str]:
    for word, following in pairwise([*arguments, ""]):
        if word == "--":
            return
        option, joined, value = word.partition("=")
        if option.startswith("--") and option[2:] in _NAMES and (given := value if joined else following):
            yield destination(given, _NAMES[option[2:]])


def _is_our_report(path: str) -> bool:
    with open(path, "rb") as file:
        return re.match(_OUR_REPORT, file.read(_START_BYTES), re.DOTALL) is not None
