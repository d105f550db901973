"""What the commands share: options, output and the progress display."""

import errno
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, reduce
from typing import Any, Literal, NoReturn, TextIO, TypeVar

import click

from mobilediag.base import defaults
from mobilediag.base.phrases import printable
from mobilediag.base.progress import Progress, silent
from mobilediag.errors import MobilediagError
from mobilediag.target import ALL_BACKENDS, BACKENDS, MEMORY_MODES, PRECISIONS
from mobilediag.target.releases import known

Command = TypeVar("Command", bound=Callable[..., Any])


def _choices(names: Iterable[str]) -> str:
    default, *others = names
    return f"{default} (the default), {', '.join(others)}."


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several options as one decorator, listed in this order."""
    return lambda command: reduce(lambda decorated, add: add(decorated), reversed(decorators), command)


def backend(**settings: Any) -> Callable[[Command], Command]:
    names = [" or ".join([name, *ALL_BACKENDS[name].aliases]) for name in BACKENDS]
    settings.setdefault("help", _choices(names))
    return click.option("--backend", metavar="NAME", **settings)


def output_format(*names: str) -> Callable[[Command], Command]:
    choices = click.Choice(["text", "json", *names])
    return option("--format", "output_format", type=choices, default="text", help="What to write to standard output.")


# Each option is named as the argument of the library's function, to which the commands pass it on.
option = partial(click.option, show_default=True)
flag = partial(click.option, is_flag=True)
modes = together(
    option("--mnn", metavar="RELEASE", help=f"The MNN release that the app links, from {known()[0]} on. Default: any."),
    option("--precision", metavar="MODE", help=f"MNN's precision mode: {_choices(PRECISIONS)}"),
    option("--memory", metavar="MODE", help=f"MNN's memory mode: {_choices(MEMORY_MODES)}"),
    option(
        "--converter", metavar="OPTIONS", help='The options of MNN\'s converter, as in "--fp16 --weightQuantBits 8".'
    ),
)
sizes = together(
    option("--shape", "shapes", metavar="INPUT:SHAPE", multiple=True,
           help="An input's shape, as in images:1x3x640x640. Repeatable."),
    option("--dim", "dims", metavar="AXIS=SIZE", multiple=True,
           help="The size of a named axis, as in batch=1. Repeatable."),
)  # fmt: skip
inputs = option("--inputs", metavar="FILE.npz", help="Real inputs, by name; or a .npy file for the only input.")
config = together(
    option("--config", metavar="FILE", help="Default: the nearest mobilediag.toml or pyproject.toml."),
    flag("--no-config", help="Look for no configuration."),
)
html = option("--html", metavar="FILE", help="Also write an HTML report.")
markdown = option("--markdown", metavar="FILE", help="Also write Markdown.")
timeout = option(
    "--timeout", metavar="SECONDS", type=click.FloatRange(0.001), default=defaults.TIMEOUT,
    help="The time limit for each call of a runtime.",
)  # fmt: skip


def chosen_config(config: str | None, no_config: bool) -> str | bool:
    """The two options as the library's one argument."""
    return not no_config if config is None else config


def finish(verdict: Literal["pass", "fail", "error"]) -> NoReturn:
    sys.exit(("pass", "fail", "error").index(verdict))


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
        click.echo(text.encode(encoding, "backslashreplace").decode(encoding), nl=False, err=stream is sys.stderr)
    except OSError:
        discard(stream)
        raise


def discard(stream: TextIO) -> None:
    """After a failed write, or Python would try it again as it exits, and change the exit status."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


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
