"""The model as the options and the project's configuration describe it, so that `fix` sees what `scan` saw."""

from mobilediag.base.progress import Progress
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.ir.source import SourceModel
from mobilediag.operations.options import Options
from mobilediag.operations.scan.observe import observed_in
from mobilediag.rewrites.engine.repair import Scanner
from mobilediag.runtime.runs import Feeds


def configured(
    path: str, options: Options, given: Feeds, timeout: float, progress: Progress
) -> tuple[Scanner, SourceModel, list[str]]:
    """A scanner for every target, the model, and notices."""
    settings, observed = options.for_model(path), None
    with options.configured_sizes_named():
        (sizes, model), _ = settings.at_inputs(given, lambda sizes: (sizes, read_onnx(path, sizes)))
    notices = list(dict.fromkeys(notice for said in settings.targets.values() for notice in said))
    if options.project.path:
        notices.append(f"Settings were read from {options.project.path}.")
    try:
        if given and (observed := observed_in(model, sizes, given, timeout, progress)):
            model = read_onnx(path, sizes, observed=observed)
    except MobilediagError as error:  # --dry-run and --no-proof serve models that can't run
        notices.append(f"The shapes that depend on data stay unknown: {error.cause}")
    return Scanner(path, sizes, tuple(settings.targets), settings.thresholds, observed), model, notices
