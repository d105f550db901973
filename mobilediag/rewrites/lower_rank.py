"""Bring tensors under MNN's rank limit: each op that touches one works on a form with its like axes merged."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from itertools import accumulate

from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.engine.dims import (
    ONE,
    DeclinedError,
    Dims,
    Size,
    aligned,
    broadcast_dims,
    fixed,
    isolating,
    merged,
    product,
    runs,
    settled,
)
from mobilediag.rewrites.engine.draft import RESHAPES, SAFE_RANK, Draft, Rewrite, View, literal
from mobilediag.rewrites.engine.products import PRODUCTS
from mobilediag.rewrites.engine.samples import Samples
from mobilediag.rewrites.fold_matmul import folded
from mobilediag.rewrites.split_broadcast import BINARY, rounds_by_path
from mobilediag.rewrites.split_pad import padded
from mobilediag.rewrites.split_repeat import REPEATS, expanded, repeated
from mobilediag.rewrites.split_slice import Cut, cuts_of, sliced
from mobilediag.rewrites.split_transpose import permutation, transposed

_UNARY = (
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cast", "Ceil", "Celu", "Clip", "Cos", "Cosh", "Elu",
    "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Log", "Mish", "Neg", "Not", "Reciprocal",
    "Relu", "Round", "Selu", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Tan", "Tanh",
)  # fmt: skip
_BUDGET = 8


def _is_high(value: Value | None) -> bool:
    return value is not None and len(value.shape or ()) > SAFE_RANK


def island(samples: Samples, start: Node) -> list[Node]:
    """The nodes that tensors of high rank join to `start`, in order."""
    found, waiting, seen = {start}, [start], set()
    while waiting:
        node = waiting.pop()
        for value in (*filter(None, node.inputs), *node.outputs):
            if _is_high(value) and value not in seen:
                seen.add(value)
                near = {other for other in (value.producer, *value.consumers) if other and other.live} - found
                found |= near
                waiting += near
    return sorted(found, key=samples.order.__getitem__)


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
    return draft.again([x.reshaped(x.stored), *rest], x.stored).reshaped(x.shape)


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
    return draft.again(inputs, merged(target, groups)).reshaped(target)


def _around(shape: Dims, axis: int, *middle: Size) -> Dims:
    return product(shape[:axis]), *middle, product(shape[axis + 1 :])


def _axis(draft: Draft, default: int = 0) -> int:
    return int(draft.node.attrs.get("axis", default)) % len(draft.operand().shape)


def _concat(draft: Draft) -> View:
    axis, parts = _axis(draft), draft.operands()
    inputs = [x.reshaped(_around(x.shape, axis, x.shape[axis])) for x in parts]
    shape = parts[0].shape
    result = draft.add("Concat", inputs, _around(shape, axis, draft.expected()[axis]), {"axis": 1})
    return result.reshaped((*shape[:axis], result.shape[1], *shape[axis + 1 :]))


def _gather(draft: Draft) -> View:
    axis, (x, indices) = _axis(draft), draft.operands()
    inputs = [x.reshaped(_around(x.shape, axis, x.shape[axis])), indices.reshaped([product(indices.shape)])]
    result = draft.add("Gather", inputs, _around(x.shape, axis, product(indices.shape)), {"axis": 1})
    return result.reshaped((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def split_parts(draft: Draft) -> list[View]:
    axis, x = _axis(draft), draft.operand()
    lengths = [draft.expected(index)[axis] for index in range(len(draft.node.outputs))]
    bounds = fixed(0, *accumulate(settled(lengths)))
    return [sliced(draft, x, [Cut(axis, bounds[i], bounds[i + 1], 1, length)]) for i, length in enumerate(lengths)]


def softmax(draft: Draft) -> View:
    x, flattens = draft.operand(), draft.node.opset < 13
    axis, draft.exact = _axis(draft, 1 if flattens else -1), False
    shape = (product(x.shape[:axis]), product(x.shape[axis:])) if flattens else _around(x.shape, axis, x.shape[axis])
    return draft.add(draft.node.op_type, [x.reshaped(shape)], shape, {"axis": 1}).reshaped(x.shape)


def reduced_axes(draft: Draft) -> list[int]:
    rank, given = len(draft.operand().shape), settled(draft.samples.parameter(draft.node, "axes", 1))
    every = () if draft.node.attrs.get("noop_with_empty_axes") else range(rank)
    return sorted({axis % rank for axis in given or every})


def reduced(draft: Draft, op_type: str, x: View, axes: Sequence[int]) -> View:
    """One run of neighbouring axes at a time, which is how MNN does it too."""
    for run in runs(range(len(x.shape)), axes.__contains__):
        if run[0] in axes:
            before, after = x.shape[: run[0]], x.shape[run[-1] + 1 :]
            groups, (place,) = isolating((*before, product(x.shape[axis] for axis in run), *after), [len(before)])
            shapes = [merged((*before, size, *after), groups) for size in (product(x.shape[a] for a in run), ONE)]
            x = draft.add(op_type, [x.reshaped(shapes[0])], shapes[1], {"keepdims": 1}, axes=fixed(place))
            x, draft.exact = x.reshaped((*before, *[ONE] * len(run), *after)), False
    keep = draft.node.attrs.get("keepdims", 1)
    return x.reshaped([size for axis, size in enumerate(x.shape) if keep or axis not in axes])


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
    **dict.fromkeys(("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"), _reduce),
    **dict.fromkeys(("Softmax", "LogSoftmax"), softmax),
    "Transpose": lambda draft: transposed(draft, draft.operand(), permutation(draft), _BUDGET),
    "Slice": lambda draft: sliced(draft, draft.operand(), cuts_of(draft), _BUDGET),
    "Pad": lambda draft: padded(draft, merge=True),
    "Concat": _concat,
    "Gather": _gather,
    "Split": split_parts,
}


def _flat_copy(draft: Draft, value: Value) -> View:
    if value.stored is None or (data := value.data) is None:
        raise DeclinedError(
            f"{'a weight that is missing or large' if value.stored else 'an input of the model'} has that rank"
        )
    return literal(data.ravel(), value.dtype).reshaped(draft.read(value).shape)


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
                draft.give(view, index, here=True)
    draft.covers += nodes


def _write(draft: Draft) -> None:
    nodes = island(draft.samples, draft.node)
    made = {value for node in nodes for value in node.outputs if _is_high(value)}
    if not made.isdisjoint(draft.samples.outputs):
        raise DeclinedError("an output of the model has that rank")
    for value in {value for node in nodes for value in node.inputs if value and _is_high(value)} - made:
        draft.views[value] = _flat_copy(draft, value)
    write_merged(draft, nodes, made)


REWRITE = Rewrite(
    "lower-rank",
    f"Merge the axes that each op treats alike, so that no tensor has more than {SAFE_RANK}.",
    frozenset(),
    _write,
)
