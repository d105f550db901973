"""Models that convert, and then fail or mislead the app."""

import numpy as np
import onnx
import pytest

from mobilediag import scan
from mobilediag.checks.faults import all_faults
from mobilediag.runtime.errors import MnnRunError
from testkit.fault_examples import example_model
from testkit.support import SAMPLES, save

CONV = "float[2,2,1,1] w = {1,2,3,4}"
FROZEN = {
    "batch": ("g (float[batch,4,4] x) => (y) <int64[2] s = {1,16}> { r = Relu (x) y = Reshape (r, s) }", {}),
    "tokens": ("g (float[batch,tokens] x) => (y) <float[3] p = {1,2,3}> { y = Add (x, p) }", {"tokens": 3}),
}
FREE = [
    "g (float[batch,4,4] x) => (y) <int64[2] s = {-1,16}> { y = Reshape (x, s) }",
    "g (float[?,?] a, float[?,?] b) => (y) { y = Concat <axis = 1> (a, b) }",
    f"g (float[batch,channels,height,width] x) => (y) <{CONV}> {{ y = Conv (x, w) }}",
    "g (float[batch,features] x) => (y) <float[2,2] w = {1,2,3,4}> { y = MatMul (x, w) }",
]


def found(path, rule, **options):
    return [finding for finding in scan(path, **options).findings if finding.rule == rule]


@pytest.mark.parametrize("axis", FROZEN)
def test_a_frozen_axis_is_an_error_in_both_file_types(axis, tmp_path, engine):
    text, dims = FROZEN[axis]
    path = save(tmp_path, text)
    (finding,) = found(path, "frozen-axis", dims=dims)
    assert (finding.severity, finding.nodes) == ("error", ["y"])
    assert f"declares {axis} free" in finding.message
    converted, shape = engine.convert(path), scan(path, dims=dims).inputs[0].shape
    assert [each.severity for each in found(converted, "frozen-axis", shapes={"x": shape})] == ["error"]
    with pytest.raises(MnnRunError):
        engine.run_mnn(converted, {"x": np.ones([size * 2 if size != 4 else 4 for size in shape], np.float32)})


@pytest.mark.parametrize("text", FREE)
def test_axes_that_move_or_that_the_weights_fix_are_not_frozen(text, tmp_path):
    dims = {"features": 2} if "features" in text else {}
    assert not found(save(tmp_path, text), "frozen-axis", dims=dims)


def test_a_packed_input_fails_a_file_and_is_a_note_where_the_converter_packs_by_default(tmp_path, engine):
    assert scan(SAMPLES / "runtime" / "decoder_packed.mnn").verdict == "fail"
    path = save(tmp_path, f"g (float[1,2,8,8] x) => (y) <{CONV}> {{ y = Conv (x, w) }}")
    (finding,) = found(engine.convert(path, options=["--keepInputFormat=0"]), "packed-tensor")
    assert (finding.severity, finding.nodes) == ("error", ["x", "y"])
    assert not found(engine.convert(path), "packed-tensor") and not found(path, "packed-tensor")
    assert [(each.severity, each.upgrade) for each in found(path, "packed-tensor", mnn="2.8.2")] == [("note", "2.9.0")]


@pytest.mark.parametrize(("width", "severity"), [("width", "error"), ("512", "warning")])
def test_an_image_that_only_a_resize_makes_too_large_is_an_error(width, severity, tmp_path):
    path = save(tmp_path, f"g (float[batch,256,8,{width}] x) => (y) {{ y = Sigmoid (x) }}")
    findings = found(path, "image-limit", backend="opencl-image", shapes={"x": (1, 256, 8, 512)})
    assert [finding.severity for finding in findings] == [severity]


@pytest.mark.parametrize(("dilation", "size", "severity"), [(1, 16, "warning"), (2, 15, "error")])
def test_a_crop_that_a_mnn_file_cannot_settle_is_no_error(dilation, size, severity, tmp_path, engine):
    text = f"""g (float[1,1,8,8] x) => (y) <float[1,2,3,3] w = {{1,2,3,4,5,6,7,8,9,9,8,7,6,5,4,3,2,1}}> {{
        y = ConvTranspose <strides = [2,2], dilations = [{dilation},{dilation}], output_shape = [{size},{size}]> (x, w)
    }}"""
    converted = engine.convert(save(tmp_path, text))
    assert [finding.severity for finding in found(converted, "conv-transpose-output-shape")] == [severity]


def test_an_op_that_a_default_build_lacks_fails_before_and_after_the_conversion(tmp_path, engine):
    path = tmp_path / "attention.onnx"
    onnx.save(example_model(all_faults()["fused-head-count"].near_miss_text, 17)[0], path)
    predicted = found(path, "unsupported-op", converter="--transformerFuse")
    read = found(engine.convert(path, options=["--transformerFuse"]), "unsupported-op")
    assert [each.message for each in (*predicted, *read)] == ["A default build of MNN leaves out Attention."] * 2
    assert not found(path, "unsupported-op")
