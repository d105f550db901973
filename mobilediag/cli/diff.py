"""`mobilediag diff`."""

from enum import StrEnum
from typing import Annotated

import typer

import mobilediag
from mobilediag.base.files import write_text
from mobilediag.cli import options
from mobilediag.cli.report_files import report_path


class Format(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"


def command(
    old: Annotated[str, typer.Argument(metavar="OLD", help="An .onnx or .mnn file.")],
    new: Annotated[str | None, typer.Argument(metavar="[NEW]", help="Default: OLD, on the release --to-mnn.")] = None,
    backend: options.Backend = None,
    mnn: options.Release = None,
    to_mnn: Annotated[str | None, typer.Option(metavar="RELEASE", help="The release to compare --mnn with.")] = None,
    precision: options.Precision = None,
    memory: options.Memory = None,
    converter: options.Converter = None,
    shape: options.Shapes = None,
    dim: options.Dims = None,
    config: options.Config = None,
    no_config: options.NoConfig = False,
    output_format: Annotated[Format, typer.Option("--format", help="What to write to standard output.")] = Format.text,
    html: options.Html = None,
    markdown: Annotated[str | None, typer.Option(metavar="FILE", help="Also write Markdown.")] = None,
) -> None:
    """Compare two models, or one model on two releases of MNN.

    Exit status: 0 nothing got worse, 1 an error is new or grew or a budget is broken, 2 the tool could not do its job.
    """
    from mobilediag.gate.config_search import load_config
    from mobilediag.operations.outputs import guard_outputs
    from mobilediag.report import diff_sheet, sheet
    from mobilediag.report.json_report import to_json

    settings = not no_config if config is None else config
    html, markdown = report_path("html", html), report_path("markdown", markdown)
    guard_outputs(models=[old, new], config=load_config(settings), reports=[html, markdown])
    with options.progress_display() as progress:
        result = mobilediag.diff(
            old, new, backend=backend, mnn=mnn, to_mnn=to_mnn, precision=precision, memory=memory, converter=converter,
            shapes=shape, dims=dim, config=settings, progress=progress,
        )  # fmt: skip
    page = diff_sheet.sheet(result)
    try:
        for path, render in ((html, sheet.as_html), (markdown, sheet.as_markdown)):
            if path is not None:  # first, since a pager may hold up standard output
                write_text(path, render(page))
    finally:
        render = sheet.as_markdown if output_format is Format.markdown else sheet.as_text
        options.show(to_json(**vars(result)) if output_format is Format.json else render(page))
    raise typer.Exit(int(result.verdict == "fail"))
