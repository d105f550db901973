"""What `diff` returns. Plain data: its JSON format is these fields."""

from dataclasses import dataclass, field
from typing import Literal

from mobilediag.results import ModelResult, Severity


@dataclass
class FindingChange:
    """One finding that came, went, grew or shrank, with every place where it did so."""

    change: Literal["new", "grew", "shrank", "gone"]
    rule: str
    kind: str
    severity: Severity
    message: str
    nodes: list[str]
    detail: str  # of the first place


@dataclass
class ModuleChange:
    name: str  # the layers of a stack count as one, `layers.*`; empty for what lies outside every module
    before: int
    after: int


@dataclass
class TotalChange:
    name: str  # a key of `ModelResult.quantities`
    before: int
    after: int
    modules: list[ModuleChange] = field(default_factory=list)  # those that changed most


@dataclass
class TargetDiff:
    """The comparison on one target, or on one pair of releases."""

    verdict: Literal["pass", "fail"]
    before: ModelResult
    after: ModelResult
    findings: list[FindingChange]
    totals: list[TotalChange]


@dataclass
class DiffResult:
    old: str
    new: str
    verdict: Literal["pass", "fail"]
    targets: list[TargetDiff]
