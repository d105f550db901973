"""A Shape of some axes as a Slice of the whole shape."""

from mobilediag.rewrites.engine.dims import fixed
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import Tensor
from mobilediag.rewrites.parts.slices import END


def _write(draft: Draft) -> None:
    x, node = draft.operand(), draft.node
    whole = Tensor(draft, draft.add("Shape", [x], fixed(len(x.shape))), "int64")
    start, end = fixed(node.attrs.get("start", 0)), fixed(node.attrs.get("end", END))
    whole.op(
        "Slice", [], fixed(*node.outputs[0].shape or ()), None, starts=start, ends=end, axes=fixed(0), steps=fixed(1)
    ).output()


REWRITE = Rewrite("slice-shape", "Slice the whole shape.", {"Shape"}, _write, any_shape=True)
