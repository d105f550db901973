"""Shapes and releases as people type them."""

import pytest

from mobilediag.base.checkout import Checkout
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.core import pb
from mobilediag.formats.onnx.provenance import module_of, source_line
from mobilediag.ir.sizes import bind, parse_sizes
from mobilediag.results import SourceLine
from mobilediag.target import parse_target, releases


@pytest.mark.parametrize("name", ["images", "input:0", "/a/b:c", "输入"])
@pytest.mark.parametrize(
    "shape", ["1x3x640x640", "1,3,640,640", "[1, 3, 640, 640]", "(1, 3, 640, 640,)", "1X3X640X640", " 1 3 640 640 "]
)
@pytest.mark.parametrize("separator", [":", "="])
def test_shapes(name, separator, shape):
    assert parse_sizes([f"{name}{separator}{shape}"]).shapes == {name: (1, 3, 640, 640)}


@pytest.mark.parametrize("typed", ["x:1x-1x3", "x:1xNx3", "x:", "x", "x:1.5", "x:99999999999"])
def test_bad_shapes(typed):
    with pytest.raises(MobilediagError):
        parse_sizes([typed])


def test_a_shape_needs_no_name_where_there_is_one_input():
    assert bind({"x": ("n", 3)}, parse_sizes(["5x3"]), "m")[0] == {"x": (5, 3)}


def test_one_inputs_shape_settles_the_named_axes_of_the_others():
    shapes, axes = bind({"mask": ("batch", "seq"), "ids": ("batch", "seq")}, parse_sizes(["ids:2x7"]), "m")
    assert shapes == {"mask": (2, 7), "ids": (2, 7)}
    assert not any(axis.assumed for axis in axes)


def test_a_decoders_mask_spans_past_and_new_tokens():
    declared = {"ids": ("batch", "sequence_length"), "mask": ("batch", "total_sequence_length")}
    declared["key"] = ("batch", 4, "past_sequence_length", 8)
    shapes, _ = bind(declared, parse_sizes(dims=["sequence_length=3", "past_sequence_length=10"]), "m")
    assert shapes["mask"] == (1, 13)


@pytest.mark.parametrize(
    ("typed", "judged", "noticed"),
    [("v2.8.2", "2.8.2", False), ("3.6", "3.6.1", True), ("2.9.4", "2.9.3", True), ("9.0.0", "3.6.1", True)],
)
def test_releases(typed, judged, noticed):
    target, notices = parse_target(mnn=typed)
    assert (target.mnn, bool(notices)) == (judged, noticed)


@pytest.mark.parametrize("typed", ["2.8.1", "2.7", "1.2.0", "newest", "3", ""])
def test_refused_releases(typed):
    with pytest.raises(MobilediagError):
        parse_target(mnn=typed)


def test_runs_of_releases():
    assert releases.describe(["2.8.2", "2.8.3", "3.4.0", "3.4.1", "3.5.0"]) == "2.8.2 and 2.8.3, 3.4.0 to 3.5.0"


def test_modules_from_torchscript_names():
    assert module_of("/features/features.1/conv/conv.0/conv.0.2/Clip") == "features.1.conv.0.2"
    assert module_of("/encoder/layer.0/attention/MatMul") == "encoder.layer.0.attention"


def test_the_source_line_is_the_innermost_outside_pytorch():
    traceback = (
        'File "net.py", line 30, in forward\n    y = self.warp(x)\n'
        '  File "net.py", line 12, in forward\n    m = m.repeat(1, 2)\n'
        '  File "/env/site-packages/torch/nn/functional.py", line 5, in pad\n    return pad(x)'
    )
    node = pb.NodeProto(metadata_props=[pb.StringStringEntryProto(key="pkg.torch.onnx.stack_trace", value=traceback)])
    assert source_line(node, Checkout()) == SourceLine("net.py", 12, "m = m.repeat(1, 2)")
    script = "/env/torch/nn/modules/conv.py(456): _conv_forward\nnet.py(12): forward\nnet.py(30): forward\n"
    assert source_line(pb.NodeProto(doc_string=script), Checkout()) == SourceLine("net.py", 12)
