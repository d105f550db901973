"""What lies around each place of a finding: for its drawing, and to know it again after a re-export."""

from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import sha256

from mobilediag.analysis import Analysis
from mobilediag.checks.support import unanalysed_ops
from mobilediag.ir.graph import Op, Tensor
from mobilediag.ir.source import Node, Value
from mobilediag.operations.scan.operands import operands_of
from mobilediag.results import Finding, Neighbour, Neighbourhood

_MOST_NEIGHBOURS = 3  # on each side: what fits a phone
_MOST_DRAWABLE = 256  # places of one finding; a report draws the first that no baseline accepts

Step = Node | Op
Link = Value | Tensor


def attach_surroundings(analysis: Analysis, findings: Sequence[Finding]) -> None:
    if not findings:
        return
    wiring, seen = _Wiring(analysis), Counter[tuple[str, ...]]()
    for finding in findings:
        for index, place in enumerate(finding.places):
            if step := wiring.steps.get(place.node):
                place.between = wiring.between(step)
                place.operands = operands_of(step) if finding.rule == unanalysed_ops.RULE else ""
                place.neighbourhood = wiring.neighbourhood(step) if index < _MOST_DRAWABLE else None
            traits = finding.rule, place.op_type, place.module, place.between
            seen[traits] += 1
            place.key = sha256(ascii((traits, seen[traits])).encode()).hexdigest()[:16]


def _op_type(step: Step) -> str:
    return step.op_type if isinstance(step, Node) else step.type


class _Wiring:
    """The graph of the file that the user gave, whichever its type."""

    def __init__(self, analysis: Analysis) -> None:
        self.outputs: set[Link] = set(analysis.model.graph.outputs)
        ops = [] if analysis.source else list(analysis.graph.walk())
        self.steps: dict[str, Step] = {**analysis.source.nodes} if analysis.source else {op.origin: op for op in ops}
        self._producers = {tensor: op for op in ops for tensor in op.outputs}
        self._consumers: dict[Tensor, list[Op]] = {}
        for op in ops:
            for tensor in op.inputs:
                self._consumers.setdefault(tensor, []).append(op)

    def between(self, step: Step) -> str:
        """`Add, input > MatMul`. Constants are left out, since exporters fold them differently."""
        before = {self._producer(link).op_type for link in step.inputs if link and not link.constant}
        after = {_op_type(reader) if reader else "output" for _, reader in self._readers(step)}
        return f"{', '.join(sorted(before))} > {', '.join(sorted(after))}".strip()

    def neighbourhood(self, step: Step) -> Neighbourhood:
        inputs, readers = [link for link in step.inputs if link], list(self._readers(step))
        return Neighbourhood(
            tuple(self._producer(link, further=True) for link in inputs[:_MOST_NEIGHBOURS]),
            tuple(self._consumer(*reader, further=True) for reader in readers[:_MOST_NEIGHBOURS]),
            max(len(inputs) - _MOST_NEIGHBOURS, 0),
            max(len(readers) - _MOST_NEIGHBOURS, 0),
        )

    def _readers(self, step: Step) -> Iterator[tuple[Link, Step | None]]:
        """None stands for the model's caller."""
        links: Sequence[Link] = step.outputs
        for link in links:
            readers: Sequence[Step] = link.consumers if isinstance(link, Value) else self._consumers.get(link, ())
            yield from ((link, reader) for reader in dict.fromkeys(readers))
            if link in self.outputs:
                yield link, None

    def _producer(self, link: Link, further: bool = False) -> Neighbour:
        step = link.producer if isinstance(link, Value) else self._producers.get(link)
        if link.constant or step is None:
            return Neighbour(link.name, "constant" if link.constant else "input", link.shape)
        earlier = next((link for link in step.inputs if link and not link.constant), None) if further else None
        return Neighbour(step.name, _op_type(step), link.shape, self._producer(earlier) if earlier else None)

    def _consumer(self, link: Link, step: Step | None, further: bool = False) -> Neighbour:
        if step is None:
            return Neighbour(link.name, "output", link.shape)
        later = next(self._readers(step), None) if further else None
        return Neighbour(step.name, _op_type(step), link.shape, self._consumer(*later) if later else None)
