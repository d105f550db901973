"""Changes to the model as a whole, which come before any rewrite of a node."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import NamedTuple

from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.opsets import standard_opset, upgraded
from mobilediag.formats.onnx.proto import all_graphs
from mobilediag.rewrites import actionable
from mobilediag.rewrites.engine.opsets import OLDEST_OPSET
from mobilediag.rewrites.engine.repair import Revision


class Change(NamedTuple):
    make: Callable[["pb.ModelProto"], "pb.ModelProto | None"]
    notice: str


def _with_distinct_names(model: "pb.ModelProto") -> "pb.ModelProto":
    renamed = deepcopy(model)
    _, *bodies = all_graphs(renamed.graph)
    for number, body in enumerate(bodies):
        body.name = f"{body.name}_{number}"
    return renamed


def _with_constant_nodes(model: "pb.ModelProto") -> "pb.ModelProto | None":
    """An Identity gives each stored output, whose contents may then stay in the file."""
    copy = deepcopy(model)
    given = {info.name for info in copy.graph.output} - {info.name for info in copy.graph.input}
    for tensor in (each for each in copy.graph.initializer if each.name in given):
        output, tensor.name = tensor.name, f"{tensor.name} (stored)"
        copy.graph.node.add(op_type="Identity", input=[tensor.name], output=[output])
    return copy if copy.graph.node else None


def _at_least(opset: int, model: "pb.ModelProto") -> "pb.ModelProto | None":
    return upgraded(model, opset) if standard_opset(model) < opset else None


def _to_opset(opset: int, why: str) -> Change:
    return Change(partial(_at_least, opset), f"The model was converted to opset {opset}, {why}.")


# For the faults whose records say `cured_whole`.
CURES = {
    "computed-upsample": _to_opset(11, "whose Resize MNN reads with computed scales too"),
    "roi-opset-10": _to_opset(16, "in which a RoiAlign can say that its boxes are not shifted"),
    "shared-branch-name": Change(_with_distinct_names, "Each branch and loop body was given a name of its own."),
}


def changes_for(given: Revision) -> Iterator[Change]:
    kinds = {finding.kind for scan in given.scans for finding in scan.findings}
    yield from (change for kind, change in CURES.items() if kind in kinds)
    if not given.model.proto.graph.node:
        yield Change(_with_constant_nodes, "An Identity now gives each stored output, since MNN needs a node.")
    if any(actionable(scan.findings) for scan in given.scans):
        yield _to_opset(OLDEST_OPSET, "the oldest in which rewrites are written")
