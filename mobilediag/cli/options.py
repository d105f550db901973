"""What the commands share: options, output and the progress display."""

import errno
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, TextIO

import typer

from mobilediag.base.phrases import printable
from mobilediag.base.progress import Progress, silent
from mobilediag.errors import MobilediagError
from mobilediag.target import ALL_BACKENDS, BACKENDS, MEMORY_MODES, PRECISIONS
from mobilediag.target.releases import known


def _choices(names: Iterable[str]) -> str:
    default, *others = names
    return f"{default} (the default), {', '.join(others)}."


_BACKEND_NAMES = [" or ".join([name, *ALL_BACKENDS[name].aliases]) for name in BACKENDS]
Backend = Annotated[str | None, typer.Option(metavar="NAME", help=_choices(_BACKEND_NAMES))]
Release = Annotated[
    str | None,
    typer.Option(
        "--mnn", metavar="RELEASE", help=f"The MNN release that the app links, from {known()[0]} on. Default: any."
    ),
]
Precision = Annotated[str | None, typer.Option(metavar="MODE", help=f"MNN's precision mode: {_choices(PRECISIONS)}")]
Memory = Annotated[str | None, typer.Option(metavar="MODE", help=f"MNN's memory mode: {_choices(MEMORY_MODES)}")]
Converter = Annotated[
    str | None,
    typer.Option(metavar="OPTIONS", help='The options of MNN\'s converter, as in "--fp16 --weightQuantBits 8".'),
]
Shapes = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="INPUT:SHAPE", help="An input's shape, as in images:1x3x640x640. Repeatable."),
]
Dims = Annotated[
    list[str] | None,
    typer.Option("--dim", metavar="AXIS=SIZE", help="The size of a named axis, as in batch=1. Repeatable."),
]
Inputs = Annotated[
    str | None, typer.Option(metavar="FILE.npz", help="Real inputs, by name; or a .npy file for the only input.")
]
Config = Annotated[
    str | None, typer.Option(metavar="FILE", help="Default: the nearest mobilediag.toml or pyproject.toml.")
]
NoConfig = Annotated[bool, typer.Option("--no-config", help="Look for no configuration.")]
Html = Annotated[str | None, typer.Option(metavar="FILE", help="Also write an HTML report.")]
Timeout = Annotated[
    float, typer.Option(metavar="SECONDS", min=0.001, help="The time limit for each call of a runtime.")
]


def show(report: str) -> None:
    """Write a report to standard output. A reader may leave early, as `head` does; the exit status still tells."""
    try:
        _write(report, sys.stdout)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows gives the second for a closed pipe
            raise MobilediagError(f"cannot write the report: {error.strerror}") from error


def show_error(message: str) -> None:
    with suppress(OSError):  # there is nowhere left to say so
        _write(f"error: {printable(message)}\n", sys.stderr)


def _write(text: str, stream: TextIO | None) -> None:
    if stream is None:  # closed before we started
        return
    encoding = stream.encoding or "utf-8"
    try:
        typer.echo(text.encode(encoding, "backslashreplace").decode(encoding), nl=False, err=stream is sys.stderr)
    except OSError:
        # Or Python would try the write again as it exits, and change the exit status.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise


@contextmanager
def progress_display() -> Iterator[Progress]:
    """A spinner on standard error, if that is a terminal. It appears with the first message."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield silent
        return
    status = None

    def update(message: str) -> None:
        nonlocal status
        from rich.console import Console
        from rich.text import Text

        status = status or Console(stderr=True).status("")
        status.update(Text(printable(message)))
        status.start()

    try:
        yield update
    finally:
        if status:
            with suppress(OSError):  # the terminal may have been closed
                status.stop()
