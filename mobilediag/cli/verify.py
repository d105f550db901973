"""`mobilediag verify`."""

from typing import Annotated

import typer

import mobilediag
from mobilediag.base import defaults
from mobilediag.cli import options, running


def command(
    model: Annotated[str, typer.Argument(metavar="MODEL.onnx")],
    converted: Annotated[str | None, typer.Argument(metavar="[MODEL.mnn]", help="Default: convert it now.")] = None,
    shape: options.Shapes = None,
    dim: options.Dims = None,
    inputs: options.Inputs = None,
    seed: running.Seed = defaults.SEED,
    tolerance: Annotated[
        float, typer.Option(metavar="ERROR", help="The largest relative error that passes.")
    ] = defaults.TOLERANCE,
    repro: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write the smallest failing graph here, with its inputs.")
    ] = None,
    fp16: Annotated[bool, typer.Option("--fp16", help="Check each tensor's range against half precision.")] = False,
    batch: Annotated[int | None, typer.Option(metavar="N", help="Check each of N rows against its own run.")] = None,
    pad: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT:AXIS", help="Check that padding this axis changes nothing. Repeatable."),
    ] = None,
    mask: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT", help="A mask or lengths for --pad. 1 marks real data; write INPUT:0 if 0 does."),
    ] = None,
    pad_by: Annotated[int, typer.Option(metavar="N", help="How many positions --pad adds.")] = defaults.PAD_BY,
    pad_value: Annotated[
        float | None, typer.Option(metavar="VALUE", help="What the padding holds. Default: zeros, then noise.")
    ] = None,
    output_format: running.OutputFormat = running.Format.text,
    html: options.Html = None,
    timeout: options.Timeout = defaults.TIMEOUT,
) -> None:
    """Check that MNN computes what onnxruntime does, and name the node where it doesn't."""
    html = running.guarded_html(html, models=[model, converted], reads=[inputs], others=[repro])
    with options.progress_display() as progress:
        result = mobilediag.verify(
            model, converted, shapes=shape, dims=dim, inputs=inputs, seed=seed, tolerance=tolerance, repro=repro,
            fp16=fp16, batch=batch, pad=pad or (), mask=mask or (), pad_by=pad_by, pad_value=pad_value,
            timeout=timeout, progress=progress,
        )  # fmt: skip
    running.report("verify", result, output_format, html)
    raise typer.Exit(int(result.verdict == "fail"))
