"""`diff`: what changed between two models, or for one model between two releases."""

import os
from collections.abc import Iterator
from functools import partial
from heapq import nlargest

from mobilediag.analysis import Thresholds
from mobilediag.base import defaults
from mobilediag.base.files import PathArg
from mobilediag.base.grouping import grouped_by
from mobilediag.base.progress import Progress, silent
from mobilediag.base.rule_pages import all_rules
from mobilediag.diff_results import DiffResult, FindingChange, ModuleChange, TargetDiff, TotalChange
from mobilediag.errors import MobilediagError
from mobilediag.gate.baseline import PlaceChange, changes_since
from mobilediag.gate.baseline_file import records
from mobilediag.gate.judge import Ignores, judge
from mobilediag.ir.sizes import DimsArg, ShapesArg
from mobilediag.operations.options import ModelOptions, SizeName, parse_options
from mobilediag.operations.scan import Extras, scan_target
from mobilediag.results import SEVERITIES, Finding, ModelResult
from mobilediag.target import ConverterArg, Target, parse_target

_MOST_MODULES = 5


def diff(
    old: PathArg,
    new: PathArg | None = None,
    *,
    backend: str | None = None,
    mnn: str | None = None,
    to_mnn: str | None = None,
    precision: str | None = None,
    memory: str | None = None,
    converter: ConverterArg = None,
    shapes: ShapesArg = None,
    dims: DimsArg = None,
    thresholds: Thresholds | None = None,
    config: PathArg | bool = False,
    progress: Progress = silent,
) -> DiffResult:
    """Compare `old` with `new`; or, with `to_mnn`, the release `mnn` with that one.

    It fails for an error that is new or grew, and for a broken budget. `config` is a file, or True for the nearest:
    what it says of `new` holds for both models. Raises MobilediagError if a file or an option is at fault.
    """
    if new is None and to_mnn is None:
        raise MobilediagError("give a second model, or two releases with --mnn and --to-mnn")
    target_options = {"backend": backend, "mnn": mnn, "precision": precision, "memory": memory, "converter": converter}
    options = parse_options(config, shapes, dims, thresholds, **target_options)
    newer = options.for_model(os.fspath(old if new is None else new), shared=True)
    later, notices = parse_target(mnn=to_mnn)
    compared = []
    for target in newer.targets:
        if to_mnn is not None and not target.pinned:
            raise MobilediagError("--to-mnn needs --mnn, the release to compare it with")
        before, lacking = _scanned(newer._replace(path=os.fspath(old)), target, target, progress)
        after, also_lacking = _scanned(newer, target, target.on_release(later.mnn) if to_mnn else target, progress)
        for option, name in lacking & also_lacking & set(newer.size_sources[-1].names):
            raise MobilediagError(f"{option} names {name!r}, which neither model has")
        after.notices += notices
        for result in (before, after):
            # The old file is often a copy under another name, so the ignores for the new one hold for it too.
            named, result.path = result.path, newer.path
            judge(result, Ignores(options.project.ignores), None, defaults.FAIL_ON)
            result.path, result.config = named, options.project.path
        compared.append(_compared(before, after))
    passes = all(each.verdict == "pass" for each in compared)
    return DiffResult(os.fspath(old), newer.path, "pass" if passes else "fail", compared)


def _scanned(
    model: ModelOptions, configured: Target, target: Target, progress: Progress
) -> tuple[ModelResult, frozenset[SizeName]]:
    progress(f"Scanning {model.path} for MNN {target.mnn}")
    model = model._replace(targets={target: model.targets[configured]})
    return model.at_sizes(partial(scan_target, model, target, Extras(False, False, None, defaults.TIMEOUT), progress))


def _compared(before: ModelResult, after: ModelResult) -> TargetDiff:
    changes = sorted(_finding_changes(before, after), key=lambda each: SEVERITIES.index(each.severity))
    fails = any(change.severity == "error" and change.change in ("new", "grew") for change in changes)
    over_budget = any(not all_rules()[finding.rule].acceptable for finding in after.findings)
    totals = [
        TotalChange(name, before.quantities[name], amount, _module_changes(name, before, after))
        for name, amount in after.quantities.items()
    ]
    return TargetDiff("fail" if fails or over_budget else "pass", before, after, changes, totals)


def _finding_changes(before: ModelResult, after: ModelResult) -> Iterator[FindingChange]:
    earlier = list(records(before))
    owners = {id(record): finding for finding, _, record in earlier}

    def finding_of(changed: PlaceChange) -> Finding:
        return changed.finding or owners[id(changed.record)]

    changes = changes_since(after, [record for _, _, record in earlier])
    for places in grouped_by(lambda each: (each.change.kind, id(finding_of(each))), changes).values():
        change, finding = places[0].change, finding_of(places[0])
        nodes = list(dict.fromkeys(each.record.node for each in places if each.record.node))
        yield FindingChange(
            change.kind, finding.rule, finding.kind, finding.severity, finding.message, nodes, change.detail
        )


def _module_changes(quantity: str, before: ModelResult, after: ModelResult) -> list[ModuleChange]:
    old, new = (
        {share.name: getattr(share, quantity, 0) for share in result.breakdowns[0].every_module}
        for result in (before, after)
    )
    if any(old) != any(new):  # only one file records modules, so every one would seem to have come or gone
        return []
    changes = [ModuleChange(name, old.get(name, 0), new.get(name, 0)) for name in old | new]
    changed = [change for change in changes if change.before != change.after]
    return nlargest(_MOST_MODULES, changed, lambda change: abs(change.after - change.before))
