"""All that `fix` changes before anything runs: the model's form, its findings and, with --static, its sizes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from mobilediag.base.phrases import listed, shape_text
from mobilediag.base.progress import Progress
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.proto import inline_functions
from mobilediag.formats.onnx.shapes import declared_type
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.fix.dequantising import dequantised
from mobilediag.operations.fix.whole_model import changes_for
from mobilediag.rewrites.engine.edit import pinned
from mobilediag.rewrites.engine.overridable import Overridable
from mobilediag.rewrites.engine.planner import unsteady_values
from mobilediag.rewrites.engine.repair import Repair, Revision, Scanner

INLINED = "The model's local functions were inlined."
# Rewrites that hold on most inputs only. Where the proof fails with them, the others are still worth having.
DOUBTFUL = {
    "finite-mask": "a finite mask changes rows that the proof's inputs close whole, as left padding does; "
    "give --inputs without such rows if the app ignores them"
}


class Rewriting(NamedTuple):
    repair: Repair  # it can rewrite the result further
    end: Revision
    notices: list[str]


def rewritten(
    scanner: Scanner, before: Revision, static: bool, progress: Progress, barred: Mapping[str, str] | None = None
) -> Rewriting:
    """`barred` names rewrites to leave out, each with the reason."""
    start, notices = _prepared(scanner, before)
    repair = Repair(scanner, start, static, progress, barred)
    end = repair.run(dequantised(repair, start))
    if not end.applied and end.scans[0].errors >= before.scans[0].errors:
        before.obstacles |= end.obstacles
        repair.start, end, notices = before, before, []
    if static and (fixed_sizes := _made_static(end.model.proto, repair.start, end, notices)) is not end.model.proto:
        repair = Repair(replace(scanner, sizes=Sizes()), repair.start, static, progress, barred)
        at_one_size = repair.scanner.scan(fixed_sizes)
        end = repair.run(replace(end, model=at_one_size.model, scans=at_one_size.scans, obstacles={}))
    return Rewriting(repair, end, notices)


def _prepared(scanner: Scanner, given: Revision) -> tuple[Revision, list[str]]:
    """The model in a form that rewrites can work on, and notices of what that took."""
    proto, notices = given.model.proto, []
    if proto.functions:
        proto = inline_functions(proto, scanner.path)[0]
        notices.append(INLINED)
    for change in changes_for(given):
        if changed := change.make(proto):
            proto = changed
            notices.append(change.notice)
    return scanner.scan(proto) if notices else given, notices


def _made_static(proto: "pb.ModelProto", start: Revision, end: Revision, notices: list[str]) -> "pb.ModelProto":
    """`proto` itself if it already takes nothing but these sizes."""
    graph, overridable = end.model.graph, Overridable(start.model)
    declared = {info.name: declared_type(info)[1] for info in proto.graph.input}
    free = [value for value in graph.inputs if value.shape is not None and declared[value.name] != value.shape]
    frozen = {name for node in start.model.graph.nodes for name in overridable.shaping(node)}
    frozen.update(name for item in end.applied for name in overridable.frozen_by(item.choice.draft))
    if free:
        sizes = [f"{axis.name}={axis.size}" for axis in start.model.free_axes]
        sizes += [f"{value.name} {shape_text(value.shape)}" for value in free if declared[value.name] is None]
        notices.append(f"--static: the result takes only {listed(sizes, len(sizes))}, and its inputs say so.")
    if frozen:
        notices.append(f"--static: the stored value is final, and no longer an input, for {listed(sorted(frozen))}.")
    if not free and not frozen:
        return proto
    steady = {*graph.inputs, *graph.outputs} - unsteady_values(end.model)
    return pinned(proto, {value.name: value.shape for value in steady}, frozen)
