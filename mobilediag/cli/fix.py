"""`mobilediag fix`."""

from typing import Any

import click

import mobilediag
from mobilediag.cli import options, running
from mobilediag.cli.options import flag, option


@click.command()
@click.argument("model", metavar="MODEL.onnx")
@option("--output", "-o", metavar="OUT.onnx", help="Where to write the result.")
@options.backend()
@options.modes
@options.sizes
@flag("--static", help="Fix the free axes at their sizes in this run.")
@flag("--dry-run", help="Show the plan; prove and write nothing.")
@flag("--no-proof", help="Write the result without running it.")
@options.inputs
@running.seed
@options.config
@options.output_format()
@options.html
@options.timeout
def command(
    model: str, output: str | None, no_proof: bool, output_format: str, html: str | None, **arguments: Any
) -> None:
    """Rewrite what MNN runs slowly or wrongly, prove that the outputs stay the same, and run it on MNN.

    Exit status: 0 the result runs right on MNN, 1 errors remain or the proof failed, 2 the tool could not do its job.
    """
    from mobilediag.gate.config_search import load_config

    config = options.chosen_config(arguments.pop("config"), arguments.pop("no_config"))
    html = running.guarded_html(
        html, models=[model], reads=[arguments["inputs"]], config=load_config(config), others=[output]
    )
    with options.progress_display() as progress:
        result = mobilediag.fix(model, output, config=config, proof=not no_proof, progress=progress, **arguments)
    running.report("fix", result, output_format, html)
    options.finish(result.verdict)
