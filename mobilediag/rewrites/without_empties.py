"""A node that reads or makes an empty tensor, in ops that MNN sizes rightly."""

from math import inf

from mobilediag.rewrites.engine.dims import ONE, ZERO, DeclinedError, Dims, fixed, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, constant, given

_OF_NOTHING = {"ReduceSum": 0, "ReduceL1": 0, "ReduceL2": 0, "ReduceSumSquare": 0, "ReduceProd": 1, "Det": 1}
_OF_NO_FLOATS = {"ReduceMax": -inf, "ReduceMin": inf, "ReduceLogSum": -inf, "ReduceLogSumExp": -inf}


def _input_shape(draft: Draft) -> Dims:
    source = draft.node.input(0)
    return draft.samples.shape(source) if source else ()


def _filled(draft: Draft, fill: float, index: int = 0) -> Tensor:
    """Of an output's shape. A free size has to be one that the input has too."""
    known = {size: size for size in _input_shape(draft)}
    shape = [known.get(size, size) for size in draft.expected(index)]
    settled([size for size in shape if size not in known])
    y = constant(draft, fill, draft.node.outputs[index].dtype).expand(*(ONE if s == ZERO else s for s in shape))
    if empty := [axis for axis, size in enumerate(shape) if size == ZERO]:
        nothing = (ZERO,) * len(empty)
        y = y.op("Slice", [], shape, None, starts=nothing, ends=nothing, axes=fixed(*empty), steps=(ONE,) * len(empty))
    return y


def _split(draft: Draft) -> None:
    x, axis, start = given(draft), draft.axis(), ZERO
    for index, size in enumerate(draft.samples.parameter(draft.node, "split", 1) or _equal_parts(draft, axis)):
        if draft.is_used(index):
            (_filled(draft, 0, index) if size == ZERO else x.narrow(axis, start, size)).output(index)
        start += size
    draft.summary = "Take each part with a Slice."


def _equal_parts(draft: Draft, axis: int) -> Dims:
    return fixed(*settled([draft.expected(index)[axis] for index in range(len(draft.node.outputs))]))


def _write(draft: Draft) -> None:
    node = draft.node
    fills = _OF_NOTHING | (_OF_NO_FLOATS if "float" in node.outputs[0].dtype else {})
    if node.op_type == "Split":
        _split(draft)
    elif ZERO in draft.expected():
        _filled(draft, 0).output()
    elif ZERO in _input_shape(draft) and node.op_type in fills:
        _filled(draft, fills[node.op_type]).output()
    else:
        raise DeclinedError("it is empty only at some sizes, or ONNX leaves its result undefined")


_OP_TYPES = frozenset({"Split", "Slice", "Reshape", *_OF_NOTHING, *_OF_NO_FLOATS})
REWRITE = Rewrite("without-empties", "Replace the node with the constant that it gives.", _OP_TYPES, _write)
