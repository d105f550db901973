"""What to say of values that are past the tolerance, and still pass."""

from collections.abc import Iterator, Sequence

from mobilediag.analysis import Analysis
from mobilediag.base.phrases import listed
from mobilediag.ir.source import Node
from mobilediag.run_results import Comparison


def excuses(analysis: Analysis, outputs: Sequence[Comparison]) -> Iterator[str]:
    if not (excused := [f"{output.rounded:,} of {output.name}" for output in outputs if output.rounded]):
        return
    gelus = list(_approximated_gelus(analysis))
    causes = "rounding, a tie or MNN's tanh approximation of GELU" if gelus else "rounding or a tie"
    yield f"Some values differ only as far as {causes} explains: {listed(excused)}."
    if any(node.op_type == "Erf" for node in gelus):  # the option doesn't reach ONNX's own Gelu
        yield 'With --converter "--useGeluApproximation 0" the GELU stays exact. Scan for what that costs.'


def _approximated_gelus(analysis: Analysis) -> Iterator[Node]:
    """The Erf or Gelu of each exact GELU that the converter replaces."""
    nodes = analysis.source.nodes if analysis.source else {}
    for op in analysis.graph.walk():
        if op.type == "UnaryOp" and op.params.get("opType") == "GELU":
            for node in filter(None, map(nodes.get, op.nodes)):
                if node.op_type in ("Erf", "Gelu") and node.attrs.get("approximate") != "tanh":
                    yield node
