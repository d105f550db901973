"""A GridSample as a weighted sum of the pixels around each position."""

from functools import reduce
from itertools import product

from mobilediag.rewrites.engine import dims
from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Size
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, arange, given, number
from mobilediag.rewrites.parts.rounding import rounded


def _reflected(pixel: Tensor, edge: Tensor, period: Tensor) -> Tensor:
    within = pixel - ((pixel + 0.5) / period).apply("Floor") * period
    return edge - (within - edge).apply("Abs")


def _neighbours(coordinate: Tensor, size: Size) -> list[tuple[Tensor, Tensor]]:
    """Along one axis, the index and the weight of each pixel that a position takes from."""
    draft = coordinate.draft
    attrs, last = draft.node.attrs, number(draft, size - ONE).cast(coordinate.dtype)
    padding, aligned = attrs.get("padding_mode", "zeros"), attrs.get("align_corners")
    # In ONNX's own order, so that the nearest pixel is the same to the last bit.
    position = (coordinate + 1) * 0.5 * last if aligned else ((coordinate + 1) * (last + 1) - 1) * 0.5
    if attrs.get("mode") == "nearest":
        pixels = [(rounded(position), position.like(1))]
    else:
        before = position.apply("Floor")
        pixels = [(before, before + 1 - position), (before + 1, position - before)]
    if padding == "reflection":
        edge, period = (last, (last * 2).apply("Max", 1)) if aligned else (last + 0.5, (last + 1) * 2)
        pixels = [(_reflected(pixel, edge, period), weight) for pixel, weight in pixels]
    found = []
    for pixel, weight in pixels:
        inside = pixel.apply("Max", 0).apply("Min", last)
        if padding == "zeros":
            weight = weight * (pixel.like(1) - (pixel - inside).apply("Abs")).apply("Max", 0)
        found.append((inside.cast("int64"), weight))
    return found


def _write(draft: Draft) -> None:
    attrs, x, grid = draft.node.attrs, given(draft, 0), given(draft, 1)
    if "cubic" in attrs.get("mode", ""):
        raise DeclinedError("")
    (batch, channels, *extents), last = x.shape, x.rank - 1
    table = x.transpose(0, *range(2, x.rank), 1).reshape(batch * dims.product(extents), channels)
    # The table's row and the weight of each pixel, settled one axis at a time. The grid lists the axes last first.
    corners: list[tuple[Tensor, Tensor | None]] = [(arange(draft, batch).reshape(batch, *[1] * last), None)]
    for axis, size in enumerate(extents):
        starts = [(row * number(draft, size), weight) for row, weight in corners]
        along = _neighbours(grid.narrow(last, len(extents) - 1 - axis, 1), size)
        corners = [(start + step, share * weight) for (start, weight), (step, share) in product(starts, along)]
    terms = (table.take(0, row.reshape(*grid.shape[:-1])) * weight for row, weight in corners)
    reduce(Tensor.__add__, terms).transpose(0, last, *range(1, last)).output()
    draft.exact = False


REWRITE = Rewrite("gather-pixels", "Gather the pixels around each position, and weigh them.", {"GridSample"}, _write)
