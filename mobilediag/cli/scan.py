"""`mobilediag scan`."""

from enum import StrEnum
from importlib import import_module
from typing import Annotated

import typer

import mobilediag
from mobilediag.cli import options


class Format(StrEnum):
    text = "text"
    json = "json"


def command(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help=".onnx or .mnn files.")],
    backend: options.Backend = None,
    mnn: options.Release = None,
    shape: options.Shapes = None,
    dim: options.Dims = None,
    output_format: Annotated[Format, typer.Option("--format", help="What to write to standard output.")] = Format.text,
    matrix: Annotated[bool, typer.Option("--matrix", help="Also show the cost on every backend and release.")] = False,
    measure: Annotated[bool, typer.Option("--measure", help="Also convert and trace with the installed MNN.")] = False,
    inputs: options.Inputs = None,
    timeout: options.Timeout = 600,
) -> None:
    """Predict how MNN lowers each model, and name the nodes that will hurt."""
    with options.progress_display() as progress:
        results = [
            mobilediag.scan(
                model, backend=backend or "metal", mnn=mnn, shapes=shape, dims=dim, matrix=matrix, measure=measure,
                inputs=inputs, timeout=timeout, progress=progress,
            )
            for model in models
        ]  # fmt: skip
    module = "json_report" if output_format is Format.json else "text"
    options.show(import_module(f"mobilediag.report.{module}").render(results))
    raise typer.Exit(any(result.verdict == "fail" for result in results))
