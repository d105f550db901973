"""A ConstantOfShape as an Expand of its value."""

from mobilediag.formats.onnx.tensors import TensorStore
from mobilediag.rewrites.engine.dims import DeclinedError, fixed
from mobilediag.rewrites.engine.draft import Draft, Rewrite
from mobilediag.rewrites.engine.tensors import constant, given


def _write(draft: Draft) -> None:
    result, stated = draft.node.outputs[0], draft.node.attrs.get("value")
    value = 0 if stated is None else TensorStore(draft.samples.model.path).array(stated)
    if value is None:
        raise DeclinedError("its value can't be read")
    fill = constant(draft, value, result.dtype or "float32").reshape()
    fill.op("Expand", [given(draft)], fixed(*result.shape or ())).output()


REWRITE = Rewrite("expand-fill", "Expand a scalar constant instead.", {"ConstantOfShape"}, _write, any_shape=True)
