"""A GridSample without reflection padding, which MNN ignores."""

from mobilediag.rewrites.engine.dims import ONE, DeclinedError
from mobilediag.rewrites.engine.draft import Draft, Rewrite, literal


def _write(draft: Draft) -> None:
    attrs, (x, grid) = draft.node.attrs, draft.operands()
    if attrs.get("padding_mode") != "reflection" or "cubic" in attrs.get("mode", "") or ONE in x.shape[2:]:
        raise DeclinedError("no other op samples in this way")
    one, two, four = (literal(number, draft.node.outputs[0].dtype) for number in (1, 2, 4))
    shifted = draft.apply("Add", grid, one)
    turns = draft.apply("Mul", draft.apply("Floor", draft.apply("Div", shifted, four)), four)
    distance = draft.apply("Abs", draft.apply("Sub", draft.apply("Sub", shifted, turns), two))
    inside = draft.add("Sub", [one, distance], grid.shape)
    draft.set_output(draft.add("GridSample", [x, inside], draft.expected(), attrs | {"padding_mode": "border"}))
    draft.exact = False


REWRITE = Rewrite(
    "reflect-grid", "Reflect the grid into [-1, 1] first, and use border padding.", {"GridSample"}, _write
)
