"""What `verify`, `profile` and `chain` return. Plain data: their JSON formats are these fields."""

from dataclasses import field
from typing import Literal

from mobilediag.base.records import record
from mobilediag.ir.sizes import FreeAxis, Shape
from mobilediag.results import Place, TensorInfo, Verdict
from mobilediag.target import Target

ProblemKind = Literal[
    "wrong-values",
    "wrong-shape",
    "does-not-convert",
    "does-not-run",
    "crash",
    "hang",
    "tie",
    "known-fault",
    "needs-module",
    "fp16-overflow",
    "fp16-integers",
    "fp16-loss",
    "batch-leak",
    "padding-leak",
]
HALF_PROBLEMS = frozenset({"fp16-overflow", "fp16-integers", "fp16-loss"})


@record()
class Ran:
    """Where MNN ran a model, as read back from the engine."""

    engine: Literal["package", "tools"]  # MNN's Python package, or its ModuleBasic.out
    mnn: str  # the release; empty if the tool doesn't tell
    machine: str  # this one or a phone, with its architecture
    x86: bool  # then its CPU's kernels are not a phone's
    backend: str
    precision: str  # the mode that was set
    memory: str
    half: bool  # whether it really held floats in half precision
    unchecked: list[str]  # what the target has and this run had not, each as a noun phrase
    phone: bool = False  # the machine is a phone, reached through adb


@record()
class Comparison:
    """One tensor against its reference. Pairs are (reference, actual); an error is None where it is undefined."""

    name: str
    passed: bool
    shape: Shape
    actual_shape: Shape | None  # None when the tensor is missing
    max_abs_error: float | None = None
    max_rel_error: float | None = None  # relative to its part's scale, net of rounding; docs/verify.md defines it
    cosine: float | None = None
    differing: int = 0  # elements beyond the tolerance
    nans: tuple[int, int] = (0, 0)
    infs: tuple[int, int] = (0, 0)
    rounded: int = 0  # elements that only pass because rounding explains their difference
    part: str = ""  # the slice that holds the differing elements; empty if there are none, or they lie all over


@record()
class Problem:
    kind: ProblemKind
    message: str
    place: Place | None = None
    advice: str = ""
    severity: Literal["error", "warning"] = "error"
    nodes: tuple[str, ...] = ()  # the smallest graph that shows it, the node to blame first
    repro: str = ""  # the file that holds that graph
    # If a second run has told: "backend", "all backends", "half precision", "output name", "this file" (a fresh
    # conversion is right), "installed release", or a converter's option.
    cause: str = ""
    rule: str = ""  # under which a scan reports this node too


@record()
class TensorRange:
    name: str
    node: str  # empty for an input of the model
    min: float | None  # of the finite values
    max: float | None
    overflows: bool
    loses_integers: bool


@record()
class HalfOutput:
    """One output in half precision, against MNN's own in floats."""

    name: str
    passed: bool
    drift: float  # the norm of the change over that of the values
    peak_drift: float  # the largest change over the largest value
    broken: int  # values that became NaN or infinite, or integers that changed
    limit: float  # the drift that passes; the peak may be twice that


@record()
class InnerError:
    """How far the result of one node is from its reference."""

    node: str
    error: float | None  # the largest difference over the largest value; None for another shape, NaN or infinity


@record()
class Emulation:
    """A run on this machine with the target's half-precision storage and sums."""

    outputs: list[HalfOutput] = field(default_factory=list)  # empty if it could not run
    unchecked: list[str] = field(default_factory=list)  # a sentence for each thing that it left out
    growth: list[InnerError] = field(default_factory=list)  # in graph order, if an output was in doubt


@record()
class Consistency:
    """A batched or padded run against the plain run, on one runtime."""

    check: Literal["batch", "padding"]
    runtime: str
    case: str  # which row, or what the padding holds
    outputs: list[Comparison]


