"""One try of a model on MNN, judged against onnxruntime."""

from dataclasses import dataclass, field
from math import prod

from mobilediag.base.phrases import shape_text
from mobilediag.run_results import Comparison, ProblemKind
from mobilediag.runtime.compare import is_drift
from mobilediag.runtime.errors import ConvertError, EngineError
from mobilediag.runtime.runs import Run


@dataclass
class Attempt:
    outputs: list[Comparison] = field(default_factory=list)
    run: Run | None = None
    error: EngineError | None = None

    @property
    def wrong(self) -> list[Comparison]:
        return [output for output in self.outputs if not output.passed]

    @property
    def failed(self) -> bool:
        return bool(self.error or self.wrong)

    @property
    def drifts(self) -> bool:
        return bool(self.wrong) and all(map(is_drift, self.wrong))

    @property
    def kind(self) -> ProblemKind:
        if self.error is None:
            return "wrong-values" if self.wrong[0].differing else "wrong-shape"
        if self.error.failure == "failed":
            return "does-not-convert" if isinstance(self.error, ConvertError) else "does-not-run"
        return "crash" if self.error.failure == "crashed" else "hang"

    @property
    def message(self) -> str:
        if self.error:
            return self.error.cause
        return f"MNN differs from onnxruntime: {difference_text(self.wrong[0])}"


def difference_text(output: Comparison) -> str:
    if output.actual_shape is None:
        return f"there is no output {output.name!r}"
    if not output.differing:
        return f"{output.name!r} is {shape_text(output.actual_shape)}, not {shape_text(output.shape)}"
    text = f"{output.differing:,} of the {prod(output.shape):,} values of {output.name!r} differ"
    text += f" in {output.part}" if output.part else ""
    if output.nans[1] > output.nans[0] or output.infs[1] > output.infs[0]:
        return f"{text}; {output.nans[1]:,} are NaN and {output.infs[1]:,} infinite"
    if output.nans[0] > output.nans[1] or output.infs[0] > output.infs[1]:
        return f"{text}; in onnxruntime {output.nans[0]:,} are NaN and {output.infs[0]:,} infinite, and in MNN fewer"
    return f"{text}, by up to {output.max_abs_error:.3g}" if output.max_abs_error else text
