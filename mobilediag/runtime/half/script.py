"""What an emulation is told about a model, and what it reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from mobilediag.backends.half import HalfTraits
from mobilediag.runtime.half.drift import Drift
from mobilediag.runtime.runs import Array

Cause = Literal[
    "overflow", "operand", "weights", "mask", "sum-overflow", "sum", "underflow", "tiny-operand", "integers",
    "rounding", "noise",  # the last: it is nothing but rounding error in floats too
]  # fmt: skip


class OpFacts(NamedTuple):
    """An op of the .mnn file. MNN tells a callback no more than a command's name and type."""

    type: str = ""
    params: Mapping[str, Any] = {}
    on_cpu: frozenset[str] = frozenset()  # the types of its commands that the target leaves to the CPU, in floats
    moves: bool = False  # it computes nothing new
    unfused: bool = False  # a LayerNorm that the target's converter would leave written out
    output_limit: float = 0.0  # how far its result may drift, if nothing computes with that before it is an output

    @property
    def operation(self) -> str:
        """Such as EXP or MEAN, or else the type."""
        return str(self.params.get("opType") or self.params.get("operation") or self.type)


@dataclass(frozen=True)
class Script:
    traits: HalfTraits
    ops: Mapping[str, OpFacts]


@dataclass
class Emulated:
    outputs: dict[str, Array]
    float_sums: list[str]  # ops whose sums are half on the target, but could not be redone


class Change(NamedTuple):
    """An op's result beside that of the run in floats."""

    drift: Drift
    cause: Cause
    magnitude: float  # of what is at fault: the result, an operand or the weights
    terms: int  # in each of its sums; 0 if those are floats


@dataclass
class Traced:
    """A run whose near ties are settled as they were in floats."""

    outputs: dict[str, Array] = field(default_factory=dict)
    in_floats: dict[str, Array] = field(default_factory=dict)  # the outputs of the run that settled them
    changes: dict[str, Change] = field(default_factory=dict)  # by op
    ties: list[str] = field(default_factory=list)  # the ops that would have decided otherwise
