"""The model as the options and the project's configuration describe it, so that `fix` sees what `scan` saw."""

from mobilediag.analysis import Analysis, Thresholds
from mobilediag.errors import MobilediagError
from mobilediag.gate.config import Config, Settings, chosen_targets, merged_thresholds
from mobilediag.ir.sizes import SizeError, Sizes
from mobilediag.operations.loading import analyse, sized_by
from mobilediag.operations.scan.job import Layer, with_layered_sizes
from mobilediag.rewrites.engine.repair import Scanner
from mobilediag.runtime.runs import Feeds
from mobilediag.target import parse_target


def configured(
    path: str, project: Config, backend: str | None, mnn: str | None, sizes: Sizes, given: Feeds,
    thresholds: Thresholds | None,
) -> tuple[Scanner, Analysis, list[str]]:  # fmt: skip
    """A scanner for every target, the model's analysis on the first, and notices."""
    settings = project.settings_for(path)
    parsed = [parse_target(*options) for options in chosen_targets(settings, backend, mnn)]
    targets = tuple(target for target, _ in parsed)
    notices = list(dict.fromkeys(notice for _, said in parsed for notice in said))
    if project.path:
        notices.append(f"Settings were read from {project.path}.")
    limits = merged_thresholds([*settings, Settings(thresholds=thresholds or {})])

    def scanned(bound: Sizes) -> tuple[Scanner, Analysis]:
        analysis = analyse(path, targets[0], bound, limits)
        return Scanner(path, bound, targets, analysis.overrides), analysis

    with sized_by(given, sizes) as asked:
        try:
            layers = [*map(Layer.of, settings), Layer(asked, shared=False)]
            (scanner, analysis), _ = with_layered_sizes(path, layers, scanned)
        except SizeError as error:
            if error.name in (*asked.shapes, *asked.dims):
                raise
            raise MobilediagError(f"{project.path} {error.problem}", path) from None
    return scanner, analysis, notices
