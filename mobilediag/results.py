"""What a scan returns. Plain data: the JSON format is these fields."""

from dataclasses import field, replace
from typing import Literal

from mobilediag.base.records import record
from mobilediag.ir.sizes import FreeAxis, Shape
from mobilediag.target import Target

Severity = Literal["error", "warning", "note"]
Verdict = Literal["pass", "fail", "error"]
Evidence = Literal["run", "source"]
Owner = Literal["model", "app"]  # the model's author, or the app's developer
FailOn = Literal["error", "warning", "note", "never"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@record(frozen=True)
class SourceLine:
    """The line of model code that the exporter recorded for a node."""

    file: str  # relative to the checkout or to its library, or else only the file's name
    line: int
    code: str = ""
    installed: bool = False  # in a library, and so not in the checkout
    caller: "SourceLine | None" = None  # of a library's line: the user's own that led to it


@record(frozen=True)
class Neighbour:
    """What lies at the other end of one of a node's edges."""

    name: str
    op_type: str  # or "input", "output" or "constant"
    shape: Shape | None  # of the tensor on the edge
    beyond: "Neighbour | None" = None  # one step further in the same direction


@record(frozen=True)
class Neighbourhood:
    """The few nodes around a place, for a drawing."""

    producers: tuple[Neighbour, ...]
    consumers: tuple[Neighbour, ...]
    more_producers: int = 0
    more_consumers: int = 0


@record()
class Place:
    """One node that a finding blames."""

    node: str
    op_type: str
    inputs: tuple[Shape | None, ...] = ()
    output: Shape | None = None
    count: int = 0  # how large the problem is here, in the finding's unit
    detail: str = ""  # the arithmetic, or whatever else is particular to this place
    mnn_name: str = ""  # the name that MNN's own log gives the command
    module: str = ""
    source: SourceLine | None = None
    count_after_fix: int | None = None  # None where `mobilediag fix` has no rewrite
    launches: int = 0  # of all the commands that the node causes on the target
    between: str = ""  # the op types before and after it, which survive a renumbering of the nodes
    operands: str = ""  # of an unanalysed op: the small constants and attributes that size it
    key: str = ""  # identifies the place without its name or its sizes
    change: str = ""  # against the baseline or an ignore's limit: "new", or how it grew
    neighbourhood: Neighbourhood | None = field(default=None, repr=False, metadata={"json": False})


@record(frozen=True)
class Suggestion:
    """What to do about a finding."""

    summary: str
    onnx: str = ""  # the replacement as ONNX ops, with this graph's shapes
    pytorch: str = ""
    owner: Owner = "model"  # who can follow it
    alternatives: tuple["Suggestion", ...] = field(default=(), repr=False, metadata={"json": False})  # see `choices`

    @property
    def choices(self) -> tuple["Suggestion", ...]:
        """The remedies that the summary joins, each with its own owner."""
        return self.alternatives or (self,)

    def or_else(self, other: "Suggestion") -> "Suggestion":
        return replace(self, summary=f"{self.summary} Or: {other.summary}", alternatives=self.choices + other.choices)


@record()
class Finding:
    """One problem, at one or many places. Every field but the message is optional detail."""

    rule: str
    severity: Severity
    message: str  # one sentence, true of every place
    places: list[Place] = field(default_factory=list)
    unit: str = ""  # what the places count, in the plural
    cost: str = ""  # what it does to the target
    releases: tuple[str, ...] = ()  # the releases it hits, of those judged
    growth: list[str] = field(default_factory=list)  # how it grows with each free axis
    suggestion: Suggestion | None = None
    upgrade: str = ""  # the first release from which upgrading MNN alone cures it
    accepted_by: Literal["", "baseline", "ignore"] = ""
    reason: str = ""  # the ignore's
    kind: str = ""  # which of the rule's faults it is; the rule's own name where there is just one
    evidence: Evidence = "source"  # whether a run of MNN has shown it, or only MNN's source

    def __post_init__(self) -> None:
        self.kind = self.kind or self.rule

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(place.node for place in self.places))

    @property
    def fixable(self) -> bool:
        return any(place.count_after_fix is not None for place in self.places)


