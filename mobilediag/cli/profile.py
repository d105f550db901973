"""`mobilediag profile`."""

from typing import Any

import click

import mobilediag
from mobilediag.cli import options, running


@click.command()
@click.argument("model")
@running.timed
def command(model: str, output_format: str, html: str | None, **arguments: Any) -> None:
    """Time a model on MNN, phase by phase and op by op.

    MODEL is a .onnx or .mnn file.
    """
    html = running.guarded_html(html, models=[model], reads=[arguments["inputs"]])
    with options.progress_display() as progress:
        result = mobilediag.profile(model, progress=progress, **arguments)
    running.report("profile", result, output_format, html)
