"""A 2-D GridSample as a weighted sum of the pixels around each position."""

from functools import reduce
from itertools import product

from mobilediag.rewrites.engine.dims import ONE, DeclinedError, Size
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor, arange, given, number


def _neighbours(coordinate: Tensor, size: Size) -> list[tuple[Tensor, Tensor]]:
    """Along one axis, the index and the weight of each pixel that a position takes from."""
    draft = coordinate.draft
    attrs, last = draft.node.attrs, number(draft, size - ONE).cast(coordinate.dtype)
    position = coordinate * ((last if attrs.get("align_corners") else last + 1) * 0.5) + last * 0.5
    if attrs.get("mode") == "nearest":
        pixels = [(position.apply("Round"), position.like(1))]
    else:
        before = position.apply("Floor")
        pixels = [(before, before + 1 - position), (before + 1, position - before)]
    found = []
    for pixel, weight in pixels:
        inside = pixel.apply("Max", 0).apply("Min", last)
        if attrs.get("padding_mode", "zeros") == "zeros":
            weight = weight * (pixel.like(1) - (pixel - inside).apply("Abs")).apply("Max", 0)
        found.append((inside.cast("int64"), weight))
    return found


def _write(draft: Draft) -> None:
    attrs, x, grid = draft.node.attrs, given(draft, 0), given(draft, 1)
    if x.rank != 4 or attrs.get("padding_mode") == "reflection" or "cubic" in attrs.get("mode", ""):
        raise DeclinedError("")
    batch, channels, height, width = x.shape
    table = x.transpose(0, 2, 3, 1).reshape(batch * height * width, channels)
    columns, rows = (_neighbours(grid.narrow(3, axis, 1), size) for axis, size in enumerate((width, height)))
    first_row = (arange(draft, batch) * number(draft, height)).reshape(batch, 1, 1, 1)
    starts = [((row + first_row) * number(draft, width), weight) for row, weight in rows]
    terms = (
        table.take(0, (start + column).reshape(*grid.shape[:3])) * (down * across)
        for (start, down), (column, across) in product(starts, columns)
    )
    reduce(Tensor.__add__, terms).transpose(0, 3, 1, 2).output()
    draft.exact = False


REWRITE = Rewrite("gather-pixels", "Gather the pixels around each position, and weigh them.", {"GridSample"}, _write)
