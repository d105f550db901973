"""An analysis as the plain data that reports show."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from heapq import nlargest
from itertools import groupby

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import command_line
from mobilediag.formats.onnx.proto import text
from mobilediag.formats.onnx.provenance import module_of
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.plan import Loop, Raster
from mobilediag.ir.source import SourceModel, Value
from mobilediag.operations.scan.startup import startup_summary
from mobilediag.operations.scan.surroundings import attach_surroundings
from mobilediag.results import Breakdown, Finding, LoopRow, ModelResult, RasterRow, Share, Stretch, TensorInfo
from mobilediag.target.words import input_words, option_words, path_word

_MOST_SHARES = 8
_LAYER_NUMBER = re.compile(r"(?<=\.)\d+(?=\.|$)")


def summarise(analysis: Analysis, findings: list[Finding], inputs_file: str = "") -> ModelResult:
    model, target, origins = analysis.model, analysis.target, _Origins(analysis)
    failed = any(finding.severity == "error" for finding in findings)
    result = ModelResult(model.path, "fail" if failed else "pass", target, findings=findings)
    result.inputs, result.outputs = list(map(_info, model.graph.inputs)), list(map(_info, model.graph.outputs))
    result.free_axes, result.inputs_file = model.free_axes, inputs_file
    if isinstance(model, SourceModel):
        result.format = "onnx"
        result.producer = f"{text(model.proto.producer_name)} {text(model.proto.producer_version)}".strip()
        result.fix_command = _fix_command(analysis, model, inputs_file)
    else:
        result.format, result.producer = "mnn", model.producer

    costs = analysis.costs
    for command, cost in costs.items():
        if isinstance(command, Raster):
            op_type, module = origins.of(command.op)
            shape = command.output.shape or ()
            result.rasters.append(
                RasterRow(
                    command.regions, command.nodes, op_type, command.name, shape, cost.launches, cost.buffers, module,
                    command.exact,
                )
            )  # fmt: skip
        elif isinstance(command, Loop):
            op_type, module = origins.of(command.op)
            result.loops.append(
                LoopRow(
                    command.iterations, command.commands, command.nodes, op_type, command.name, command.kind,
                    cost.launches, bool(cost.refusal), module,
                )
            )  # fmt: skip
    shares = origins.shares(analysis)
    _add_preparation(analysis, shares)
    result.totals, result.startup = analysis.totals, startup_summary(analysis)
    result.stretches = list(origins.stretches(analysis)) if result.totals.on_cpu else []
    result.modules = tuple(dict.fromkeys(origins.module(name) for name in shares))
    result.breakdowns = [origins.breakdown(analysis, shares)]
    # Regions that only older releases make don't show in the target's totals.
    explosions = (finding.releases for finding in findings if finding.unit == "regions" and finding.releases)
    if other := next((hit[-1] for hit in explosions if target.mnn not in hit), None):
        older = analysis.on_release(other)
        result.breakdowns.append(origins.breakdown(older, origins.shares(older)))
    for place in (place for finding in findings for place in finding.places if place.node in shares):
        place.launches = shares[place.node].launches
    attach_surroundings(analysis, findings)
    return result


def _add_preparation(analysis: Analysis, shares: Mapping[str, Share]) -> None:
    """Memory and start-up are given for the target's release alone."""
    for command, size in analysis.memory.shares.items():
        shares[command.op.origin].session_bytes += size
    for command, work in analysis.preparation.by_command.items():
        shares[command.op.origin].programs += work.programs
        shares[command.op.origin].trials += work.trials


def _info(tensor: Value | Tensor) -> TensorInfo:
    return TensorInfo(tensor.name, tensor.shape, tensor.dtype, tensor.layout if isinstance(tensor, Tensor) else "")


def _fix_command(analysis: Analysis, model: SourceModel, inputs_file: str) -> str:
    path = path_word(model.path)
    words = ["mobilediag", "fix", path, "-o", f"{os.path.splitext(path)[0]}.fixed.onnx", *option_words(analysis.target)]
    given = {name for axis in model.free_axes if not axis.assumed for name, _ in axis.places}
    given |= {text(info.name) for info in model.proto.graph.input if not info.type.tensor_type.HasField("shape")}
    shapes = {name: shape for name, shape in analysis.input_shapes.items() if name in given}
    return command_line(words + input_words(inputs_file, shapes))


class _Origins:
    """The op type and the module of each node to blame, as the user's file has them."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._known: dict[str, tuple[str, str]] = {}

    def of(self, op: Op) -> tuple[str, str]:
        name = op.origin
        if name not in self._known:
            node = self._analysis.node_of(op)
            self._known[name] = (node.op_type, module_of(name, node.proto)) if node else (op.type, module_of(op.name))
        return self._known[name]

    def module(self, name: str) -> str:
        return self._known[name][1]

    def stretches(self, analysis: Analysis) -> Iterator[Stretch]:
        for on_cpu, commands in groupby(analysis.costs, lambda command: bool(analysis.costs[command].refusal)):
            ops = [command.op for command in commands]
            op_types = tuple(dict.fromkeys(self.of(op)[0] for op in ops)) if on_cpu else ()
            yield Stretch(on_cpu, len(ops), ops[0].origin, op_types)

    def shares(self, analysis: Analysis) -> dict[str, Share]:
        shares: dict[str, Share] = {}
        for command, cost in analysis.costs.items():
            name = command.op.origin
            share = shares.get(name) or shares.setdefault(name, Share(name, op_type=self.of(command.op)[0]))
            share.regions += command.regions if isinstance(command, Raster) else 0
            share.launches += cost.launches
            share.flops += analysis.flops[command]
        return shares

    def breakdown(self, analysis: Analysis, nodes: Mapping[str, Share]) -> Breakdown:
        modules: dict[str, Share] = {}
        for node in nodes.values():
            name = _LAYER_NUMBER.sub("*", self.module(node.name))
            module = modules.get(name) or modules.setdefault(name, Share(name))
            module.regions += node.regions
            module.launches += node.launches
            module.flops += node.flops
            module.session_bytes += node.session_bytes
            module.programs += node.programs
            module.trials += node.trials
        totals = analysis.totals
        regions, launches, flops = totals.regions or 1, totals.launches or 1, totals.flops or 1

        def weight(share: Share) -> float:
            # Arithmetic is what a model is for, so it ranks below the copies and launches that it may do without.
            return share.regions / regions + share.launches / launches + share.flops / flops / 2

        def largest(shares: Iterable[Share]) -> list[Share]:
            return nlargest(_MOST_SHARES, filter(weight, shares), weight)

        return Breakdown(
            analysis.target.mnn, totals.regions, totals.launches, totals.buffers, totals.on_cpu,
            largest(nodes.values()), largest(modules.values()), totals.flops, list(modules.values()),
        )  # fmt: skip
