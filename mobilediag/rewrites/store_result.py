"""A node on nothing but constants, as its result."""

from math import prod

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite, check_size
from mobilediag.rewrites.engine.tensors import constant


def _write(draft: Draft) -> None:
    node = draft.node
    if not all(value.constant for value in node.outputs):
        raise DeclinedError("")
    for index, value in enumerate(node.outputs):
        check_size(0, prod(value.shape or ()))
        if value.data is None or draft.samples.varies(value):
            raise DeclinedError("its result is not known before the model runs")
        constant(draft, value.data, value.dtype).output(index)
    draft.exact = False


REWRITE = Rewrite("store-result", "Compute it once, and store the result as a constant.", frozenset(), _write)
