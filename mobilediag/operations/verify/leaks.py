"""Check that a batched or padded run contains the plain one, and find the node where it stops doing so."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product

from mobilediag.base.progress import Progress
from mobilediag.ir.ops import OpClass, onnx_ops
from mobilediag.ir.source import Node
from mobilediag.operations.prepared import PreparedModel
from mobilediag.operations.verify.attempts import difference_text
from mobilediag.operations.verify.judging import judge
from mobilediag.operations.verify.origins import origin
from mobilediag.operations.verify.variants import Variant
from mobilediag.run_results import Comparison, Problem
from mobilediag.runtime.compare import compare
from mobilediag.runtime.runs import Array

_MOST_READINGS = 64
# These may move the plain part to where it can't be found again, but don't mix the rest into it.
_REARRANGE = onnx_ops(
    OpClass.RESHAPE,
    OpClass.TRANSPOSE,
    OpClass.BLOCK_SHUFFLE,
    OpClass.REPEAT,
    OpClass.SLICE,
    OpClass.SPLIT,
    OpClass.GATHER,
    OpClass.CONCAT,
)
_PADDING_ADVICE = {
    ("ReduceMean", "GlobalAveragePool"): "Sum the masked values and divide by the sum of the mask.",
    ("ReduceSum", "ReduceL1", "ReduceL2", "ReduceSumSquare"): "Multiply by the mask before this node.",
    ("ReduceMax", "GlobalMaxPool", "MaxPool"): "Set padded positions to a large negative value before this node.",
    ("Softmax", "LogSoftmax"): "Add a large negative value at the padded positions before this node.",
    ("Conv", "ConvTranspose"): "Its window reaches into the padding. Multiply by the mask just before this node.",
    ("InstanceNormalization", "GroupNormalization"): "Compute the statistics over the masked values only.",
    ("LSTM", "GRU", "RNN"): "Give it the true lengths as sequence_lens (pack_padded_sequence in PyTorch).",
}


def compare_contained(
    prepared: PreparedModel, variant: Variant, plain: Mapping[str, Array], larger: Mapping[str, Array], tolerance: float
) -> list[Comparison]:
    parts = {name: _closest(name, array, larger[name], variant, tolerance)[1] for name, array in plain.items()}
    return judge(prepared, prepared.file, variant.plain, plain, parts, tolerance)


def _closest(name: str, plain: Array, larger: Array, variant: Variant, tolerance: float) -> tuple[Comparison, Array]:
    tried = []
    for part in islice(_readings(plain, larger, variant), _MOST_READINGS):
        tried.append((compare(name, plain, part, tolerance), part))
        if tried[-1][0].passed:
            break
    if not tried:
        return compare(name, plain, larger, tolerance), larger
    return min(tried, key=lambda reading: (not reading[0].passed, reading[0].differing))


def _readings(plain: Array, larger: Array, variant: Variant) -> Iterator[Array]:
    """The places where the plain tensor may lie in the larger one. A reshape may have merged the axis with others."""
    if plain.ndim != larger.ndim or any(small > large for small, large in zip(plain.shape, larger.shape, strict=True)):
        return
    grown = [axis for axis in range(plain.ndim) if plain.shape[axis] != larger.shape[axis]]
    for splits in product(*(_splits(plain.shape[axis], larger.shape[axis], variant) for axis in grown)):
        part = larger
        for axis, (outer, length, kept) in zip(grown, splits, strict=True):
            before, after = part.shape[:axis], part.shape[axis + 1 :]
            part = part.reshape(*before, outer, length, -1, *after)[(slice(None),) * (axis + 1) + (kept,)]
            part = part.reshape(*before, plain.shape[axis], *after)
        yield part


def _splits(small: int, large: int, variant: Variant) -> list[tuple[int, int, slice]]:
    """An axis as outer x length x inner, with the part of the length that is the plain run's."""
    rest, remainder = divmod(large, variant.length)
    if not small:
        return []
    if not remainder and small == rest * len(range(variant.length)[variant.part]):
        return [(outer, variant.length, variant.part) for outer in range(1, rest + 1) if rest % outer == 0]
    return [(1, large, slice(small))]  # a stride or a window changed its length


def leak_problem(
    prepared: PreparedModel, variant: Variant, outputs: Sequence[Comparison], tolerance: float, progress: Progress
) -> Problem:
    wrong = [output for output in outputs if not output.passed]
    node = origin(prepared.source.graph, _differing(prepared, variant, tolerance, progress), [o.name for o in wrong])
    difference = f"{variant.case}, {difference_text(wrong[0])}"
    if variant.check == "batch":
        problem = Problem("batch-leak", f"A row's result depends on the rest of the batch: in {difference}")
        problem.advice = "This node computes across the batch axis, so no runtime can match the single runs."
    else:
        problem = Problem("padding-leak", f"Padding changes the result: at {difference}", advice=_advice(node))
        if variant.case.endswith("noise"):
            problem.advice += " Zeros do no harm here; if the app always pads with zeros, pass --pad-value 0."
    if node:
        problem.place, problem.nodes = prepared.analysis.place(node), (node.name,)
    return problem


def _advice(node: Node | None) -> str:
    known = (advice for op_types, advice in _PADDING_ADVICE.items() if node and node.op_type in op_types)
    return next(known, "This node reads the padded positions, or the padded length. Apply the mask here.")


def _differing(prepared: PreparedModel, variant: Variant, tolerance: float, progress: Progress) -> dict[str, bool]:
    differs: dict[str, bool] = {}
    lost: set[str] = set()  # tensors in which the plain part can't be found
    for group in prepared.computed_values():
        progress(f"Following the difference up to {group[-1].name}")
        names = [value.name for value in group]
        plain, larger = prepared.reference(variant.plain, names), prepared.reference(variant.larger, names)
        for value in group:
            name, node = value.name, value.producer
            assert node
            operands = [operand.name for operand in node.inputs if operand]
            same = _closest(name, plain[name], larger[name], variant, tolerance)[0].passed
            may_be_moved = node.op_type in _REARRANGE or not lost.isdisjoint(operands)
            if not same and may_be_moved and plain[name].shape != larger[name].shape:
                lost.add(name)
            else:
                differs[name] = not same
    return differs
