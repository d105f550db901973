"""`mobilediag profile`."""

from typing import Annotated

import typer

import mobilediag
from mobilediag.base import defaults
from mobilediag.cli import options, running


def command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A .onnx or .mnn file.")],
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
    """Time a model on MNN, phase by phase and op by op."""
    html = running.guarded_html(html, models=[model], reads=[inputs])
    with options.progress_display() as progress:
        result = mobilediag.profile(
            model, backend=backend, mnn=mnn, precision=precision, memory=memory, converter=converter, tools=tools,
            device=device, shapes=shape, dims=dim, inputs=inputs, seed=seed, threads=threads, warmup=warmup, runs=runs,
            timeout=timeout, progress=progress,
        )  # fmt: skip
    running.report("profile", result, output_format, html)
