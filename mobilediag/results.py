"""What a scan returns. Plain data: the JSON format is these fields."""

from dataclasses import dataclass, field
from typing import Literal

from mobilediag.sizes import FreeAxis, Shape
from mobilediag.target import Target

Severity = Literal["error", "warning", "note"]
Verdict = Literal["pass", "fail", "error"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True)
class SourceLine:
    """The line of model code that the exporter recorded for a node."""

    file: str
    line: int
    code: str = ""


@dataclass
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


@dataclass(frozen=True)
class Suggestion:
    summary: str
    onnx: str = ""  # the replacement as ONNX ops, with this graph's shapes
    pytorch: str = ""


@dataclass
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

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(place.node for place in self.places))

    @property
    def fixable(self) -> bool:
        return any(place.count_after_fix is not None for place in self.places)


@dataclass(frozen=True)
class TensorInfo:
    name: str
    shape: Shape | None
    dtype: str
    layout: str = ""  # known for a .mnn file


@dataclass
class RasterRow:
    regions: int
    nodes: tuple[str, ...]  # the one to blame first
    op_type: str
    mnn_name: str
    shape: Shape
    launches: int
    buffers: int
    module: str = ""
    exact: bool = True


@dataclass
class LoopRow:
    iterations: int
    commands: int
    nodes: tuple[str, ...]
    op_type: str
    mnn_name: str
    kind: str
    launches: int
    on_cpu: bool
    module: str = ""


@dataclass
class Totals:
    regions: int = 0
    rasters: int = 0
    launches: int = 0
    loops: int = 0
    buffers: int = 0
    on_cpu: int = 0  # commands that fall back
    nodes: int = 0
    unanalysed: int = 0


@dataclass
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


@dataclass
class MeasuredRaster:
    """One Raster as predicted and as traced. A count is None where that side has no such command."""

    nodes: tuple[str, ...]
    mnn_name: str
    predicted: int | None
    measured: int | None


@dataclass
class Measurement:
    mnn: str  # the installed release
    predicted_regions: int
    measured_regions: int | None  # None when MNN failed; a finding says how
    rasters: list[MeasuredRaster] = field(default_factory=list)


@dataclass
class ModelResult:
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
