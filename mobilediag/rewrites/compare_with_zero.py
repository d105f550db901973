"""A Cast to bool as the comparison that it stands for."""

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given

_EQUAL_OF_FLOATS = 11


def _write(draft: Draft) -> None:
    x = given(draft)
    if draft.node.outputs[0].dtype != "bool" or x.dtype == "bool":
        raise DeclinedError("it doesn't cast a number to bool")
    if x.dtype in ("int8", "uint8", "int16", "uint16"):
        x = x.cast("int32")
    if "float" in x.dtype and draft.opset < _EQUAL_OF_FLOATS:
        # A denormal bound would be flushed to zero. Only a NaN fails the second test.
        size = x.apply("Abs")
        ((size > 0) | ~(size > -1)).output()
    else:
        (~x.apply("Equal", 0)).output()


REWRITE = Rewrite("compare-with-zero", "Compare with zero.", {"Cast", "CastLike"}, _write, any_shape=True)
