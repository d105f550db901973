"""The arithmetic before a node with its constant second, since the converter takes the layout from the first."""

from mobilediag.ir.source import Node
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given

_ARITHMETIC = ("Add", "Mul", "Max", "Min", "Sub", "Div")
_MOST_STEPS = 8


def _constant_first(node: Node) -> Node:
    for _ in range(_MOST_STEPS):
        source = next((value for value in node.inputs if value and not value.constant), None)
        if source is None or source.producer is None:
            break
        node = source.producer
        if node.op_type in _ARITHMETIC and [bool(each and each.constant) for each in node.inputs] == [True, False]:
            return node
    raise DeclinedError("no arithmetic just before it has a constant first")


def _write(draft: Draft) -> None:
    draft.node = node = _constant_first(draft.node)
    stored, x = given(draft), given(draft, 1)
    if node.op_type == "Div":
        draft.float_type()
        draft.exact = False
        (x.apply("Reciprocal") * stored).output()
    else:
        (x.apply("Neg") + stored if node.op_type == "Sub" else x.apply(node.op_type, stored)).output()


REWRITE = Rewrite("constant-last", "Put the constant second in the arithmetic before it.", frozenset(), _write)
