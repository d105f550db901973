"""The command line: options in, one API call, a report out."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from mobilediag.cli.options import show, show_error
from mobilediag.cli.report_files import stale_reports_removed
from mobilediag.cli.signals import interrupt_on_signals
from mobilediag.errors import MobilediagError, faults_reported
from mobilediag.formats.onnx.partial_import import allow_partial_onnx

COMMANDS = ("scan", "fix", "verify", "profile", "chain", "diff", "rules", "explain")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        show(f"mobilediag {version('mobilediag')}\n")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Predict how MNN lowers a model, name the node to blame, and rewrite it.

    Exit status: 0 passed, 1 an error was found, 2 the tool could not do its job.
    """


def build_app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_root)
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        command = import_module(f"{__name__}.{name}").command
        app.command(name, short_help=command.__doc__.splitlines()[0])(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # No command does linear algebra in this process, and starting the threads for it takes a tenth of a scan.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    allow_partial_onnx()
    # Nearly all that a command allocates lives until it ends, so collecting is rare here, and skipped at the exit.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    interrupt_on_signals()
    with stale_reports_removed(arguments):
        try:
            with faults_reported():
                _run(arguments)
        except MobilediagError as error:
            show_error(str(error))
            sys.exit(2)
        except KeyboardInterrupt:
            sys.exit(130)


def _run(arguments: list[str]) -> None:
    try:
        build_app(arguments)(arguments, prog_name="mobilediag")
    except SystemExit as ending:
        # Typer answers a broken pipe or an EOFError with status 1, which would read as a finding.
        cause = ending.__context__
        if isinstance(cause, BrokenPipeError) and "--help" in arguments:
            sys.exit(0)
        if isinstance(cause, BrokenPipeError | typer.Abort):
            raise cause.__cause__ or cause from None
        raise
