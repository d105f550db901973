"""The node itself on other operands, and a copy that MNN's converter neither removes nor looks through."""

from collections.abc import Mapping, Sequence
from typing import Any

from mobilediag.rewrites.engine.dims import DeclinedError, Dims, fixed
from mobilediag.rewrites.engine.draft import Draft
from mobilediag.rewrites.engine.tensors import Tensor, optional, views

_MAX_OF_INTEGERS = 12


def operands_of(draft: Draft) -> list[Tensor | None]:
    return [optional(draft, index) for index in range(len(draft.node.inputs))]


def repeated(
    draft: Draft,
    operands: Sequence[Tensor | None],
    attrs: Mapping[str, Any] | None = None,
    shapes: Sequence[Dims] = (),
) -> list[Tensor]:
    """The node's results. Without `shapes` theirs are mere labels, which suits a rewrite that uses no size."""
    node = draft.node
    if node.bodies or node.domain:
        raise DeclinedError(f"a {node.op_type} can't be copied")
    shapes = shapes or [fixed(*value.shape or ()) for value in node.outputs]
    results = draft.add_several(node.op_type, views(operands), shapes, node.attrs if attrs is None else attrs)
    return [Tensor(draft, view, value.dtype) for view, value in zip(results, node.outputs, strict=True)]


def set_outputs(results: Sequence[Tensor]) -> None:
    for index, result in enumerate(results):
        result.output(index)


def kept_copy(x: Tensor) -> Tensor:
    if x.dtype == "bool":
        return x & x
    if "float" in x.dtype or x.draft.opset >= _MAX_OF_INTEGERS:
        return x.apply("Max", x)
    return x.apply("Neg").apply("Neg")
