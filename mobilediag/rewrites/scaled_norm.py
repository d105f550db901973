"""A LayerNorm or InstanceNorm in plain ops that the converter leaves apart, and whose squares can't overflow a half."""

from math import sqrt

from mobilediag.rewrites.engine.dims import ONE, product
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, given, optional


def _normalised(x: Tensor, axis: int) -> Tensor:
    """Each row is first divided by its largest deviation, which the result doesn't depend on."""
    rows = x if axis == x.rank - 1 else x.reshape(*x.shape[:axis], product(x.shape[axis:]))
    floor = sqrt(x.draft.node.attrs.get("epsilon", 1e-5))
    centred = rows - rows.reduce("Mean", -1)
    peak = centred.apply("Abs").reduce("Max", -1) + floor
    unit, least = centred / peak, peak.like(floor) / peak
    return (unit / ((unit * unit).reduce("Mean", -1) + least * least).apply("Sqrt")).reshape(*x.shape)


def _write(draft: Draft) -> None:
    x, scale, bias = given(draft), given(draft, 1), optional(draft, 2)
    draft.float_type()
    if draft.node.op_type == "LayerNormalization":
        (_normalised(x, draft.axis(-1)) * scale + bias).output()
    else:
        column = (*scale.shape, *[ONE] * (x.rank - 2))
        (_normalised(x, 2) * scale.reshape(*column) + (bias and bias.reshape(*column))).output()
    draft.exact = False


REWRITE = Rewrite(
    "scaled-norm",
    "Write the normalisation in plain ops, with each row divided by its largest deviation before it is squared.",
    {"LayerNormalization", "InstanceNormalization"},
    _write,
)
