"""`mobilediag scan`."""

import os
from enum import StrEnum
from importlib import import_module
from typing import Annotated

import typer

import mobilediag
from mobilediag.base import defaults
from mobilediag.base.files import write_text
from mobilediag.base.phrases import printable
from mobilediag.cli import options
from mobilediag.cli.report_files import report_path
from mobilediag.results import ScanRun

_EXIT_STATUS = {"pass": 0, "fail": 1, "error": 2}
_MOST_JOBS = 8  # by default: each holds a whole model


class Format(StrEnum):
    text = "text"
    json = "json"
    sarif = "sarif"
    github = "github"
    markdown = "markdown"


class FailOn(StrEnum):
    error = "error"
    warning = "warning"
    note = "note"
    never = "never"


def command(
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="MODEL", help=".onnx or .mnn files, or folders. Default: those in the configuration."),
    ] = None,
    backend: options.Backend = None,
    mnn: options.Release = None,
    precision: options.Precision = None,
    memory: options.Memory = None,
    converter: options.Converter = None,
    shape: options.Shapes = None,
    dim: options.Dims = None,
    image_limit: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="The device's largest image side, if it holds tensors as images."),
    ] = None,
    output_format: Annotated[Format, typer.Option("--format", help="What to write to standard output.")] = Format.text,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only what fails.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Print every place and every change.")] = False,
    html: options.Html = None,
    sarif: Annotated[str | None, typer.Option(metavar="FILE", help="Also write SARIF.")] = None,
    markdown: Annotated[str | None, typer.Option(metavar="FILE", help="Also write Markdown.")] = None,
    matrix: Annotated[bool, typer.Option("--matrix", help="Also show the cost on every backend and release.")] = False,
    measure: Annotated[bool, typer.Option("--measure", help="Also convert and trace with the installed MNN.")] = False,
    inputs: options.Inputs = None,
    timeout: options.Timeout = defaults.TIMEOUT,
    baseline: Annotated[
        str | None, typer.Option(metavar="FILE", help="Fail only on what is new or grew since this baseline.")
    ] = None,
    write_baseline: Annotated[
        str | None, typer.Option(metavar="FILE", help="Accept today's findings into this baseline.")
    ] = None,
    fail_on: Annotated[
        FailOn | None, typer.Option(help=f"The mildest severity that fails. Default: {defaults.FAIL_ON}.")
    ] = None,
    config: options.Config = None,
    no_config: options.NoConfig = False,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help=f"Scans at a time. Default: one a core, up to {_MOST_JOBS}.")
    ] = None,
) -> None:
    """Predict how MNN lowers each model, and name the nodes that will hurt."""
    given = {"html": html, "sarif": sarif, "markdown": markdown}
    files = {kind: path for kind in given if (path := report_path(kind, given[kind]))}
    with options.progress_display() as progress:
        run = mobilediag.scan_many(
            models or (), backend=backend, mnn=mnn, precision=precision, memory=memory, converter=converter,
            shapes=shape, dims=dim,
            thresholds={"image-limit": {"max_size": image_limit}} if image_limit else None,
            config=not no_config if config is None else config, fail_on=fail_on.value if fail_on else None,
            baseline=baseline, write_baseline=write_baseline, measure=measure,
            matrix=matrix or (html is not None and "if-quick"),
            inputs=inputs, timeout=timeout, jobs=jobs or min(os.cpu_count() or 1, _MOST_JOBS), outputs=files.values(),
            progress=progress,
        )  # fmt: skip
    try:
        for kind, path in files.items():  # first, since a pager may hold up standard output
            write_text(path, _render(kind, run))
    finally:
        _show(run, output_format, matrix, quiet, verbose)
    if output_format is Format.text and not quiet:
        options.show("".join(f"Wrote {printable(path)}\n" for path in files.values()))
    raise typer.Exit(_EXIT_STATUS[run.verdict])


def _show(run: ScanRun, output_format: Format, matrix: bool, quiet: bool, verbose: bool) -> None:
    for line in dict.fromkeys(f"{model.path}: {model.error}" for model in run.models if model.verdict == "error"):
        options.show_error(line)
    if output_format is Format.text:
        from mobilediag.report.text import render

        options.show(render(run, matrix, quiet, verbose))
    else:
        options.show(_render(output_format, run))


def _render(name: str, run: ScanRun) -> str:
    report: str = import_module(f"mobilediag.report.{'json_report' if name == 'json' else name}").render(run)
    return report
