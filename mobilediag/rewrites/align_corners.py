"""A GridSample with aligned corners, whose grid is stretched so that it samples the same places."""

from mobilediag.rewrites.engine.dims import DeclinedError, settled
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import given


def _write(draft: Draft) -> None:
    attrs, x, grid = draft.node.attrs, given(draft, 0), given(draft, 1)
    sizes = settled(x.shape[:1:-1])
    if attrs.get("padding_mode") == "reflection" or 1 in sizes:
        raise DeclinedError("aligned corners would reflect at other places, or leave an axis of 1 no positions")
    stretched = grid * grid.like([size / (size - 1) for size in sizes])
    x.op("GridSample", [stretched], draft.expected(), attrs | {"align_corners": 1}).output()
    draft.exact = False


REWRITE = Rewrite(
    "align-corners",
    "Set align_corners=1, and multiply each coordinate of the grid by size / (size - 1).",
    {"GridSample"},
    _write,
)
