"""`mobilediag verify`."""

import os
from typing import Any

import click

import mobilediag
from mobilediag.base import defaults
from mobilediag.base.files import write_text
from mobilediag.cli import options, running
from mobilediag.cli.options import flag, option
from mobilediag.cli.report_files import report_path
from mobilediag.run_results import VerifyRun


@click.command()
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@options.backend(help="Run on this backend, named as for scan. Default: emulate the target.")
@options.modes
@flag("--emulate", help="Run on this CPU, with the backend's half-precision storage and sums.")
@running.engine
@options.sizes
@options.inputs
@running.seed
@option("--tolerance", metavar="ERROR", default=defaults.TOLERANCE, help="The largest relative error that passes.")
@option("--repro", metavar="DIR", help="Write the smallest failing graph here, with its inputs.")
@flag("--fp16", help="Also list each tensor's range.")
@option("--batch", metavar="N", type=int, help="Check each of N rows against its own run.")
@option("--pad", metavar="INPUT:AXIS", multiple=True, help="Check that padding this axis changes nothing. Repeatable.")
@option(
    "--mask", metavar="INPUT", multiple=True,
    help="A mask or lengths for --pad. 1 marks real data; write INPUT:0 if 0 does.",
)  # fmt: skip
@option("--pad-by", metavar="N", default=defaults.PAD_BY, help="How many positions --pad adds.")
@option("--pad-value", metavar="VALUE", type=float, help="What the padding holds. Default: zeros, then noise.")
@options.output_format()
@options.html
@options.config
@options.timeout
def command(models: tuple[str, ...], output_format: str, html: str | None, **arguments: Any) -> None:
    """Check that MNN computes what onnxruntime does on the target, and name the node where it doesn't.

    Give .onnx files or folders, or one model and then its .mnn file. Default: those in the configuration.
    """
    from mobilediag.report.sheet import as_html
    from mobilediag.report.verify_sheet import run_sheet

    html = report_path("html", html)
    config = options.chosen_config(arguments.pop("config"), arguments.pop("no_config"))
    with options.progress_display() as progress:
        run = mobilediag.verify_many(models, config=config, outputs=[html], progress=progress, **arguments)
    for line in dict.fromkeys(f"{model.path}: {model.error}" for model in run.models if model.error):
        options.show_error(line)
    one_model = _names_one_model(list(models), run)
    if not one_model or not all(model.error for model in run.models):
        try:
            if html is not None:  # first, since a pager may hold up standard output
                write_text(html, as_html(run_sheet(run)))
        finally:
            options.show(_json(run, one_model) if output_format == "json" else _text(run))
    options.finish(run.verdict)


def _names_one_model(arguments: list[str], run: VerifyRun) -> bool:
    """By what was typed, so that the JSON of a folder has one form, however many models it holds."""
    first = run.models[0]
    return arguments in ([first.path], [first.path, first.mnn_path]) and not os.path.isdir(first.path)


def _json(run: VerifyRun, one_model: bool) -> str:
    from mobilediag.report.json_report import to_json

    if not one_model:
        return to_json(verdict=run.verdict, notices=run.notices, models=run.models)
    worst = next(model for model in run.models if model.verdict == run.verdict)
    others = [model for model in run.models if model is not worst]
    return to_json(**vars(worst) | {"notices": worst.notices + run.notices}, other_targets=others)


def _text(run: VerifyRun) -> str:
    from mobilediag.report.sheet import as_text
    from mobilediag.report.verify_sheet import run_sheet, sheet, summary_sheet

    if len(run.models) == 1:
        return as_text(run_sheet(run))
    sheets = [sheet(model) for model in run.models if not model.error]
    return "\n".join(map(as_text, [*sheets, summary_sheet(run)]))
