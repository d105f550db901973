"""An AffineGrid as the sum of each axis's coordinates times its column of the matrix."""

from mobilediag.rewrites.engine.dims import ONE
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import arange, given, number


def _write(draft: Draft) -> None:
    theta, sizes = given(draft), draft.samples.parameter(draft.node, "", 1)[2:]
    rank = len(sizes)
    columns = [theta.take(2, index).reshape(theta.shape[0], *[ONE] * rank, rank) for index in range(rank + 1)]
    grid = columns[rank]
    for axis, size in enumerate(sizes):
        doubled, length = arange(draft, size).cast(theta.dtype) * 2, number(draft, size).cast(theta.dtype)
        if draft.node.attrs.get("align_corners"):
            coordinates = doubled / (length - 1).apply("Max", 1) - 1
        else:
            coordinates = (doubled + 1) / length - 1
        grid += coordinates.reshape(size, *[ONE] * (rank - axis)) * columns[rank - 1 - axis]  # a grid has x first
    grid.output()
    draft.exact = False


REWRITE = Rewrite("plain-grid", "Multiply each axis's coordinates by its column of the matrix.", {"AffineGrid"}, _write)
