"""Each op on a form of its tensors in which the axes that it treats alike are merged."""

from collections import Counter
from collections.abc import Callable, Container, Sequence

from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import (
    ONE,
    DeclinedError,
    Dims,
    Size,
    aligned,
    around_axis,
    broadcast_dims,
    merged,
    product,
    runs,
)
from mobilediag.rewrites.engine.draft import RESHAPES, Draft, View
from mobilediag.rewrites.parts.pads import padded
from mobilediag.rewrites.parts.products import PRODUCTS, folded
from mobilediag.rewrites.parts.reductions import PLAIN_REDUCTIONS, reduced, reduced_axes, softmax
from mobilediag.rewrites.parts.repeats import BINARY, REPEATS, expanded, repeated, rounds_by_path
from mobilediag.rewrites.parts.slices import cuts_of, sliced, split_parts
from mobilediag.rewrites.parts.transposes import permutation, transposed

_UNARY = (
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cast", "Ceil", "Celu", "Clip", "Cos", "Cosh", "Elu",
    "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Log", "Mish", "Neg", "Not", "Reciprocal",
    "Relu", "Round", "Selu", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Tan", "Tanh",
)  # fmt: skip
_BUDGET = 8


def _reshape(draft: Draft) -> View:
    """Free sizes come from the input, from the requested shape, or at most one from the others."""
    x, node = draft.operand(), draft.node
    known = {
        size: size for size in (*(draft.samples.parameter(node, "", 1) if node.op_type == "Reshape" else ()), *x.shape)
    }
    sizes = [known.get(size) if size.free else size for size in draft.expected()]
    if sizes.count(None) > 1:
        raise DeclinedError("it depends on a free axis")
    return x.reshaped([size or _quotient(x.shape, list(filter(None, sizes))) for size in sizes])


def _quotient(whole: Dims, parts: Sequence[Size]) -> Size:
    """Sizes on both sides cancel first, so that an empty batch is not divided by."""
    above, below = Counter(whole), Counter(parts)
    return product((above - below).elements()) // product((below - above).elements())


def _unary(draft: Draft) -> View:
    x = draft.operand()
    rest = [draft.read(value) if value else None for value in draft.node.inputs[1:]]
    return draft.same_op([x.reshaped(x.stored), *rest], x.stored).reshaped(x.shape)


def _elementwise(draft: Draft) -> View:
    operands = draft.operands()
    target = broadcast_dims(*(x.shape for x in operands))
    shapes = [aligned(x.shape, len(target)) for x in operands]

    def kind(axis: int) -> object:
        plain = all(shape[axis] in (ONE, target[axis]) for shape in shapes)
        return tuple(shape[axis] == ONE for shape in shapes) if plain else axis

    groups = runs((axis for axis, size in enumerate(target) if size != ONE), kind)
    if len(groups) > 3 or len(operands) > 2:
        operands = [expanded(draft, x, target, _BUDGET, merge=True) for x in operands]
        shapes, groups = [target] * len(operands), [list(range(len(target)))]
    draft.exact &= not rounds_by_path(draft.node)
    inputs = [x.reshaped(merged(shape, groups)) for x, shape in zip(operands, shapes, strict=True)]
    return draft.same_op(inputs, merged(target, groups)).reshaped(target)


def _concat(draft: Draft) -> View:
    axis, parts = draft.axis(), draft.operands()
    inputs = [x.reshaped(around_axis(x.shape, axis, x.shape[axis])) for x in parts]
    shape = parts[0].shape
    result = draft.add("Concat", inputs, around_axis(shape, axis, draft.expected()[axis]), {"axis": 1})
    return result.reshaped((*shape[:axis], result.shape[1], *shape[axis + 1 :]))


def _gather(draft: Draft) -> View:
    axis, (x, indices) = draft.axis(), draft.operands()
    inputs = [x.reshaped(around_axis(x.shape, axis, x.shape[axis])), indices.reshaped([product(indices.shape)])]
    result = draft.add("Gather", inputs, around_axis(x.shape, axis, product(indices.shape)), {"axis": 1})
    return result.reshaped((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _reduce(draft: Draft) -> View:
    if "float" not in draft.node.outputs[0].dtype and draft.node.op_type == "ReduceMean":
        raise DeclinedError("a mean of integers rounds at each step")
    return reduced(draft, draft.node.op_type, draft.operand(), reduced_axes(draft))


_FORMS: dict[str, Callable[[Draft], View | list[View]]] = {
    **dict.fromkeys(RESHAPES, _reshape),
    **dict.fromkeys(_UNARY, _unary),
    **dict.fromkeys((*BINARY, "Where"), _elementwise),
    **dict.fromkeys(REPEATS, lambda draft: repeated(draft, _BUDGET, merge=True)),
    **dict.fromkeys(PRODUCTS, folded),
    **dict.fromkeys(PLAIN_REDUCTIONS, _reduce),
    **dict.fromkeys(("Softmax", "LogSoftmax"), softmax),
    "Transpose": lambda draft: transposed(draft, draft.operand(), permutation(draft), _BUDGET),
    "Slice": lambda draft: sliced(draft, draft.operand(), cuts_of(draft), _BUDGET),
    "Pad": lambda draft: padded(draft, merge=True),
    "Concat": _concat,
    "Gather": _gather,
    "Split": split_parts,
}


def write_merged(draft: Draft, nodes: list[Node], inner: Container[Value]) -> None:
    """Rewrite `nodes`, which are in order. The tensors in `inner` never get their own shape."""
    for node in nodes:
        draft.node = node
        if node.domain or node.op_type not in _FORMS:
            raise DeclinedError(f"{node.op_type} has no form with fewer axes")
        made = _FORMS[node.op_type](draft)
        views = made if isinstance(made, list) else [made]
        for index, (value, view) in enumerate(zip(node.outputs, views, strict=True)):
            if value in inner:
                draft.views[value] = view
            else:
                draft.set_output(view, index, here=True)
    draft.covers += nodes
