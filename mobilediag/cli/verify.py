"""`mobilediag verify`."""

import os
from typing import Annotated

import typer

import mobilediag
from mobilediag.base import defaults
from mobilediag.base.files import write_text
from mobilediag.cli import options, running
from mobilediag.cli.report_files import report_path
from mobilediag.run_results import VerifyRun

_EXIT_STATUS = {"pass": 0, "fail": 1, "error": 2}


def command(
    models: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="MODEL",
            help=".onnx files or folders, or one model and then its .mnn file. Default: those in the configuration.",
        ),
    ] = None,
    backend: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Run on this backend, named as for scan. Default: emulate the target."),
    ] = None,
    mnn: options.Release = None,
    precision: options.Precision = None,
    memory: options.Memory = None,
    converter: options.Converter = None,
    emulate: Annotated[
        bool, typer.Option("--emulate", help="Run on this CPU, with the backend's half-precision storage and sums.")
    ] = False,
    tools: running.Tools = None,
    device: running.Device = None,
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
    fp16: Annotated[bool, typer.Option("--fp16", help="Also list each tensor's range.")] = False,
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
    config: options.Config = None,
    no_config: options.NoConfig = False,
    timeout: options.Timeout = defaults.TIMEOUT,
) -> None:
    """Check that MNN computes what onnxruntime does on the target, and name the node where it doesn't."""
    from mobilediag.report.sheet import as_html
    from mobilediag.report.verify_sheet import run_sheet

    html = report_path("html", html)
    with options.progress_display() as progress:
        run = mobilediag.verify_many(
            models or (), backend=backend, mnn=mnn, precision=precision, memory=memory, converter=converter,
            emulate=emulate, tools=tools, device=device, shapes=shape, dims=dim, inputs=inputs, seed=seed,
            tolerance=tolerance, repro=repro, fp16=fp16, batch=batch, pad=pad or (), mask=mask or (), pad_by=pad_by,
            pad_value=pad_value, config=not no_config if config is None else config, timeout=timeout, outputs=[html],
            progress=progress,
        )  # fmt: skip
    for line in dict.fromkeys(f"{model.path}: {model.error}" for model in run.models if model.error):
        options.show_error(line)
    one_model = _names_one_model(models or [], run)
    if not one_model or not all(model.error for model in run.models):
        try:
            if html is not None:  # first, since a pager may hold up standard output
                write_text(html, as_html(run_sheet(run)))
        finally:
            options.show(_json(run, one_model) if output_format is running.Format.json else _text(run))
    raise typer.Exit(_EXIT_STATUS[run.verdict])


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
