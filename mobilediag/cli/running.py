"""What the commands that run a model share on the command line."""

from enum import StrEnum
from importlib import import_module
from typing import Annotated, Any

import typer

from mobilediag.base.files import write_text
from mobilediag.cli.options import show
from mobilediag.cli.report_files import report_path


class Format(StrEnum):
    text = "text"
    json = "json"


OutputFormat = Annotated[Format, typer.Option("--format", help="What to write to standard output.")]
Backend = Annotated[
    str, typer.Option(metavar="NAME", help="cpu, or a GPU backend that the engine has, named as for scan.")
]
Tools = Annotated[
    str | None, typer.Option(metavar="DIR", help="Run through MNN's ModuleBasic.out in this folder, not its wheel.")
]
Device = Annotated[
    str | None,
    typer.Option(metavar="SERIAL", help="Run --tools on this Android phone, through adb; `any` for the only one."),
]
Seed = Annotated[int, typer.Option(metavar="N", help="The seed for inputs that are not given.")]
Threads = Annotated[int | None, typer.Option(metavar="N", help="CPU threads. Default: the cores, up to 4.")]
Warmup = Annotated[int, typer.Option(metavar="N", help="Runs to discard before timing.")]
Runs = Annotated[int, typer.Option(metavar="N", help="Runs to time.")]


def guarded_html(html: str | None, **files: Any) -> str | None:
    """Where the HTML report goes. `files` are the run's others, as `guard_outputs` takes them."""
    if html is None:
        return None
    from mobilediag.operations.outputs import guard_outputs

    path = report_path("html", html)
    guard_outputs(reports=[path], **files)
    return path


def report(command: str, result: object, output_format: Format, html: str | None) -> None:
    from mobilediag.report.json_report import to_json
    from mobilediag.report.sheet import as_html, as_text

    sheet = import_module(f"mobilediag.report.{command}_sheet").sheet(result)
    try:
        if html is not None:  # first, since a pager may hold up standard output
            write_text(html, as_html(sheet))
    finally:
        show(to_json(**vars(result)) if output_format is Format.json else as_text(sheet))
