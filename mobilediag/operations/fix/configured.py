"""The model as the options and the project's configuration describe it, so that `fix` sees what `scan` saw."""

from dataclasses import replace

from mobilediag.analysis import Analysis
from mobilediag.errors import MobilediagError
from mobilediag.ir.sizes import SizeError, Sizes
from mobilediag.operations.loading import analyse, sized_by
from mobilediag.operations.options import Options
from mobilediag.rewrites.engine.repair import Scanner
from mobilediag.runtime.runs import Feeds


def configured(path: str, options: Options, given: Feeds) -> tuple[Scanner, Analysis, list[str]]:
    """A scanner for every target, the model's analysis on the first, and notices."""
    with sized_by(given, options.sizes) as asked:
        model = replace(options, sizes=asked).for_model(path)
        targets = tuple(model.targets)

        def scanned(sizes: Sizes) -> tuple[Scanner, Analysis]:
            return Scanner(path, sizes, targets, model.thresholds), analyse(path, targets[0], sizes, model.thresholds)

        try:
            (scanner, analysis), _ = model.at_sizes(scanned)
        except SizeError as error:
            if error.name in (*asked.shapes, *asked.dims):
                raise
            raise MobilediagError(f"{options.project.path} {error.problem}", path) from None
    notices = list(dict.fromkeys(notice for said in model.targets.values() for notice in said))
    if options.project.path:
        notices.append(f"Settings were read from {options.project.path}.")
    return scanner, analysis, notices
