"""An analysis as the plain data that reports show."""

from mobilediag.analysis import Analysis
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.plan import Loop, Raster
from mobilediag.ir.source import SourceModel, Value
from mobilediag.read.onnx_proto import text
from mobilediag.read.provenance import module_of
from mobilediag.results import Finding, LoopRow, ModelResult, RasterRow, TensorInfo, Totals


def summarise(analysis: Analysis, findings: list[Finding]) -> ModelResult:
    model = analysis.model
    failed = any(finding.severity == "error" for finding in findings)
    result = ModelResult(model.path, "fail" if failed else "pass", analysis.target, findings=findings)
    result.inputs, result.outputs = list(map(_info, model.graph.inputs)), list(map(_info, model.graph.outputs))
    result.free_axes = model.free_axes
    if isinstance(model, SourceModel):
        result.format, nodes = "onnx", len(model.nodes)
        result.producer = f"{text(model.proto.producer_name)} {text(model.proto.producer_version)}".strip()
    else:
        result.format, result.producer, nodes = "mnn", model.producer, sum(1 for _ in model.graph.walk())

    costs = analysis.costs
    for command, cost in costs.items():
        if isinstance(command, Raster):
            op_type, module = _origin(analysis, command.op)
            shape = command.output.shape or ()
            result.rasters.append(
                RasterRow(
                    command.regions, command.nodes, op_type, command.name, shape, cost.launches, cost.buffers, module,
                    command.exact,
                )
            )  # fmt: skip
        elif isinstance(command, Loop):
            op_type, module = _origin(analysis, command.op)
            result.loops.append(
                LoopRow(
                    command.iterations, command.commands, command.nodes, op_type, command.name, command.kind,
                    cost.launches, bool(cost.refusal), module,
                )
            )  # fmt: skip
    result.totals = Totals(
        regions=sum(row.regions for row in result.rasters),
        rasters=len(result.rasters),
        launches=sum(cost.launches for cost in costs.values()),
        loops=len(result.loops),
        buffers=sum(cost.buffers for cost in costs.values()),
        on_cpu=sum(bool(cost.refusal) for cost in costs.values()),
        nodes=nodes,
        unanalysed=len({skipped.op.nodes[:1] or skipped.op for skipped in analysis.plan.skipped}),
    )
    return result


def _info(tensor: Value | Tensor) -> TensorInfo:
    return TensorInfo(tensor.name, tensor.shape, tensor.dtype, tensor.layout if isinstance(tensor, Tensor) else "")


def _origin(analysis: Analysis, op: Op) -> tuple[str, str]:
    node = analysis.node_of(op)
    return (node.op_type, module_of(node.name, node.proto)) if node else (op.type, module_of(op.name))
