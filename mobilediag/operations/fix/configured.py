"""The model as the options and the project's configuration describe it, so that `fix` sees what `scan` saw."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata

from mobilediag.base.progress import Progress
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.ir.source import SourceModel
from mobilediag.operations.options import Options
from mobilediag.operations.scan.observe import observed_in
from mobilediag.rewrites.engine.repair import Scanner
from mobilediag.runtime.runs import Feeds
from mobilediag.target import Target, releases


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
    targets = tuple(settings.targets)
    if older := _on_installed_release(targets):
        notices.append(f"The installed MNN is {older[0].mnn}, so the result must suit that release too.")
    return Scanner(path, sizes, (*targets, *older), settings.thresholds, observed), model, notices


def _on_installed_release(targets: Sequence[Target]) -> list[Target]:
    """A target that names no release stands for the newest, but it is the installed one that converts the result."""
    try:
        installed, _ = releases.resolve(metadata.version("MNN"))
    except (metadata.PackageNotFoundError, MobilediagError):  # the proof says what is wrong with it
        return []
    unnamed = (target for target in targets if not target.pinned and target.mnn != installed)
    return [each for each in (replace(target, mnn=installed, pinned=True) for target in unnamed) if each not in targets]
