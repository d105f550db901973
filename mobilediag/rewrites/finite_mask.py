"""A mask that half precision can hold. Exp of -10,000 is 0 just as Exp of -3.4e38 is, so the Softmax stays the same."""

from math import prod

import numpy as np

from mobilediag.formats.onnx.fold import SHAPE_READERS
from mobilediag.ir.half import HALF_MASK_FILL, HALF_MAX
from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.extract import MOVEMENT
from mobilediag.rewrites.engine.tensors import Tensor, tensor

FILL = 10_000  # six such masks still add up to a finite half
_FLOOR = -FILL / 2  # below every open score, and above every masked one
_LEAST_FACTOR = 1 / 32  # by which a masked score may shrink on its way, and still vanish
_SUMS = frozenset({"Add", "Sub", "Sum"})
_CARRIERS = MOVEMENT | _SUMS | {"Where", "Cast", "Max", "Min", "Clip", "Gather", "Trilu", "Neg", "Mul", "Div"}
_TESTS = frozenset({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"})
_ROW_WISE = _SUMS | _TESTS | {"And", "Or", "Not", "Cast", "Where", "Mul", "Abs", "Neg", "Identity", "Expand"}
_MOST_STEPS = 12


def _large(node: Node) -> dict[Value, float]:
    """The node's constants that half precision can't hold, with their magnitudes."""
    found = {}
    for value in filter(None, node.inputs):
        data = value.data if value.constant and "float" in value.dtype else None
        if data is not None and np.abs(data[np.isfinite(data)]).max(initial=0) > HALF_MAX:
            found[value] = float(np.abs(data).max())
    if not found or not np.isfinite(list(found.values())).all():
        raise DeclinedError("")
    return found


def _number(node: Node) -> float | None:
    """The magnitude of its operand that is one constant number."""
    lone = (value.data for value in node.inputs if value and value.constant and prod(value.shape or ()) == 1)
    return next((abs(float(data.item())) for data in lone if data is not None), None)


def _ignores_the_size(node: Node) -> bool:
    """Whether it gives the same for any fill."""
    if node.op_type in _TESTS:
        return (number := _number(node)) is not None and (number <= 1 or np.isinf(number))
    return node.op_type in SHAPE_READERS or (node.op_type == "Cast" and node.outputs[0].dtype == "bool")


def _carries(node: Node) -> bool:
    if node.op_type in ("Mul", "Div") and (number := _number(node)):
        return number >= _LEAST_FACTOR if node.op_type == "Mul" else number <= 1 / _LEAST_FACTOR
    return node.op_type in _CARRIERS and node.op_type != "Div" and "float" in node.outputs[0].dtype


def _masked(draft: Draft) -> tuple[set[Value], list[Node]]:
    """The tensors that hold the fill, and the Softmaxes in which they end."""
    reached, softmaxes, waiting = set(draft.node.outputs), set[Node](), list(draft.node.outputs)
    while waiting:
        if (value := waiting.pop()) in draft.samples.outputs:
            raise DeclinedError("the constant reaches an output, which another one would change")
        for reader in (each for each in value.consumers if each.live and not _ignores_the_size(each)):
            if reader.op_type == "Softmax" and not reader.domain:
                softmaxes.add(reader)
            elif reader.domain or not _carries(reader):
                raise DeclinedError(f"the constant reaches a {reader.op_type}, so it is not only a Softmax's mask")
            else:
                waiting += set(reader.outputs) - reached
                reached.update(reader.outputs)
    return reached, sorted(softmaxes, key=draft.samples.order.__getitem__)


def _has_equal_rows(value: Value, steps: int = _MOST_STEPS) -> bool:
    """As a mask of padding alone has. It then closes a row only where the whole sequence is padding."""
    if value.shape is not None and prod(value.shape[-2:-1]) == 1:
        return True
    if value.constant and (data := value.data) is not None:
        return bool((data == data[..., :1, :]).all())
    if not steps or not (node := value.producer) or node.op_type not in _ROW_WISE:
        return False
    operands = node.inputs[: 1 if node.op_type == "Expand" else None]
    return all(_has_equal_rows(operand, steps - 1) for operand in operands if operand)


def _bounded(draft: Draft, value: Value) -> Tensor:
    x = tensor(draft, value)
    if value.shape == () or (value.stored is not None and prod(value.shape or ()) == 1):
        return x.like(np.clip(np.asarray(value.data), -FILL, FILL))
    return x.clip(-FILL, FILL)  # the converter folds it


def _write(draft: Draft) -> None:
    node, large = draft.node, _large(draft.node)
    reached, softmaxes = _masked(draft)
    if not softmaxes:
        if node.op_type != "Where" or reached != set(node.outputs):
            raise DeclinedError("")
        draft.summary = "Mask with -10,000: what reads this mask only tests it."
    first, *others = (_bounded(draft, v) if v in large else tensor(draft, v) for v in node.inputs if v)
    draft.set_output(first.apply(node.op_type, *others).view, here=True)
    draft.altered, draft.exact = reached, False
    # In floats a huge fill swallows the scores that it is added to, so a closed row gets equal weights.
    is_added = any(value.producer and value.producer.op_type in _SUMS for value in reached)
    pattern = node.inputs[:1] if node.op_type == "Where" else large if node.op_type in _SUMS else node.inputs
    if is_added and max(large.values()) >= HALF_MASK_FILL and not all(_has_equal_rows(v) for v in pattern if v):
        draft.summary = "Mask with -10,000, and level the masked scores, so that a closed row keeps its equal weights."
        for draft.node in softmaxes:
            logits = tensor(draft, draft.node.inputs[0] or node.outputs[0])
            logits.apply("Max", _FLOOR).apply("Softmax", **draft.node.attrs).output()
        draft.node = node


REWRITE = Rewrite(
    "finite-mask",
    "Mask with -10,000, which the Softmax turns into 0 just the same.",
    {"Mul", "Where", "Add", "Sub"},
    _write,
    any_shape=True,
)
