"""Each tensor's range on the inputs, beside what half precision holds."""

import numpy as np

from mobilediag.base.progress import Progress
from mobilediag.ir.half import HALF_MAX_EXACT_INTEGER, HALF_OVERFLOW
from mobilediag.operations.prepared import PreparedModel
from mobilediag.run_results import TensorRange
from mobilediag.runtime.runs import Array


def measure_ranges(prepared: PreparedModel, progress: Progress) -> list[TensorRange]:
    """Of the ONNX model's tensors, so also of those that the converter fuses away."""
    ranges = {name: _range(name, "", array) for name, array in prepared.feeds.items() if array.dtype.kind == "f"}
    for group in prepared.computed_values():
        progress(f"Measuring ranges up to {group[-1].name}")
        floats = [value for value in group if value.dtype.startswith("float") or not value.dtype]
        arrays = prepared.reference(prepared.feeds, [value.name for value in floats])
        for value in floats:
            array = arrays[value.name]
            if value.producer and isinstance(array, np.ndarray) and array.dtype.kind == "f":
                ranges[value.name] = _range(value.name, value.producer.name, array)
    return list(ranges.values())


def _range(name: str, node: str, array: Array) -> TensorRange:
    finite = array[np.isfinite(array)]
    if not finite.size:
        return TensorRange(name, node, None, None, False, False)
    low, high = float(finite.min()), float(finite.max())
    largest = max(-low, high)
    loses_integers = (
        HALF_MAX_EXACT_INTEGER < largest < HALF_OVERFLOW
        and np.array_equal(finite, np.rint(finite))
        and not np.array_equal(finite, finite.astype(np.float16))
    )
    return TensorRange(name, node, low, high, largest >= HALF_OVERFLOW, loses_integers)
