"""A GridSample over a volume as one over each depth plane, added up with weights from the depth coordinate.

One plane at a time needs little more memory than the result. Stacking the planes into one tall image would take
only two samples, but a half-precision grid can't address its rows.
"""

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite, check_size
from mobilediag.rewrites.engine.tensors import Tensor, given
from mobilediag.rewrites.parts.rounding import rounded

_OUTSIDE = 3  # a coordinate from which every sample is padding


def _within(points: Tensor, x: Tensor) -> Tensor:
    """Points that give the same samples under zero padding, and that no shift of 4 * _OUTSIDE brings inside."""
    attrs = x.draft.node.attrs
    if attrs.get("padding_mode") != "border":
        return points.clip(-_OUTSIDE, _OUTSIDE)
    if attrs.get("align_corners"):
        return points.clip(-1, 1)
    centres = [1 - 1 / length for length in settled(x.shape[:2:-1])]
    return points.apply("Min", centres).apply("Max", [-centre for centre in centres])


def _write(draft: Draft, wide: bool) -> None:
    """The points may form any rectangle, and with `wide` or without it may fit a GPU's image."""
    x, grid, attrs = given(draft), given(draft, 1), draft.node.attrs
    (batch, channels, _, height, width), (_, planes, rows, columns, _) = x.shape, grid.shape
    if attrs.get("padding_mode") == "reflection" or "cubic" in attrs.get("mode", ""):
        raise DeclinedError("its planes can't be blended linearly")
    if attrs.get("align_corners") and height == width == ONE:
        raise DeclinedError("its planes are single pixels")
    (depth,), nearest = settled([x.shape[2]]), attrs.get("mode") == "nearest"
    check_size(depth)
    area = (rows, planes * columns) if wide else (planes * rows, columns)
    grid, volume = grid.reshape(batch, area[0] * area[1], 3), x.reshape(batch * channels, depth, height * width)
    points, z = _within(grid.narrow(2, 0, 2).reshape(batch, *area, 2), x), grid.narrow(2, 2, 1).reshape(batch, *area, 1)
    z = z * ((depth - attrs.get("align_corners", 0)) / 2) + (depth - 1) / 2
    z = z.clip(0, depth - 1) if attrs.get("padding_mode") == "border" else z.clip(-1, depth)
    z = rounded(z) if nearest else z
    total, shape = None, (batch, channels, *area)
    for index in range(depth):
        distance = (z - index).apply("Abs")
        # Points that are a plane or more away sample the padding, since a weight of 0 wouldn't remove an infinity.
        near = points + distance.apply("Floor") * (4 * _OUTSIDE)
        plane = volume.narrow(1, index, 1).reshape(batch, channels, height, width)
        term = plane.op("GridSample", [near], shape, attrs | {"padding_mode": "zeros"})
        if not nearest:
            term *= (z.like(1) - distance).reshape(batch, 1, *area)
        total = total + term if total else term
    assert total
    draft.set_output(total.reshape(batch, channels, planes, rows, columns).view)
    draft.exact = False


REWRITE = Rewrite(
    "sample-planes",
    "Sample one depth plane at a time with a 2-D GridSample, and add them up weighted by the depth coordinate.",
    frozenset({"GridSample"}),
    _write,
    [(False,), (True,)],
)
