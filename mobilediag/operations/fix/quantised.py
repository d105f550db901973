"""A quantised model that MNN gets wrong anywhere is dequantised as a whole, and proved within its own rounding."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import count
from math import prod

from mobilediag.checks import is_about_cost
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.proto import all_graphs
from mobilediag.ir.source import SourceModel
from mobilediag.results import Finding
from mobilediag.rewrites import actionable
from mobilediag.rewrites.dequantise import REWRITE, STAGES
from mobilediag.rewrites.engine.choose import Choice, Chooser
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import qualified_type
from mobilediag.rewrites.engine.emit import attribute
from mobilediag.rewrites.engine.overridable import Overridable
from mobilediag.rewrites.engine.repair import Applied, Repair, Revision
from mobilediag.rewrites.engine.samples import Samples
from mobilediag.target import Target

_DYNAMIC = frozenset({"DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM"})


def _causes(revision: Revision) -> Iterator[tuple[str, Finding, Target]]:
    for scan in revision.scans:
        for finding in (each for each in actionable(scan.findings) if not is_about_cost(each.rule)):
            for node in filter(None, map(revision.model.nodes.get, finding.nodes)):
                if REWRITE in Chooser.rewrites(node, finding):
                    yield node.name, finding, scan.analysis.target


def dequantised(repair: Repair, revision: Revision) -> Revision:
    """Ops that MNN gets right go too: the converter folds them only with their neighbours, and no GPU has them."""
    causes = {name: (finding, target) for name, finding, target in _causes(revision)}
    if not causes:
        return revision
    first = next(iter(causes.values()))
    for stage in STAGES:
        samples, overridable, batch = Samples(revision.model), Overridable(revision.model), []
        for node in revision.model.graph.walk():
            if node.live and qualified_type(node) in stage:
                try:
                    draft = REWRITE.drafted(samples, node)
                except DeclinedError:
                    continue  # the rounds that follow give the reason
                if repair.static or not overridable.frozen_by(draft):
                    origin = repair.origin(revision, node)
                    finding, target = causes.get(origin.name, first)
                    place = revision.analysis.place(node)
                    batch.append(Applied(finding, place, Choice(REWRITE.name, draft, 0), origin, target))
        revision = (batch and repair.applied(revision, batch)) or revision
    return revision


def is_dequantised(applied: Sequence[Applied]) -> bool:
    return any(item.choice.rewrite == REWRITE.name for item in applied)


def requantising(applied: Sequence[Applied]) -> tuple[str, ...]:
    """The converter's options that make the file small again. Fewer bits would round 4-bit weights a second time."""
    return ("--weightQuantBits", "8") if is_dequantised(applied) else ()


def dithered(model: SourceModel, seed: int) -> "pb.ModelProto":
    """A copy that moves each activation by up to half a step before it quantises it, so that it rounds otherwise."""
    proto, serials = deepcopy(model.proto), count()
    uniform = {
        node.outputs[0].name
        for node in model.graph.walk()
        if node.op_type == "QuantizeLinear" and not node.outputs[0].constant
        if (scale := node.input(1)) and prod(scale.shape or ()) == 1
    }
    nodes: list[pb.NodeProto] = []

    def add(op_type: str, *inputs: str, results: int = 1, **attrs: float) -> Sequence[str]:
        names = [f"mobilediag/dither{next(serials)}" for _ in range(results)]
        attributes = [attribute(*item) for item in attrs.items()]
        nodes.append(pb.NodeProto(op_type=op_type, input=inputs, output=names, attribute=attributes))
        return names

    for graph in reversed(list(all_graphs(proto.graph))):  # bodies first, since their owners are copied
        nodes.clear()
        for node in map(deepcopy, graph.node):
            if node.op_type in _DYNAMIC or uniform.intersection(node.output):
                x = node.input[0]
                step = add("DynamicQuantizeLinear", x, results=3)[1] if node.op_type in _DYNAMIC else node.input[1]
                noise = add("RandomUniformLike", x, low=-0.5, high=0.5, seed=float(seed * 10_000 + next(serials)))
                node.input[0] = add("Add", x, *add("Mul", *noise, step))[0]
            nodes.append(node)
        del graph.node[:]
        graph.node.extend(nodes)
    return proto
