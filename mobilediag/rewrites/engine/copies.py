"""The node itself on other operands, and a copy that MNN's converter neither removes nor looks through."""

from collections.abc import Mapping, Sequence
from typing import Any

from mobilediag.rewrites.engine.dims import DeclinedError, fixed
from mobilediag.rewrites.engine.draft import Draft
from mobilediag.rewrites.engine.tensors import Tensor, optional

_MAX_OF_INTEGERS = 12


def operands_of(draft: Draft) -> list[Tensor | None]:
    return [optional(draft, index) for index in range(len(draft.node.inputs))]


def trimmed(operands: Sequence[Tensor | None]) -> list[Tensor | None]:
    """Without the inputs that are left out at the end."""
    kept = list(operands)
    while kept and kept[-1] is None:
        kept.pop()
    return kept


def repeated(draft: Draft, operands: Sequence[Tensor | None], attrs: Mapping[str, Any] | None = None) -> list[Tensor]:
    """The node's results. Their shapes are mere labels, so this suits a rewrite that uses no size."""
    node = draft.node
    if node.bodies or node.domain:
        raise DeclinedError(f"a {node.op_type} can't be copied")
    shapes = [fixed(*value.shape or ()) for value in node.outputs]
    inputs = [each.view if each else None for each in operands]
    views = draft.add_several(node.op_type, inputs, shapes, node.attrs if attrs is None else attrs)
    return [Tensor(draft, view, value.dtype) for view, value in zip(views, node.outputs, strict=True)]


def set_outputs(results: Sequence[Tensor]) -> None:
    for index, result in enumerate(results):
        result.output(index)


def kept_copy(x: Tensor) -> Tensor:
    if x.dtype == "bool":
        return x & x
    if "float" in x.dtype or x.draft.opset >= _MAX_OF_INTEGERS:
        return x.apply("Max", x)
    return x.apply("Neg").apply("Neg")
