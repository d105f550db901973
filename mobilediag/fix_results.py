"""What `fix` returns. Plain data: its JSON format is these fields."""

from dataclasses import dataclass, field
from typing import Literal

from mobilediag.ir.sizes import Shape
from mobilediag.results import ModelResult, Severity, SourceLine, Suggestion, Verdict
from mobilediag.run_results import VerifyResult
from mobilediag.target import Target

Outcome = Literal["fixed", "unchanged", "planned", "disproved"]


@dataclass
class Rewritten:
    node: str
    op_type: str
    rule: str
    rewrite: str
    unit: str  # what `before` and `after` count; empty for a wrong result
    before: int
    after: int
    exact: bool  # it only moves data
    steps: Suggestion
    source: SourceLine | None = None


@dataclass
class Left:
    """An error or warning that remains."""

    rule: str
    severity: Severity
    nodes: list[str]
    message: str
    reason: str
    targets: list[Target] = field(default_factory=list)  # on which it remains


@dataclass
class Check:
    """One tensor of the result against the same tensor of the original."""

    tensor: str
    is_output: bool  # False for the result of a rewrite inside the model
    tolerance: float  # 0 for bit for bit; else a share of the tensor's largest magnitude
    error: float | None  # in the same terms; None where the shapes or the places of NaN and Inf differ
    passed: bool


@dataclass
class ProofRun:
    shapes: dict[str, Shape]
    seeded: bool  # False if any input came from the user
    checks: list[Check]


@dataclass
class ReleaseCost:
    """The whole model on one release, as pairs of before and after."""

    mnn: str
    regions: tuple[int, int]
    launches: tuple[int, int]
    buffers: tuple[int, int]
    on_cpu: tuple[int, int]
    backend: str = ""
    session_bytes: tuple[int, int] = (0, 0)


@dataclass
class OtherTarget:
    """The scans on a configured target after the first."""

    before: ModelResult
    after: ModelResult


@dataclass
class FixResult:
    path: str
    output: str | None  # None if nothing was written
    verdict: Verdict  # "fail" if errors remain on any target or the proof failed, "error" if MNN could not check it
    outcome: Outcome
    before: ModelResult
    after: ModelResult
    rewrites: list[Rewritten] = field(default_factory=list)
    left: list[Left] = field(default_factory=list)
    costs: list[ReleaseCost] = field(default_factory=list)
    proof: list[ProofRun] = field(default_factory=list)  # empty if none was run
    large_values: list[Check] = field(default_factory=list)  # of new arithmetic, run alone beside the old
    other_targets: list[OtherTarget] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    on_mnn: list[VerifyResult] = field(default_factory=list)  # on each target whose scan shows no wrong result
    commands: list[str] = field(default_factory=list)  # that convert the result, if it passes
