"""A choice among 8-bit values, made among floats, which hold each of them exactly in half precision too."""

from mobilediag.checks.faults.known.details import BYTES
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, all_given


def _write(draft: Draft) -> None:
    if (dtype := draft.node.outputs[0].dtype) not in BYTES:
        raise DeclinedError("it gives no 8-bit values")
    operands = all_given(draft)
    inputs = [(x.cast("float32") if x.dtype == dtype else x).view for x in operands]
    Tensor(draft, draft.same_op(inputs, draft.expected()), "float32").output()


REWRITE = Rewrite(
    "bytes-as-floats",
    "Cast the values to float before it, and back after it.",
    {"Where", "Gather", "GatherElements", "GatherND"},
    _write,
)
