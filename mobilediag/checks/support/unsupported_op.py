"""Ops that MNN's converter refuses or its runtime lacks. Forms of an op that it lacks are faults' records."""

from collections.abc import Iterator
from functools import partial

from mobilediag.analysis import Analysis
from mobilediag.checks.faults.record import NO_FILE, UNQUANTISED
from mobilediag.checks.upgrades import reach
from mobilediag.ir.graph import Op
from mobilediag.ir.source import Node, SourceModel
from mobilediag.results import Finding, Place, Suggestion
from mobilediag.target.releases import limit

RULE = "unsupported-op"
_QUANTISED = frozenset({"ConvInteger", "MatMulInteger", "MatMulNBits", "QLinearConv", "QLinearMatMul"})
_STANDARD_OPS = Suggestion("Export without graph optimisers or custom ops, or compute this step outside the model.")


def check(analysis: Analysis) -> Iterator[Finding]:
    yield from _optional_ops(analysis)
    if analysis.source:
        yield from _local_functions(analysis, analysis.source)
        if not analysis.source.proto.graph.node:
            yield _without_nodes(analysis)
        if not any(is_refused(op_type, analysis.target.mnn) for op_type in analysis.op_types):
            return
    left_over = {node for op in analysis.graph.walk() if op.unknown for node in op.nodes}
    for node in analysis.nodes:
        if isinstance(node, Op):
            yield from _op_findings(analysis, node)
        elif node.op_type != "MatMulInteger" or node.name in left_over:  # else fused with its quantisation
            yield from _node_findings(analysis, node)


def is_refused(op_type: str, release: str) -> bool:
    return op_type not in limit("onnx_ops", release)


def _without_nodes(analysis: Analysis) -> Finding:
    return Finding(
        RULE,
        "error",
        "MNN's converter refuses a graph without nodes.",
        cost=NO_FILE,
        releases=analysis.target.judged_releases,
        suggestion=Suggestion("Pass its outputs through Identity nodes, as `mobilediag fix` does for stored ones."),
    )


def _local_functions(analysis: Analysis, source: SourceModel) -> Iterator[Finding]:
    for name, op_type in source.function_calls.items():
        if is_refused(op_type, analysis.target.mnn):
            yield Finding(
                RULE,
                "error",
                "MNN's converter doesn't expand the model's local functions.",
                [Place(name, op_type)],
                cost=NO_FILE,
                releases=analysis.target.judged_releases,
                suggestion=Suggestion(
                    "Inline them, as `mobilediag fix` does.",
                    pytorch="model = onnx.inliner.inline_local_functions(model)",
                ),
            )


def _node_findings(analysis: Analysis, node: Node) -> Iterator[Finding]:
    if is_refused(node.op_type, analysis.target.mnn):
        hit, upgrade = reach(analysis.target, partial(is_refused, node.op_type))
        yield Finding(
            RULE,
            "error",
            f"MNN doesn't support {node.op_type}.",
            [analysis.place(node, detail=f"from the domain {node.domain}" if node.domain else "")],
            cost=NO_FILE,
            releases=hit,
            suggestion=UNQUANTISED if node.op_type in _QUANTISED else _STANDARD_OPS,
            upgrade=upgrade,
        )


def _op_findings(analysis: Analysis, op: Op) -> Iterator[Finding]:
    target = analysis.target
    if op.type in limit("missing_ops", target.mnn) or (op.type == "Extra" and not op.params.get("info")):
        hit, upgrade = reach(target, lambda release: op.type == "Extra" or op.type in limit("missing_ops", release))
        yield Finding(
            RULE,
            "error",
            f"MNN {target.mnn} has no op {op.params.get('type') if op.type == 'Extra' else op.type}.",
            [analysis.place(op)],
            cost="No session can be created for the model.",
            releases=hit,
            suggestion=Suggestion("Convert the model again, with the release that the app links."),
            upgrade=upgrade,
        )


def _optional_ops(analysis: Analysis) -> Iterator[Finding]:
    """Those of a .mnn file, and those that the converter's options would put into one."""
    target = analysis.target
    for op_type, option in limit("optional_ops", target.mnn).items():
        if ops := analysis.ops_by_type.get(op_type):
            yield Finding(
                RULE,
                "error",
                f"A default build of MNN leaves out {op_type}.",
                list(map(analysis.place, ops)),
                cost="Without it, no session can be created for the model.",
                releases=reach(target, partial(_is_optional, op_type))[0],
                suggestion=Suggestion(f"Build MNN with -D{option}=ON, and then ignore this finding.", owner="app"),
            )


def _is_optional(op_type: str, release: str) -> bool:
    return op_type in limit("optional_ops", release)
