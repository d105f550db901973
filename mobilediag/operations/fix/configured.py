"""The model as the options and the project's configuration describe it, so that `fix` sees what `scan` saw."""

from mobilediag.analysis import Analysis
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.loading import analyse
from mobilediag.operations.options import Options
from mobilediag.rewrites.engine.repair import Scanner
from mobilediag.runtime.runs import Feeds


def configured(path: str, options: Options, given: Feeds) -> tuple[Scanner, Analysis, list[str]]:
    """A scanner for every target, the model's analysis on the first, and notices."""
    model = options.for_model(path)
    targets = tuple(model.targets)

    def scanned(sizes: Sizes) -> tuple[Scanner, Analysis]:
        return Scanner(path, sizes, targets, model.thresholds), analyse(path, targets[0], sizes, model.thresholds)

    with options.configured_sizes_named():
        (scanner, analysis), _ = model.at_inputs(given, scanned)
    notices = list(dict.fromkeys(notice for said in model.targets.values() for notice in said))
    if options.project.path:
        notices.append(f"Settings were read from {options.project.path}.")
    return scanner, analysis, notices
