"""What the commands that run a model share on the command line."""

from importlib import import_module
from typing import Any

from mobilediag.base import defaults
from mobilediag.base.files import write_text
from mobilediag.cli import options
from mobilediag.cli.options import option, show, together
from mobilediag.cli.report_files import report_path

engine = together(
    option("--tools", metavar="DIR", help="Run through MNN's ModuleBasic.out in this folder, not its wheel."),
    option(
        "--device", metavar="SERIAL", help="Run --tools on this Android phone, through adb; `any` for the only one."
    ),
)
seed = option("--seed", metavar="N", default=defaults.SEED, help="The seed for inputs that are not given.")
timed = together(
    options.backend(default=defaults.TIMED_BACKEND, help="cpu (the default), or a GPU backend that the engine has."),
    options.modes,
    engine,
    options.sizes,
    options.inputs,
    seed,
    option("--threads", metavar="N", type=int, help="CPU threads. Default: the cores, up to 4."),
    option("--warmup", metavar="N", default=defaults.WARMUP, help="Runs to discard before timing."),
    option("--runs", metavar="N", default=defaults.RUNS, help="Runs to time."),
    options.output_format(),
    options.html,
    options.timeout,
)


def guarded_html(html: str | None, **files: Any) -> str | None:
    """Where the HTML report goes. `files` are the run's others, as `guard_outputs` takes them."""
    if html is None:
        return None
    from mobilediag.operations.outputs import guard_outputs

    path = report_path("html", html)
    guard_outputs(reports=[path], **files)
    return path


def report(command: str, result: object, output_format: str, html: str | None) -> None:
    from mobilediag.report.json_report import to_json
    from mobilediag.report.sheet import as_html, as_text

    sheet = import_module(f"mobilediag.report.{command}_sheet").sheet(result)
    try:
        if html is not None:  # first, since a pager may hold up standard output
            write_text(html, as_html(sheet))
    finally:
        show(to_json(**vars(result)) if output_format == "json" else as_text(sheet))
