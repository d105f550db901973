"""A Sum, Mean, Max or Min of several inputs as binary ops, since the converter stacks them and reduces the stack."""

from functools import reduce

from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import all_given

_BINARY = {"Sum": "Add", "Mean": "Add", "Max": "Max", "Min": "Min"}


def chained(draft: Draft) -> None:
    op_type, operands = draft.node.op_type, all_given(draft)
    y = reduce(lambda a, b: a.apply(_BINARY[op_type], b), operands)
    (y / len(operands) if op_type == "Mean" and len(operands) > 1 else y).output()
    draft.exact = _BINARY[op_type] == op_type or len(operands) == 1


def _write(draft: Draft) -> None:
    if len(draft.node.inputs) < 3 and _BINARY[draft.node.op_type] == draft.node.op_type:
        raise DeclinedError("it is binary already")
    chained(draft)


REWRITE = Rewrite("chain-operands", "Combine the inputs two at a time.", _BINARY.keys(), _write, any_shape=True)