@record(frozen=True)
class TensorInfo:
    """An input or an output of the model."""

    name: str
    shape: Shape | None
    dtype: str
    layout: str = ""  # known for a .mnn file


@record()
class RasterRow:
    """One Raster of the target's plan."""

    regions: int
    nodes: tuple[str, ...]  # the one to blame first
    op_type: str
    mnn_name: str
    shape: Shape
    launches: int
    buffers: int
    module: str = ""
    exact: bool = True


@record()
class LoopRow:
    """One Loop of the target's plan."""

    iterations: int
    commands: int
    nodes: tuple[str, ...]
    op_type: str
    mnn_name: str
    kind: str
    launches: int
    on_cpu: bool
    module: str = ""


@record()
class Stretch:
    """Commands in a row that run on one side, the GPU or the CPU."""

    on_cpu: bool
    commands: int
    node: str  # the first
    op_types: tuple[str, ...]  # of its nodes, if it is on the CPU


@record()
class Totals:
    """Sums over the whole model, on the target's release."""

    regions: int = 0
    rasters: int = 0
    launches: int = 0
    loops: int = 0
    buffers: int = 0
    on_cpu: int = 0  # commands that fall back
    nodes: int = 0
    unanalysed: int = 0
    flops: int = 0


@record()
class LiveBlock:
    """A tensor, or one command's scratch, that is in use at the peak."""

    name: str  # the tensor's, or what the scratch is for
    kind: Literal["tensor", "scratch"]
    bytes: int
    node: str  # that asked for it
    op_type: str
    shape: Shape | None = None
    module: str = ""


@record()
class MemoryPoint:
    """The fullest moment of one stretch of the run. The weights come on top of both figures."""

    node: str
    live: int  # bytes of tensors and scratch in use
    held: int  # bytes that the backend's pools have taken by then, in use or not


@record()
class Memory:
    """In bytes, and without the model's file. `weights`, `activations` and `scratch` add up to `session_bytes`."""

    session_bytes: int = 0
    gpu_bytes: int = 0
    weights: int = 0
    activations: int = 0  # with what the pools hold and can't reuse
    scratch: int = 0
    largest: list[LiveBlock] = field(default_factory=list)
    peak_node: str = ""
    timeline: list[MemoryPoint] = field(default_factory=list)
    growth: list[str] = field(default_factory=list)  # with the matrix, or where the rule `memory` has a finding
    evidence: Evidence = "source"  # whether this backend's model has been compared with runs of MNN
    complete: bool = True  # False where some ops were not analysed, so that the figures are lower bounds


@record()
class Startup:
    """What creating a session costs without a cache file, under MNN's default tuning, wide."""

    programs: int = 0  # compiled whatever the tuning
    tuned_kernels: int = 0
    trials: int = 0  # the launches that tuning times
    tuning_programs: int = 0  # compiled only to be tried
    repacked_bytes: int = 0  # of convolution weights, in the backend's own layout
    evidence: Evidence = "source"
    app_code: str = ""  # C++ that spares later starts this work


@record()
class MatrixCell:
    """The cost on one backend, over a run of releases that all cost the same."""

    backend: str
    releases: tuple[str, ...]
    regions: int
    launches: int
    buffers: int
    on_cpu: int
    worst_raster: int  # buffers or launches of the costliest Raster
    severity: Severity | None  # what `region-explosion` makes of that
    errors: tuple[str, ...] = ()  # the kinds of those that keep the model from running right


@record()
class BackendVerdict:
    """How the model fares on one backend, over all releases."""

    backend: str
    right_on: tuple[str, ...]  # the releases on which a scan finds no fault and no hang
    wholly_on_gpu: tuple[str, ...]  # those of them on which nothing falls back
    errors: tuple[str, ...]  # the kinds on the target's release, as the rest
    on_cpu: int
    session_bytes: int = 0
    memory_severity: Severity | None = None  # what the rule `memory` makes of that
    memory_evidence: Evidence = field(default="source", metadata={"json": False})


@record()
class Conclusion:
    """What the matrix comes to on one platform."""

    platform: str
    backends: list[BackendVerdict]


@record()
class MeasuredRaster:
    """One Raster as predicted and as traced. A count is None where that side has no such command."""

    nodes: tuple[str, ...]
    mnn_name: str
    predicted: int | None
    measured: int | None


