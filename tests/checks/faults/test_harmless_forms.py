"""Forms in stock exports that resemble a fault, and that MNN gets right."""

import onnx
import pytest

from mobilediag import scan
from mobilediag.checks.faults import all_faults
from testkit.fault_examples import example_model
from testkit.hazard_graphs import judged_by_mnn

HARMLESS = {
    "inverted mask": """g (bool[2,8] keep, float[2,8] x) => (y) <float one = {1}, float low = {-100}> {
        f = Cast <to = 1> (keep) i = Sub (one, f) c = Cast <to = 9> (i) y = Where (c, low, x) }""",
    "integers as a condition": """g (int64[2,8] n, float[2,8] x) => (y) <float low = {-100}> {
        c = Cast <to = 9> (n) y = Where (c, x, low) }""",
    "last token": "g (int64[2,8] input_ids) => (y) { c = Cast <to = 6> (input_ids) y = ArgMax <axis = 1> (c) }",
    "positions": """g (int64[6,1] input_ids, float[1,7] x) => (y) {
        f = Cast <to = 1> (input_ids) y = Less (f, x) }""",
    "indices within planes": """g (float[2,3,8,8] x) => (y, i) <int64[2] from = {0,0}, int64[2] to = {1,1},
        int64[2] axes = {2,3}> {
        y, flat = MaxPool <kernel_shape = [2,2], strides = [2,2]> (x)
        same, each = MaxPool <kernel_shape = [1,1], strides = [1,1]> (x)
        first = Slice (each, from, to, axes) i = Sub (flat, first) }""",
    "fill for its shape": """g (float[5,3] x) => (y) {
        s = Shape (x) c = ConstantOfShape (s) e = EyeLike (c) y = Mul (x, e) }""",
    "crop in a convolution": """g (float[1,3,8,8] x, float[4,3,3,3] W) => (y) <int64[8] p = {0,0,-2,0,0,0,0,-1}> {
        c = Pad (x, p) y = Conv (c, W) }""",
    "repeat_interleave": """g (float[2,1,3] x) => (y) <int64[1] axis = {1}, int64 rank = {3}, int64[2] counts = {1,4},
        int64[1] flat = {-1}> { h = OneHot (axis, rank, counts) r = Reshape (h, flat) y = Tile (x, r) }""",
    "update without effect": """g (float[4,5] x) => (y) <int64[1] last = {-1}, int64[1] length = {5}> {
        s = Shape (x) t = ScatterElements (s, last, length) y = Expand (x, t) }""",
}


def faults_in(path):
    return [finding.kind for finding in scan(path, backend="cpu").findings if finding.kind in all_faults()]


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_form_is_right_and_gets_no_finding(name, engine):
    case = judged_by_mnn(engine, *example_model(HARMLESS[name], 17))
    assert (case.correct, faults_in(case.path)) == (True, [])


@pytest.mark.parametrize(("name", "kinds"), [("attention_mask", []), ("counts", ["wide-bool"])])
def test_an_integer_input_is_taken_for_a_mask_by_its_name(name, kinds, tmp_path):
    text = f"g (int64[2,8] {name}) => (y) {{ c = Cast <to = 9> ({name}) t = Transpose (c) y = Not (t) }}"
    onnx.save(example_model(text, 17)[0], tmp_path / "model.onnx")
    assert faults_in(tmp_path / "model.onnx") == kinds


def test_a_graph_without_nodes_fails_in_the_converter_and_in_the_scan(engine):
    case = judged_by_mnn(engine, *example_model("g (float[2] x) => (float[2] y) <float[2] y = {1,2}> { }", 17))
    assert (case.converted, [finding.rule for finding in scan(case.path).findings]) == (None, ["unsupported-op"])
