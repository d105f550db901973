"""A cubic GridSample as a linear one at the centres of the 16 pixels around each point, and their weighted sum."""

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Size
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, concat, given, number
from mobilediag.rewrites.parts.filters import cubic_weight


def _taps(coordinate: Tensor, length: Size) -> tuple[Tensor, Tensor]:
    """[batch, 4, points]: the coordinates of the pixels along one axis, and their weights."""
    size = number(coordinate.draft, length).cast(coordinate.dtype)
    middle = (size - 1) * 0.5
    half = middle if coordinate.draft.node.attrs.get("align_corners") else size * 0.5
    at = coordinate * half + middle
    pixels = at.apply("Floor") + at.like([[-1], [0], [1], [2]])
    return (pixels - middle) / half.apply("Max", 0.25), cubic_weight(pixels - at)


def _write(draft: Draft) -> None:
    x, grid, attrs = given(draft), given(draft, 1), draft.node.attrs
    if x.rank != 4 or attrs.get("mode") not in ("cubic", "bicubic"):
        raise DeclinedError("it doesn't sample an image cubically")
    (batch, channels, height, width), points = x.shape, grid.shape[1] * grid.shape[2]
    flat = grid.reshape(batch, 1, points, 2)
    (across, by_column), (down, by_row) = _taps(flat.take(3, 0), width), _taps(flat.take(3, 1), height)
    square = (across.unsqueeze(1).expand(batch, 4, 4, points), down.unsqueeze(2).expand(batch, 4, 4, points))
    pixels = concat([each.reshape(batch, 16, points, 1) for each in square], 3)
    taps = x.op(
        "GridSample",
        [pixels],
        (batch, channels, *pixels.shape[1:3]),
        attrs | {"mode": attrs["mode"].replace("cubic", "linear")},
    )
    weights = (by_column.unsqueeze(1) * by_row.unsqueeze(2)).reshape(batch, ONE, 16, points).cast(x.dtype)
    (taps * weights).reduce("Sum", 2).reshape(batch, channels, *grid.shape[1:3]).output()
    draft.exact = False


_SUMMARY = "Sample the 16 pixels around each point, and weigh them."
REWRITE = Rewrite("sample-cubic", _SUMMARY, {"GridSample"}, _write)
