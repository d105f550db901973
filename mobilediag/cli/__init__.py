"""The command line: options in, one API call, a report out."""

import os
import sys
from importlib import import_module
from typing import NoReturn

import click

from mobilediag.cli.options import discard, show_error
from mobilediag.cli.report_files import stale_reports_removed
from mobilediag.cli.signals import interrupt_on_signals
from mobilediag.errors import MobilediagError, faults_reported
from mobilediag.formats.onnx.partial_import import allow_partial_onnx

COMMANDS = ("scan", "fix", "verify", "profile", "chain", "diff", "rules", "explain")


class _Commands(click.Group):
    """Imports only the command that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        command.short_help = (command.help or "").splitlines()[0]
        return command


@click.group(cls=_Commands, context_settings={"max_content_width": 120})
@click.version_option(package_name="mobilediag", message="mobilediag %(version)s", help="Show the version.")
def app() -> None:
    """Predict how MNN lowers a model, name the node to blame, and rewrite it.

    Exit status: 0 passed, 1 an error was found, 2 the tool could not do its job.
    """


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # No command does linear algebra in this process, and starting the threads for it takes a tenth of a scan.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    allow_partial_onnx()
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


def _run(arguments: list[str]) -> NoReturn:
    # Click's own `main` answers Ctrl-C, a broken pipe or an EOFError with status 1, which would read as a finding.
    try:
        with app.make_context("mobilediag", list(arguments)) as context:
            app.invoke(context)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.exceptions.Exit as ending:
        sys.exit(ending.exit_code)
    except BrokenPipeError:
        if not {"--help", "--version"} & set(arguments):  # which click writes itself
            raise
        discard(sys.stdout)
    sys.exit(0)
