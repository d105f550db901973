"""How each opset writes an op: the op's name, and which of its lists are attributes and which inputs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mobilediag.rewrites.engine.dims import DeclinedError, Dims, current, settled
from mobilediag.rewrites.engine.draft import DraftOp, Ref

OLDEST_OPSET = 9
# The opset from which an op takes its lists as inputs. Those not named always did.
_AS_INPUTS = {"Slice": 10, "Pad": 11, "ReduceSum": 13, "Split": 13, "Squeeze": 13, "Unsqueeze": 13}
_AS_INPUTS |= dict.fromkeys(("ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"), 18)
ALLOWZERO = 14

Operand = Ref | Dims | None


class OpsetForm(NamedTuple):
    op_type: str
    operands: list[Operand]
    attrs: dict[str, Any]


def in_opset(op: DraftOp, opset: int) -> OpsetForm:
    attrs, lists = dict(op.attrs), dict(op.lists)
    if not lists:
        return OpsetForm(op.op_type, [*op.inputs], attrs)
    if "scales" in lists:
        return _nearest(op, opset, np.array(current(lists["scales"]), np.float32))
    if opset < _AS_INPUTS.get(op.op_type, 0):
        if any(stride.now != 1 for stride in lists.pop("steps", ())):
            raise DeclinedError(f"opset {opset} has no Slice with steps")
        return OpsetForm(op.op_type, [*op.inputs], attrs | {name: settled(sizes) for name, sizes in lists.items()})
    if op.op_type == "Reshape":
        free = sum(size.free for size in lists["to"])
        if free == 1:
            return OpsetForm(
                "Reshape", [*op.inputs, np.array([-1 if s.free else s.now for s in lists["to"]], np.int64)], {}
            )
        if free and opset >= ALLOWZERO:
            attrs["allowzero"] = 1  # a free size may be 0, as in an empty cache
    return OpsetForm(op.op_type, [*op.inputs[:1], *lists.values(), *op.inputs[1:]], attrs)


def _nearest(op: DraftOp, opset: int, scales: NDArray[Any]) -> OpsetForm:
    attrs = {"mode": "nearest"}
    if opset < 11:
        return OpsetForm("Upsample" if opset < 10 else "Resize", [*op.inputs, scales], attrs)
    region = np.zeros(0, np.float32) if opset < 13 else None
    attrs |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return OpsetForm("Resize", [*op.inputs, region, scales], attrs)
