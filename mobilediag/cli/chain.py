"""`mobilediag chain`."""

from typing import Any

import click

import mobilediag
from mobilediag.cli import options, running
from mobilediag.cli.options import option


@click.command()
@click.argument("first")
@click.argument("second")
@option(
    "--link", "links", metavar="OUTPUT=INPUT", multiple=True,
    help="What feeds what. Repeatable. Default: by name, then by shape.",
)  # fmt: skip
@option("--output", "-o", metavar="FILE.onnx", help="Write both ONNX models as one.")
@running.timed
def command(first: str, second: str, output_format: str, html: str | None, **arguments: Any) -> None:
    """Check and time the hand-over from one model to the next.

    FIRST is a .onnx or .mnn file, and SECOND the model that takes its outputs.
    """
    html = running.guarded_html(html, models=[first, second], reads=[arguments["inputs"]], others=[arguments["output"]])
    with options.progress_display() as progress:
        result = mobilediag.chain(first, second, progress=progress, **arguments)
    running.report("chain", result, output_format, html)
    options.finish(result.verdict)
