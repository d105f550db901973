"""A GridSample without reflection padding, which MNN ignores."""

from mobilediag.rewrites.engine.dims import ONE, DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import all_given


def _write(draft: Draft) -> None:
    attrs, (x, grid) = draft.node.attrs, all_given(draft)
    if attrs.get("padding_mode") != "reflection" or "cubic" in attrs.get("mode", "") or ONE in x.shape[2:]:
        raise DeclinedError("no other op samples in this way")
    if attrs.get("mode") == "nearest":
        raise DeclinedError("a mirrored half would round the other way")
    shifted = grid + 1
    inside = grid.like(1) - (shifted - (shifted / 4).apply("Floor") * 4 - 2).apply("Abs")
    x.op("GridSample", [inside], draft.expected(), attrs | {"padding_mode": "border"}).output()
    draft.exact = False


REWRITE = Rewrite(
    "reflect-grid", "Reflect the grid into [-1, 1] first, and use border padding.", {"GridSample"}, _write
)
