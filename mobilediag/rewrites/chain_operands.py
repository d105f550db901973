"""A Sum, Mean, Max or Min of several inputs as binary ops, since the converter stacks them and reduces the stack."""

from functools import reduce

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given

_BINARY = {"Sum": "Add", "Mean": "Add", "Max": "Max", "Min": "Min"}


def _write(draft: Draft) -> None:
    op_type, count = draft.node.op_type, len(draft.node.inputs)
    if count < 3 and _BINARY[op_type] == op_type:
        raise DeclinedError("it is binary already")
    y = reduce(lambda a, b: a.apply(_BINARY[op_type], b), (given(draft, index) for index in range(count)))
    (y / count if op_type == "Mean" else y).output()
    draft.exact = _BINARY[op_type] == op_type


REWRITE = Rewrite("chain-operands", "Combine the inputs two at a time.", _BINARY.keys(), _write, any_shape=True)