@record()
class VerifyResult:
    path: str
    verdict: Verdict
    mnn: str  # the installed release
    mnn_path: str  # empty when the model was converted for this run
    tolerance: float
    inputs: list[TensorInfo]
    free_axes: list[FreeAxis]
    notices: list[str]
    api: str = ""  # "Session" or "Module"; empty when MNN didn't run
    onnxruntime_ms: float | None = None
    mnn_ms: float | None = None
    outputs: list[Comparison] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    ranges: list[TensorRange] = field(default_factory=list)
    emulation: Emulation | None = None  # None where the target stores floats, or ran itself
    consistency: list[Consistency] = field(default_factory=list)
    target: Target = field(default_factory=Target)
    on_target: bool = False  # the target's own backend ran, and not this machine's CPU in its place
    ran: Ran | None = None  # None when the verdict is "error"
    unchecked: list[str] = field(default_factory=list)  # what the verdict says nothing about, each as a noun phrase
    config: str = ""  # the configuration file that applied
    error: str = ""  # the cause, when the verdict is "error"
    growth: list[InnerError] = field(default_factory=list)  # in graph order, if an output differs from onnxruntime's


@record()
class VerifyRun:
    """One result for each model and target."""

    models: list[VerifyResult]
    notices: list[str] = field(default_factory=list)  # about no single model

    @property
    def verdict(self) -> Verdict:
        verdicts = {model.verdict for model in self.models}
        return "error" if "error" in verdicts else "fail" if "fail" in verdicts else "pass"


@record(frozen=True)
class Timing:
    """Repeated runs, in milliseconds."""

    median: float
    p10: float
    p90: float


@record(frozen=True)
class ToolTiming:
    """Repeated runs as ModuleBasic.out sums them up, in milliseconds."""

    mean: float
    min: float
    max: float


@record()
class CommandTime:
    mnn_name: str
    type: str  # MNN's; "Loop" for what it prints as While
    ms: float
    share: float
    regions: int
    nodes: tuple[str, ...]  # the one to blame first
    op_type: str


@record()
class Share:
    name: str
    commands: int
    ms: float
    share: float


@record()
class ProfileResult:
    path: str
    mnn: str
    backend: str  # the one that ran
    api: str
    threads: int
    precision: str
    warmup: int
    runs: int
    inputs: list[TensorInfo]
    free_axes: list[FreeAxis]
    notices: list[str]
    startup_ms: dict[str, float]  # load, create_session, resize and first_run; a Module has only the first and last
    steady: dict[str, Timing | ToolTiming]  # copy_in, submit, wait, copy_out and total; --tools gives only the last
    ran: Ran
    onnxruntime_startup_ms: dict[str, float] = field(default_factory=dict)  # load and first_run
    onnxruntime: Timing | None = None
    by_type: list[Share] = field(default_factory=list)
    by_node: list[Share] = field(default_factory=list)
    commands: list[CommandTime] = field(default_factory=list)  # in execution order


@record()
class Mismatch:
    kind: Literal["shape", "type", "layout"]
    message: str


@record()
class Link:
    """An output of the first model that feeds an input of the second, both as converted."""

    output: TensorInfo
    input: TensorInfo
    paired_by: str
    bytes: int
    mismatches: list[Mismatch]


@record()
class HandOver:
    name: Literal["host-copy", "shared-runtime"]
    total: Timing  # both models, from the inputs to the outputs on the host
    hand_over: Timing  # from the end of the first model to the start of the second


@record()
class ChainResult:
    first: str
    second: str
    verdict: Verdict
    mnn: str
    backend: str
    links: list[Link]
    bytes: int  # that cross in each run
    free_axes: list[FreeAxis]
    notices: list[str]
    ran: Ran
    hand_overs: list[HandOver] = field(default_factory=list)
    outputs: list[Comparison] = field(default_factory=list)  # the shared runtime's against the host copy's
    cpp: str = ""  # the calls for the copy-free hand-over
    python: str = ""
    merged: str = ""  # the file written
    merged_outputs: list[Comparison] = field(default_factory=list)
