"""`mobilediag scan`."""

import os
from importlib import import_module
from typing import Any, get_args

import click

import mobilediag
from mobilediag.base import defaults
from mobilediag.base.files import write_text
from mobilediag.base.phrases import printable
from mobilediag.cli import options
from mobilediag.cli.options import flag, option
from mobilediag.cli.report_files import report_path
from mobilediag.results import FailOn, ScanRun

_MOST_JOBS = 8  # by default: each holds a whole model


@click.command()
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@options.backend()
@options.modes
@options.sizes
@option(
    "--image-limit", metavar="N", type=click.IntRange(1),
    help="The device's largest image side, if it holds tensors as images.",
)  # fmt: skip
@options.output_format("sarif", "github", "markdown")
@flag("--quiet", "-q", help="Print only what fails.")
@flag("--verbose", "-v", help="Print every place and every change.")
@options.html
@option("--sarif", metavar="FILE", help="Also write SARIF.")
@options.markdown
@flag("--matrix", help="Also show the cost on every backend and release.")
@flag("--measure", help="Also convert and trace with the installed MNN.")
@options.inputs
@options.timeout
@option("--baseline", metavar="FILE", help="Fail only on what is new or grew since this baseline.")
@option("--write-baseline", metavar="FILE", help="Accept today's findings into this baseline.")
@option(
    "--fail-on", type=click.Choice(get_args(FailOn)),
    help=f"The mildest severity that fails. Default: {defaults.FAIL_ON}.",
)  # fmt: skip
@options.config
@option(
    "--jobs", metavar="N", type=click.IntRange(1), default=lambda: min(os.cpu_count() or 1, _MOST_JOBS),
    show_default=False, help=f"Scans at a time. Default: one a core, up to {_MOST_JOBS}.",
)  # fmt: skip
def command(
    models: tuple[str, ...], image_limit: int | None, output_format: str, quiet: bool, verbose: bool, matrix: bool,
    **arguments: Any,
) -> None:  # fmt: skip
    """Predict how MNN lowers each model, and name the nodes that will hurt.

    Give .onnx or .mnn files, or folders. Default: those in the configuration.
    """
    files = {kind: path for kind in ("html", "sarif", "markdown") if (path := report_path(kind, arguments.pop(kind)))}
    config = options.chosen_config(arguments.pop("config"), arguments.pop("no_config"))
    with options.progress_display() as progress:
        run = mobilediag.scan_many(
            models, thresholds={"image-limit": {"max_size": image_limit}} if image_limit else None, config=config,
            matrix=matrix or "html" in files, outputs=files.values(), progress=progress, **arguments,
        )  # fmt: skip
    try:
        for kind, path in files.items():  # first, since a pager may hold up standard output
            write_text(path, _render(kind, run))
    finally:
        _show(run, output_format, matrix, quiet, verbose)
    if output_format == "text" and not quiet:
        options.show("".join(f"Wrote {printable(path)}\n" for path in files.values()))
    options.finish(run.verdict)


def _show(run: ScanRun, output_format: str, matrix: bool, quiet: bool, verbose: bool) -> None:
    for line in dict.fromkeys(f"{model.path}: {model.error}" for model in run.models if model.verdict == "error"):
        options.show_error(line)
    if output_format == "text":
        from mobilediag.report.text import render

        options.show(render(run, matrix, quiet, verbose))
    else:
        options.show(_render(output_format, run))


def _render(name: str, run: ScanRun) -> str:
    report: str = import_module(f"mobilediag.report.{'json_report' if name == 'json' else name}").render(run)
    return report
