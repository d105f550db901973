"""An ArgMax or ArgMin without select_last_index, which MNN ignores."""

import numpy as np

from mobilediag.rewrites.engine.dims import ONE, fixed, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, check_size, literal
from mobilediag.rewrites.engine.tensors import given


def _write(draft: Draft) -> None:
    """Searching the reversed axis would be shorter, but which value wins beside a NaN depends on the order."""
    x, attrs = draft.operand(), draft.node.attrs
    axis = draft.axis()
    (length,) = settled([x.shape[axis]])
    check_size(0, length)
    single = (*x.shape[:axis], ONE, *x.shape[axis + 1 :])
    first = draft.add(draft.node.op_type, [x], single, {"axis": axis, "keepdims": 1})
    indices = literal(np.arange(length).reshape(length, *[1] * (len(x.shape) - axis - 1)), "int32")
    # Not a GatherElements, which crashes a Module on a GPU.
    is_first = draft.add("Equal", [draft.cast(first, "int32"), indices], x.shape)
    alone = draft.apply("Where", is_first, x, literal(0, given(draft).dtype))
    best = draft.add("ReduceSum", [alone], single, {"keepdims": 1}, axes=fixed(axis))
    ties = draft.cast(draft.apply("Equal", x, best), "int32")
    last = draft.add("ReduceMax", [draft.apply("Mul", ties, indices)], single, {"keepdims": 1}, axes=fixed(axis))
    shape = single if attrs.get("keepdims", 1) else (*x.shape[:axis], *x.shape[axis + 1 :])
    draft.set_output(draft.cast(last, "int64").reshaped(shape))


REWRITE = Rewrite(
    "last-index",
    "Find the first such value, and take the largest index that holds the same.",
    {"ArgMax", "ArgMin"},
    _write,
)
