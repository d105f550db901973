"""A GridSample over a volume as one over planes: sample every depth plane, and blend them by the depth coordinate."""

from math import prod

import numpy as np

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, current, fixed, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, View, check_size, literal
from mobilediag.rewrites.engine.slices import Cut, sliced

_MOST_SAMPLES = 1 << 26  # of all the planes together


def _plane_weights(draft: Draft, z: View, depth: int) -> View:
    """Stacking the planes into one tall image would be cheaper, but half precision can't address its rows."""
    attrs, dtype = draft.node.attrs, draft.node.outputs[0].dtype

    def each(op_type: str, x: View, *numbers: float) -> View:
        return draft.add(op_type, [x, *(literal(number, dtype) for number in numbers)], x.shape)

    z = each("Add", each("Mul", z, (depth - attrs.get("align_corners", 0)) / 2), (depth - 1) / 2)
    z = each("Clip", z, 0, depth - 1) if attrs.get("padding_mode") == "border" else z
    z = each("Round", z) if attrs.get("mode") == "nearest" else z
    check_size(0, depth)
    planes = literal(np.arange(depth).reshape(depth, 1), dtype)
    distance = draft.add("Sub", [z, planes], (*z.shape[:2], *fixed(depth), z.shape[3]))
    return each("Relu", each("Add", each("Neg", each("Abs", distance)), 1))


def _write(draft: Draft) -> None:
    x, grid = draft.operands()
    (batch, channels, depth, height, width), (_, planes, rows, columns, three) = x.shape, grid.shape
    points, attrs = planes * rows * columns, draft.node.attrs
    if attrs.get("padding_mode") == "reflection" or "cubic" in attrs.get("mode", ""):
        raise DeclinedError("its planes can't be blended linearly")
    if prod(current((batch, channels, depth, points))) > _MOST_SAMPLES:
        raise DeclinedError("sampling every depth plane would take too much memory")
    zero, two = fixed(0, 2)
    flat = sliced(draft, grid, [Cut(4, zero, two, 1, two)]).reshaped((batch, planes * rows, columns, two))
    z = sliced(draft, grid, [Cut(4, two, three, 1, ONE)]).reshaped((batch, ONE, ONE, points))
    images = x.reshaped((batch, channels * depth, height, width))
    samples = draft.same_op([images, flat], (batch, channels * depth, planes * rows, columns))
    samples = samples.reshaped((batch, channels, depth, points))
    weights, nothing = _plane_weights(draft, z, *settled([depth])), literal(0, draft.node.outputs[0].dtype)
    # A weight of 0 doesn't remove an infinity in a far plane.
    near = draft.add(
        "Where", [draft.add("Greater", [weights, nothing], weights.shape), samples, nothing], samples.shape
    )
    terms = draft.add("Mul", [near, weights], samples.shape)
    blended = draft.add("ReduceSum", [terms], (batch, channels, ONE, points), {"keepdims": 1}, axes=fixed(2))
    draft.set_output(blended.reshaped((batch, channels, planes, rows, columns)))
    draft.exact = False


REWRITE = Rewrite(
    "sample-planes",
    "Sample every depth plane with a 2-D GridSample, and blend the planes by the depth coordinate.",
    frozenset({"GridSample"}),
    _write,
)
