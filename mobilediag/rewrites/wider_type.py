"""An op on a type that MNN has no kernel for, between Casts to one that it has."""

from mobilediag.checks.faults.known.details import BYTES
from mobilediag.rewrites.engine.dims import DeclinedError, fixed
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, views
from mobilediag.rewrites.parts.copies import operands_of
from mobilediag.rewrites.parts.quantisation import wrapped

_NEED_FLOATS = frozenset({"ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "MaxPool"})
_CAN_OVERFLOW = frozenset({"Add", "Sub", "Mul", "Neg", "Abs", "Div", "Pow", "ReduceSum", "ReduceProd"})


def _write(draft: Draft) -> None:
    node = draft.node
    inputs = operands_of(draft)
    narrow = inputs[0].dtype if inputs and inputs[0] else ""
    if len(node.outputs) > 1 or node.op_type in ("Resize", "BitShift") or "int" not in narrow:
        raise DeclinedError("a wider type would give other results")
    wide = "float32" if node.op_type in _NEED_FLOATS else "int32"
    count = 1 if node.op_type.startswith("Reduce") else len(inputs)
    widened = views([x.cast(wide) if x and x.dtype == narrow and i < count else x for i, x in enumerate(inputs)])
    dtype = node.outputs[0].dtype
    y = Tensor(draft, draft.same_op(widened, fixed(*node.outputs[0].shape or ())), wide if dtype == narrow else dtype)
    (wrapped(y, dtype) if dtype in BYTES and node.op_type in _CAN_OVERFLOW else y).output()
    draft.exact = False


REWRITE = Rewrite(
    "wider-type", "Cast to int32 or float before it, and back after it.", frozenset(), _write, any_shape=True
)
