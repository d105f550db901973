"""`mobilediag fix`."""

from typing import Annotated

import typer

import mobilediag
from mobilediag.base import defaults
from mobilediag.cli import options, running


def command(
    model: Annotated[str, typer.Argument(metavar="MODEL.onnx")],
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="OUT.onnx", help="Where to write the result.")
    ] = None,
    backend: options.Backend = None,
    mnn: options.Release = None,
    precision: options.Precision = None,
    memory: options.Memory = None,
    converter: options.Converter = None,
    shape: options.Shapes = None,
    dim: options.Dims = None,
    static: Annotated[bool, typer.Option("--static", help="Fix the free axes at their sizes in this run.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan; prove and write nothing.")] = False,
    no_proof: Annotated[bool, typer.Option("--no-proof", help="Write the result without running it.")] = False,
    inputs: options.Inputs = None,
    seed: running.Seed = defaults.SEED,
    config: options.Config = None,
    no_config: options.NoConfig = False,
    output_format: running.OutputFormat = running.Format.text,
    html: options.Html = None,
    timeout: options.Timeout = defaults.TIMEOUT,
) -> None:
    """Rewrite what MNN runs slowly or wrongly, and prove that the outputs stay the same.

    Exit status: 0 done or nothing to do, 1 errors remain or the proof failed, 2 the tool could not do its job.
    """
    from mobilediag.gate.config_search import load_config

    settings = not no_config if config is None else config
    html = running.guarded_html(html, models=[model], reads=[inputs], config=load_config(settings), others=[output])
    with options.progress_display() as progress:
        result = mobilediag.fix(
            model, output, backend=backend, mnn=mnn, precision=precision, memory=memory, converter=converter,
            shapes=shape, dims=dim, static=static, dry_run=dry_run,
            config=settings, proof=not no_proof, inputs=inputs, seed=seed,
            timeout=timeout, progress=progress,
        )  # fmt: skip
    running.report("fix", result, output_format, html)
    raise typer.Exit(int(result.verdict == "fail"))
