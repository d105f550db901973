"""`mobilediag fix`."""

import os
from typing import Annotated

import typer

import mobilediag
from mobilediag.cli import options, running
from mobilediag.errors import MobilediagError


def command(
    model: Annotated[str, typer.Argument(metavar="MODEL.onnx")],
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="OUT.onnx", help="Where to write the result.")
    ] = None,
    backend: options.Backend = None,
    mnn: options.Release = None,
    shape: options.Shapes = None,
    dim: options.Dims = None,
    static: Annotated[bool, typer.Option("--static", help="Fix the free axes at their sizes in this run.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan; prove and write nothing.")] = False,
    no_proof: Annotated[bool, typer.Option("--no-proof", help="Write the result without running it.")] = False,
    inputs: options.Inputs = None,
    seed: running.Seed = 0,
    output_format: running.OutputFormat = running.Format.text,
    html: options.Html = None,
    timeout: options.Timeout = 600,
) -> None:
    """Rewrite what MNN runs slowly or wrongly, and prove that the outputs stay the same.

    Exit status: 0 done or nothing to do, 1 errors remain or the proof failed, 2 the tool could not do its job.
    """
    running.check_html_path(html, model, inputs)
    if html and output and os.path.realpath(html) in (os.path.realpath(output), f"{os.path.realpath(output)}.data"):
        raise MobilediagError("--html and -o name the same file", html)
    with options.progress_display() as progress:
        result = mobilediag.fix(
            model, output, backend=backend or "metal", mnn=mnn, shapes=shape, dims=dim, static=static, dry_run=dry_run,
            proof=not no_proof, inputs=inputs, seed=seed, timeout=timeout, progress=progress,
        )  # fmt: skip
    running.report("fix", result, output_format, html)
    raise typer.Exit(int(result.verdict == "fail"))
