"""What lies around each place of a finding: for its drawing, and to know it again after a re-export."""

from collections import Counter
from collections.abc import Iterator, Sequence

from mobilediag.analysis import Analysis
from mobilediag.base.rule_pages import all_rules
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.nodes import AnyNode, AnyValue, operands
from mobilediag.ir.source import Value
from mobilediag.operations.scan.operands import operands_of
from mobilediag.results import Finding, Neighbour, Neighbourhood

_MOST_NEIGHBOURS = 3  # on each side: what fits a phone
_MOST_DRAWABLE = 256  # places of one finding; a report draws the first that no baseline accepts


def attach_surroundings(analysis: Analysis, findings: Sequence[Finding]) -> None:
    if not findings:
        return
    from hashlib import sha256  # which loads OpenSSL

    graph, seen = _UserGraph(analysis), Counter[tuple[str, ...]]()
    for finding in findings:
        for index, place in enumerate(finding.places):
            if node := graph.nodes.get(place.node):
                place.between = graph.between(node)
                place.operands = operands_of(node) if all_rules()[finding.rule].compares_operands else ""
                place.neighbourhood = graph.neighbourhood(node) if index < _MOST_DRAWABLE else None
            traits = finding.rule, place.op_type, place.module, place.between
            seen[traits] += 1
            place.key = sha256(ascii((traits, seen[traits])).encode()).hexdigest()[:16]


def _op_type(node: AnyNode) -> str:
    """Without the domain, as baselines hold it."""
    return node.type if isinstance(node, Op) else node.op_type


class _UserGraph:
    """The graph of the file that the user gave, whichever its type."""

    def __init__(self, analysis: Analysis) -> None:
        self.outputs: set[AnyValue] = set(analysis.model.graph.outputs)
        ops = [] if analysis.source else list(analysis.graph.walk())
        self.nodes: dict[str, AnyNode] = {**analysis.source.nodes} if analysis.source else {op.origin: op for op in ops}
        self._producers = {tensor: op for op in ops for tensor in op.outputs}
        self._consumers: dict[Tensor, list[Op]] = {}
        for op in ops:
            for tensor in op.inputs:
                self._consumers.setdefault(tensor, []).append(op)

    def between(self, node: AnyNode) -> str:
        """`Add, input > MatMul`. Constants are left out, since exporters fold them differently."""
        before = {self._producer(value).op_type for value in node.inputs if value and not value.constant}
        after = {_op_type(reader) if reader else "output" for _, reader in self._readers(node)}
        return f"{', '.join(sorted(before))} > {', '.join(sorted(after))}".strip()

    def neighbourhood(self, node: AnyNode) -> Neighbourhood:
        inputs, readers = operands(node), list(self._readers(node))
        return Neighbourhood(
            tuple(self._producer(value, further=True) for value in inputs[:_MOST_NEIGHBOURS]),
            tuple(self._consumer(*reader, further=True) for reader in readers[:_MOST_NEIGHBOURS]),
            max(len(inputs) - _MOST_NEIGHBOURS, 0),
            max(len(readers) - _MOST_NEIGHBOURS, 0),
        )

    def _readers(self, node: AnyNode) -> Iterator[tuple[AnyValue, AnyNode | None]]:
        """None stands for the model's caller."""
        values: Sequence[AnyValue] = node.outputs
        for value in values:
            readers: Sequence[AnyNode] = value.consumers if isinstance(value, Value) else self._consumers.get(value, ())
            yield from ((value, reader) for reader in dict.fromkeys(readers))
            if value in self.outputs:
                yield value, None

    def _producer(self, value: AnyValue, further: bool = False) -> Neighbour:
        node = value.producer if isinstance(value, Value) else self._producers.get(value)
        if value.constant or node is None:
            return Neighbour(value.name, "constant" if value.constant else "input", value.shape)
        earlier = next((value for value in node.inputs if value and not value.constant), None) if further else None
        return Neighbour(node.name, _op_type(node), value.shape, self._producer(earlier) if earlier else None)

    def _consumer(self, value: AnyValue, node: AnyNode | None, further: bool = False) -> Neighbour:
        if node is None:
            return Neighbour(value.name, "output", value.shape)
        later = next(self._readers(node), None) if further else None
        return Neighbour(node.name, _op_type(node), value.shape, self._consumer(*later) if later else None)
