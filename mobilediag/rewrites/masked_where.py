"""`x[mask] = value` and `x[mask] = f(x[mask])` as a Where, in which no shape depends on the mask."""

from math import prod

from mobilediag.ir.nodes import integers
from mobilediag.ir.source import Node, Value
from mobilediag.rewrites.counted_scatter import listed_updates
from mobilediag.rewrites.engine.dims import DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, tensor
from mobilediag.rewrites.parts.masked import NOT_THE_FORM, assignment, made_by, mask_behind, take_over

# They also run on the elements that the mask leaves out, so none may stop at a value, as a division of integers does.
_OF_ANY_TYPE = ("Add", "Sub", "Mul", "Neg", "Abs", "Max", "Min", "Clip", "Relu", "Identity")
_OF_FLOATS = ("Div", "Pow", "Sqrt", "Exp", "Log", "Reciprocal", "Sigmoid", "Tanh", "Sin", "Cos", "Floor", "Ceil", "Erf")
_MOST_STEPS = 8


class _Spread:
    """Turns the list of updates into a tensor that holds each of them at its place."""

    def __init__(self, draft: Draft, mask: Value) -> None:
        self.draft, self.shape = draft, mask.shape or ()
        self.picking, self.rows = _picking(mask)
        self.given = [self.picking]
        self._known: dict[Value, Tensor] = {}

    def listed(self, value: Value | None, steps: int = _MOST_STEPS) -> Tensor:
        """Of a value whose first axis goes over the places or rows that are picked."""
        node = value.producer if value and steps else None
        if value is None or node is None:
            raise DeclinedError(NOT_THE_FORM)
        if value not in self._known:
            self._known[value] = self._result(node, steps - 1)
        return self._known[value]

    def _result(self, node: Node, steps: int) -> Tensor:
        result, first = node.outputs[0], node.input(0)
        if made_by(result, "GatherND") and first and first.shape == self.shape and not node.attrs.get("batch_dims"):
            if mask_behind(node.input(1)) is self.picking:
                return self._read(first)
        elif made_by(result, "Expand") and first:
            return self._read(first) if self._is_alike_everywhere(first) else self.listed(first, steps)
        elif made_by(result, *_OF_ANY_TYPE, *(_OF_FLOATS if "float" in result.dtype else ())):
            shared = [each for each in node.inputs if each is None or self._is_alike_everywhere(each)]
            if None not in shared and len(shared) < len(node.inputs):
                operands = [self._read(v) if v and v in shared else self.listed(v, steps) for v in node.inputs]
                self.draft.exact = False  # a kernel may round by an element's position
                return operands[0].apply(node.op_type, *operands[1:], **node.attrs)
        raise DeclinedError(NOT_THE_FORM)

    def _is_alike_everywhere(self, value: Value) -> bool:
        """One number, or one row where the mask picks rows. A computed axis of 1 may be a count that is 1 just now."""
        shape = value.shape
        if shape is None or len(shape) > len(self.shape):
            return False
        if not shape or (value.stored and prod(shape) == 1):
            return True
        return len(shape) <= self.rows and 1 not in shape and shape == self.shape[-len(shape) :]

    def _read(self, value: Value) -> Tensor:
        self.given.append(value)
        return tensor(self.draft, value)


def _picking(mask: Value) -> tuple[Value, int]:
    """The mask before it was repeated over the last axes, and how many those are."""
    shape, repeat = mask.shape or (), made_by(mask, "Expand")
    inner, added = repeat.input(0) if repeat else None, 0
    while (step := made_by(inner, "Unsqueeze")) and inner and inner.shape and (axes := integers(step, 1, "axes")):
        if min(axis % len(inner.shape) for axis in axes) != len(inner.shape) - len(axes):
            break
        inner, added = step.input(0), added + len(axes)
    return (inner, added) if inner and inner.shape == shape[: len(shape) - added] else (mask, 0)


def _write(draft: Draft) -> None:
    scatter, base, mask = assignment(draft.node)
    updates = listed_updates(scatter) or scatter.input(2)
    if (flat := made_by(updates, "Reshape")) and integers(flat, 1) == [-1]:
        updates = flat.input(0)
    draft.node, spread = scatter, _Spread(draft, mask)
    spread.listed(updates).where(tensor(draft, mask), tensor(draft, base)).output()
    take_over(draft, scatter, (base, *spread.given))


_SUMMARY = "Compute the new values for every element, and select them with Where."
REWRITE = Rewrite("masked-where", _SUMMARY, {"NonZero"}, _write, any_shape=True)
