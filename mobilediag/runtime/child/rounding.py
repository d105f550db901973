"""Measure what rounding alone does to a model's outputs, and compare with that leeway. Runs in the child process."""

from collections.abc import Mapping

import numpy as np

from mobilediag.formats.onnx.wire import load_without_weights
from mobilediag.run_results import Comparison
from mobilediag.runtime.child import onnx_calls
from mobilediag.runtime.child.noisy_graph import MNN_FORMS, add_noise
from mobilediag.runtime.child.serve import enter_stage
from mobilediag.runtime.compare import Leeway, compare
from mobilediag.runtime.runs import Array, Feeds

_FORMS = (1, 1, 0, 1)  # one round of runs
_SMOOTH_ROUNDS, _STEP_ROUNDS = 3, 8  # a value at a step goes over it in only half of the runs
_HOPELESS = 400  # times the largest move that noise has caused
_MANY = 64  # so many values can't all stay unexplained by chance


class _Range:
    """Where the runs have put each value of one output, relative to the reference."""

    def __init__(self, reference: Array) -> None:
        self.reference = np.atleast_1d(reference).astype(np.float64)
        self.spans: dict[int, tuple[Array, Array]] = {}  # by form

    @np.errstate(all="ignore")
    def add(self, form: int, result: Array) -> None:
        if (result := np.atleast_1d(result)).shape == self.reference.shape:
            moved = np.nan_to_num(result - self.reference, nan=0, posinf=0, neginf=0)
            low, high = self.spans.get(form, (moved, moved))
            self.spans[form] = np.minimum(low, moved), np.maximum(high, moved)

    @np.errstate(all="ignore")
    def is_far_from(self, actual: Array) -> bool:
        """So far, in so many values, that further runs can't explain it."""
        reach = max((float(np.abs(bound).max(initial=0)) for span in self.spans.values() for bound in span), default=0)
        error = np.abs(np.atleast_1d(actual) - self.reference)
        return reach > 0 and int((~(error <= _HOPELESS * reach)).sum()) > max(_MANY, error.size // 4)

    def leeway(self, rough: bool) -> Leeway:
        below = above = noise = np.zeros_like(self.reference)
        for low, high in self.spans.values():
            below, above, noise = np.maximum(below, -low), np.maximum(above, high), np.maximum(noise, high - low)
        return Leeway(below, above, noise, rough)


def compare_with_leeway(
    path: str, floats: Mapping[str, str], feeds: Feeds, expected: Feeds, actual: Feeds, tolerance: float, rough: bool
) -> list[Comparison]:
    """Runs the model with noise until that explains the differences, or stops explaining more of them."""
    model = load_without_weights(path)
    rounds = _STEP_ROUNDS if add_noise(model, floats, tolerance, rough) else _SMOOTH_ROUNDS
    session = onnx_calls.open_session(path, list(expected), optimise=False, model=model)
    enter_stage("running the model with noise")
    ranges = {name: _Range(array) for name, array in expected.items()}
    before = sum(array.size for array in expected.values()) * 2

    def compared() -> list[Comparison]:
        return [
            compare(name, expected[name], actual[name], tolerance, span.leeway(rough)) for name, span in ranges.items()
        ]

    for _ in range(rounds):
        hopeless = False
        for number, form in enumerate(_FORMS):
            inputs = onnx_calls.accepted(session, {**feeds, MNN_FORMS: np.array(form, np.float32)})
            for span, result in zip(ranges.values(), session.run(list(ranges), inputs), strict=True):
                span.add(form, result)
            # It takes two runs to see any noise. Rough weights may move a value much further than it does.
            if hopeless := number > 0 and not rough and all(span.is_far_from(actual[n]) for n, span in ranges.items()):
                break
            # More runs only widen the leeway, so a model that is merely rounded otherwise can stop at the second.
            if number == 1 and all(output.passed for output in compared()):
                break
        outputs = compared()
        left = sum(output.differing for output in outputs)
        if not left or hopeless or left > max(_MANY, before * 0.9):
            break
        before = left
    return outputs
