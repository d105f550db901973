"""What the wrong-result rules share: the releases that a fault hits, and faults that a batch of 1 hides."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mobilediag.analysis import Analysis
from mobilediag.checks.nodes import Subject, has_shapes, subjects, type_of
from mobilediag.checks.upgrades import reach
from mobilediag.convert import ConvertedGraph
from mobilediag.ir.source import Node
from mobilediag.results import Finding, Severity, Suggestion
from mobilediag.target import releases

WRONG = "Wrong values, with no error from MNN."
CORRUPTS = "MNN writes outside the tensor: wrong values, or a crash some time later."
FAILS = "The converter or the session fails."
WRONG_OR_FAILS = "Wrong values, or the session fails on shapes that no longer fit."
NO_OUTPUT = "The converter reports success, but the file lacks that output, and may hold no ops at all."
UNQUANTISED = Suggestion("Convert the floating-point model, and quantise with MNN's --weightQuantBits.")
_SIZED_BY_DATA = ("Unique",)  # never has a shape, so it is judged by its attributes alone


@dataclass(frozen=True)
class Fault:
    kind: str  # its key in rules/releases/faults.toml
    message: str  # true of every fault of the kind
    detail: str
    suggestion: Suggestion
    cost: str = WRONG
    severity: Severity = "error"

    def hits(self, release: str) -> bool:
        return bool(releases.at(releases.table("faults")[self.kind], release))


Detector = Callable[[Subject], Iterator[Fault]]


def on_nodes(detect: Callable[[Node], Iterator[Fault]]) -> Detector:
    """For a fault that shows only in the ONNX model."""
    return lambda subject: detect(subject) if isinstance(subject, Node) else iter(())


@dataclass(frozen=True)
class WrongResults:
    """A rule that judges nodes one by one, in an ONNX model or a .mnn file."""

    rule: str
    detectors: Mapping[str, Detector]  # by ONNX op type or MNN op type; they may rely on known shapes
    judged: Callable[[Analysis], Iterator[Subject]] = field(default=subjects, kw_only=True)
    may_start_with_batch: Callable[[Subject], bool] = lambda _: False  # a cheap test that spares reading twice
    # By kind, the faults that the model of the converter notices as it works. It gives the detail.
    slips: Sequence[Fault] = field(default=(), kw_only=True)

    def fault(self, subject: Subject, release: str) -> Fault | None:
        """What that release gets wrong about a node, if anything."""
        if not self._judges(subject):
            return None
        return next((fault for fault in self.detectors[type_of(subject)](subject) if fault.hits(release)), None)

    def check(self, analysis: Analysis) -> Iterator[Finding]:
        yield from self._slip_findings(analysis)
        sound = set()
        for subject in filter(self._judges, self.judged(analysis)):
            if fault := self.fault(subject, analysis.target.mnn):
                yield finding_for(self.rule, analysis, subject, fault)
            elif self.may_start_with_batch(subject):
                sound.add(subject.name)
        for axis in analysis.model.free_axes:
            larger = analysis.with_size(axis, 2) if sound and axis.assumed and axis.size == 1 else None
            for subject in self.judged(larger) if larger else ():
                if larger and subject.name in sound and (fault := self.fault(subject, analysis.target.mnn)):
                    sound.remove(subject.name)
                    finding = finding_for(self.rule, larger, subject, fault)
                    finding.severity = "warning"
                    finding.message = f"Correct at the assumed {axis.name} of 1, but not from 2 on. {fault.message}"
                    finding.growth = [f"starts at {axis.name} = 2; the shapes shown are for that size"]
                    yield finding

    def _slip_findings(self, analysis: Analysis) -> Iterator[Finding]:
        if not (self.slips and analysis.source and isinstance(analysis.graph, ConvertedGraph)):
            return
        faults = {fault.kind: fault for fault in self.slips if fault.hits(analysis.target.mnn)}
        for kind, node, detail in analysis.graph.faults:
            if kind in faults:
                yield finding_for(
                    self.rule, analysis, analysis.source.nodes[node], replace(faults[kind], detail=detail)
                )

    def _judges(self, subject: Subject) -> bool:
        return type_of(subject) in self.detectors and (has_shapes(subject) or type_of(subject) in _SIZED_BY_DATA)


def finding_for(rule: str, analysis: Analysis, subject: Subject, fault: Fault) -> Finding:
    hit, upgrade = reach(analysis.target, fault.hits)
    return Finding(
        rule,
        fault.severity,
        fault.message,
        [analysis.place(subject, detail=fault.detail)],
        cost=fault.cost,
        releases=hit,
        suggestion=fault.suggestion,
        upgrade=upgrade,
    )
