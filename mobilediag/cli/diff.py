"""`mobilediag diff`."""

from typing import Any

import click

import mobilediag
from mobilediag.base.files import write_text
from mobilediag.cli import options
from mobilediag.cli.report_files import report_path


@click.command()
@click.argument("old")
@click.argument("new", required=False)
@options.backend()
@options.modes
@options.option("--to-mnn", metavar="RELEASE", help="The release to compare --mnn with.")
@options.sizes
@options.config
@options.output_format("markdown")
@options.html
@options.markdown
def command(
    old: str, new: str | None, output_format: str, html: str | None, markdown: str | None, **arguments: Any
) -> None:
    """Compare two models, or one model on two releases of MNN.

    OLD and NEW are .onnx or .mnn files. Without NEW, OLD is compared with itself on the release --to-mnn.

    Exit status: 0 nothing got worse, 1 an error is new or grew or a budget is broken, 2 the tool could not do its job.
    """
    from mobilediag.gate.config_search import load_config
    from mobilediag.operations.outputs import guard_outputs
    from mobilediag.report import diff_sheet, sheet
    from mobilediag.report.json_report import to_json

    settings = options.chosen_config(arguments.pop("config"), arguments.pop("no_config"))
    html, markdown = report_path("html", html), report_path("markdown", markdown)
    guard_outputs(models=[old, new], config=load_config(settings), reports=[html, markdown])
    with options.progress_display() as progress:
        result = mobilediag.diff(old, new, config=settings, progress=progress, **arguments)
    page = diff_sheet.sheet(result)
    try:
        for path, render in ((html, sheet.as_html), (markdown, sheet.as_markdown)):
            if path is not None:  # first, since a pager may hold up standard output
                write_text(path, render(page))
    finally:
        render = sheet.as_markdown if output_format == "markdown" else sheet.as_text
        options.show(to_json(**vars(result)) if output_format == "json" else render(page))
    options.finish(result.verdict)