@record()
class Measurement:
    """What the installed MNN made of the model, beside the prediction."""

    mnn: str  # the installed release
    predicted_regions: int
    measured_regions: int | None  # None when MNN failed; a finding says how
    rasters: list[MeasuredRaster] = field(default_factory=list)
    memory_backend: str = ""  # the target's if the installed MNN has it and counts all its memory, and else "cpu"
    predicted_bytes: int | None = None
    measured_bytes: int | None = None


@record()
class Share:
    """What one node or module adds to the totals."""

    name: str
    regions: int = 0
    launches: int = 0
    op_type: str = ""
    flops: int = 0
    programs: int = 0  # those that it is the first to need, as the trials
    trials: int = 0
    session_bytes: int = 0  # its weights, and what it makes the pools grow by


@record()
class Breakdown:
    """The largest shares of the cost on one release. The layers of a stack count as one module, `layers.*`."""

    mnn: str
    regions: int
    launches: int
    buffers: int
    on_cpu: int
    nodes: list[Share]
    modules: list[Share]
    flops: int = 0
    every_module: list[Share] = field(default_factory=list, repr=False, metadata={"json": False})


@record()
class Change:
    """One place that differs from the baseline."""

    kind: Literal["new", "grew", "shrank", "gone"]
    rule: str
    node: str
    detail: str


@record()
class Comparison:
    """A model against its entry in a baseline."""

    baseline: str
    regions: int | None  # the totals that the baseline holds; None if it has no entry for this model and target
    launches: int | None
    changes: list[Change] = field(default_factory=list)
    flops: int | None = None
    session_bytes: int | None = None


@record()
class ModelResult:
    """One model on one target."""

    path: str
    verdict: Verdict
    target: Target
    error: str = ""  # the cause, when the verdict is "error"
    format: str = ""  # "onnx" or "mnn"
    producer: str = ""  # the exporter, or the converter and its version
    inputs: list[TensorInfo] = field(default_factory=list)
    outputs: list[TensorInfo] = field(default_factory=list)
    free_axes: list[FreeAxis] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    totals: Totals = field(default_factory=Totals)
    rasters: list[RasterRow] = field(default_factory=list)
    loops: list[LoopRow] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    matrix: list[MatrixCell] = field(default_factory=list)
    measurement: Measurement | None = None
    breakdowns: list[Breakdown] = field(default_factory=list)  # first on the target's release
    fix_command: str = ""  # quoted for a shell, with this scan's target, shapes and inputs; empty for a .mnn file
    inputs_file: str = field(default="", repr=False, metadata={"json": False})  # for the commands that reports suggest
    config: str = ""  # the configuration file that applied
    fail_on: FailOn = "error"
    accepted: list[Finding] = field(default_factory=list)  # by a baseline or an ignore, and so not in `findings`
    comparison: Comparison | None = None
    modules: tuple[str, ...] = field(default=(), repr=False, metadata={"json": False})  # those that cause a command
    conclusions: list[Conclusion] = field(default_factory=list)  # with the matrix
    upgrade: str = ""  # a release on which the unchanged model has no error, if upgrading cures all that it has
    stretches: list[Stretch] = field(default_factory=list, repr=False, metadata={"json": False})  # if any falls back
    memory: Memory = field(default_factory=Memory)
    startup: Startup = field(default_factory=Startup)

    @property
    def quantities(self) -> dict[str, int]:
        """What a diff compares. A `Share` has those under the same names that can be told by module."""
        totals = self.totals
        return {
            "session_bytes": self.memory.session_bytes,
            "flops": totals.flops,
            "launches": totals.launches,
            "regions": totals.regions,
            "on_cpu": totals.on_cpu,
            "programs": self.startup.programs,
            "trials": self.startup.trials,
            "repacked_bytes": self.startup.repacked_bytes,
        }


@record()
class ScanRun:
    """One result for each model and target."""

    models: list[ModelResult]
    notices: list[str] = field(default_factory=list)  # about no single model, such as an ignore that matched nothing

    @property
    def verdict(self) -> Verdict:
        verdicts = {model.verdict for model in self.models}
        return "error" if "error" in verdicts else "fail" if "fail" in verdicts else "pass"
