"""`mobilediag chain`."""

from typing import Annotated

import typer

import mobilediag
from mobilediag.base import defaults
from mobilediag.cli import options, running


def command(
    first: Annotated[str, typer.Argument(metavar="FIRST", help="A .onnx or .mnn file.")],
    second: Annotated[str, typer.Argument(metavar="SECOND", help="The model that takes its outputs.")],
    link: Annotated[
        list[str] | None,
        typer.Option(metavar="OUTPUT=INPUT", help="What feeds what. Repeatable. Default: by name, then by shape."),
    ] = None,
    output: Annotated[
        str | None, typer.Option("-o", "--output", metavar="FILE.onnx", help="Write both ONNX models as one.")
    ] = None,
    backend: running.Backend = defaults.TIMED_BACKEND,
    mnn: options.Release = None,
    precision: options.Precision = None,
    memory: options.Memory = None,
    converter: options.Converter = None,
    tools: running.Tools = None,
    device: running.Device = None,
    shape: options.Shapes = None,
    dim: options.Dims = None,
    inputs: options.Inputs = None,
    seed: running.Seed = defaults.SEED,
    threads: running.Threads = None,
    warmup: running.Warmup = defaults.WARMUP,
    runs: running.Runs = defaults.RUNS,
    output_format: running.OutputFormat = running.Format.text,
    html: options.Html = None,
    timeout: options.Timeout = defaults.TIMEOUT,
) -> None:
    """Check and time the hand-over from one model to the next."""
    html = running.guarded_html(html, models=[first, second], reads=[inputs], others=[output])
    with options.progress_display() as progress:
        result = mobilediag.chain(
            first, second, links=link or (), output=output, backend=backend, mnn=mnn, precision=precision,
            memory=memory, converter=converter, tools=tools, device=device, shapes=shape, dims=dim, inputs=inputs,
            seed=seed, threads=threads, warmup=warmup, runs=runs, timeout=timeout, progress=progress,
        )  # fmt: skip
    running.report("chain", result, output_format, html)
    raise typer.Exit(int(result.verdict == "fail"))
