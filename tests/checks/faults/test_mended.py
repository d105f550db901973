"""The edges of triggers that a record's one example and near miss don't reach."""

import itertools

import onnx
import pytest

from mobilediag import scan
from mobilediag.checks.faults import all_faults
from testkit.fault_examples import example_model
from testkit.hazard_graphs import judged_by_mnn


def kinds(folder, text, **options):
    onnx.save(example_model(text, 17)[0], folder / "model.onnx")
    return {found.kind for found in scan(folder / "model.onnx", backend="cpu", **options).findings}


MAKERS = ["MatMul (x, W)", "Flatten <axis = 0> (x)", "Transpose (x)", "Add (x, x)"]
READERS = [
    "y = Sigmoid (t)",
    "y = Clip (t, low, high)",
    "y = Softmax (t)",
    "s = Tanh (t) y = Add (s, t)",
    "s = Sigmoid (t) y = Mul (s, t)",
    "f = Flatten <axis = 0> (t) y = Tanh (f)",
]


@pytest.mark.parametrize(("maker", "reader"), list(itertools.product(MAKERS, READERS)))
def test_an_output_is_reported_as_overwritten_just_where_mnn_changes_it(maker, reader, tmp_path, engine):
    head = "g (float[2,8] x, float[8,4] W) => (t, y) <float low = {-0.5}, float high = {0.5}>"
    text = f"{head} {{ t = {maker} {reader} }}"
    assert ("overwritten-output" in kinds(tmp_path, text)) != judged_by_mnn(engine, *example_model(text, 17)).correct


@pytest.mark.parametrize("axes", ["[3]", "[1]", "[2,3]", "[1,2,3]", "[-1,-2]", "[1,3]", "[2,1]"])
@pytest.mark.parametrize("scale", ["[1]", "[4]", "[4,1]", "[4,1,1]", "[4,4]", "[1,4,4,4]"])
def test_a_fused_norm_is_reported_just_where_mnn_gets_it_wrong(axes, scale, tmp_path, engine):
    text = all_faults()["norm-gamma"].example
    text = text.replace("[2,8,16,32]", "[2,4,4,4]").replace("[2,3]", axes).replace("[8,1,1]", scale)
    reported = bool({"norm-gamma", "scattered-norm-axes"} & kinds(tmp_path, text))
    assert reported != judged_by_mnn(engine, *example_model(text, 17)).correct


@pytest.mark.parametrize("near_miss", [False, True])
def test_a_converted_file_shows_a_scale_of_the_wrong_size(near_miss, engine):
    fault = all_faults()["norm-gamma"]
    case = judged_by_mnn(engine, *example_model(fault.near_miss_text if near_miss else fault.example, 17))
    assert ("norm-gamma" in {found.kind for found in scan(case.converted).findings}) != near_miss


@pytest.mark.parametrize("steps", [1, 7])
def test_a_sequence_that_is_said_to_have_one_step_may_be_unrolled(steps, tmp_path):
    found = kinds(tmp_path, all_faults()["unrolled-lstm"].example, shapes={"x": (steps, 1, 4)})
    assert ("unrolled-lstm" in found) == (steps > 1)


@pytest.mark.parametrize(("index", "reported"), [(1, False), (-1, True)])
def test_a_shape_that_is_cut_short_is_harmless_if_read_from_the_front(index, reported, tmp_path):
    text = f"g (float[2,3,4] x) => (y) <int64 i = {{{index}}}> {{ s = Shape <end = 2> (x) y = Gather (s, i) }}"
    assert ("shape-range" in kinds(tmp_path, text, mnn="3.4.0")) == reported


@pytest.mark.parametrize(
    ("inputs", "mixed_before"), [("float[8,8] x, int64[8,8] e", False), ("float[8,n] x, int64[8,n] e", True)]
)
def test_older_converters_cast_an_integer_exponent_whose_type_they_know(inputs, mixed_before, tmp_path):
    text = f"g ({inputs}) => (y) {{ f = Abs (e) p = Pow (x, f) y = Abs (p) }}"
    assert ("mixed-power" in kinds(tmp_path, text, mnn="3.1.0")) == mixed_before
    assert "mixed-power" in kinds(tmp_path, text, mnn="3.1.3")


@pytest.mark.parametrize("amounts", ["0,0,1,0,0,0,-1,0", "0,0,-1,2,0,0,1,-2", "0,0,-2,0,0,0,0,-1"])
@pytest.mark.parametrize("pads", ["[0,0,0,0]", "[1,1,1,1]", "[0,1,0,0]"])
def test_a_pad_that_joins_a_convolution_is_reported_just_where_mnn_gets_it_wrong(amounts, pads, tmp_path, engine):
    text = f"""g (float[1,3,8,8] x, float[4,3,3,3] W) => (y) <int64[8] p = {{{amounts}}}> {{
        c = Pad (x, p) y = Conv <pads = {pads}> (c, W) }}"""
    reported = bool(kinds(tmp_path, text) & all_faults().keys())
    assert reported != judged_by_mnn(engine, *example_model(text, 17)).correct
    assert ("shifting-pad" in kinds(tmp_path, text, mnn="3.3.0")) == ("-2,0" not in amounts)  # which doesn't join them


@pytest.mark.parametrize(
    ("op", "gates", "states"),
    [("RNN", 1, "h"), ("GRU", 3, "h"), ("LSTM", 4, "h, c"), ("LSTM", 4, '"", h'), ("LSTM", 4, "s, h")],
)
@pytest.mark.parametrize(("steps", "weights"), [(1, "W"), (3, "W"), (3, "w")])
@pytest.mark.parametrize("result", ["h", "z"])
def test_a_layer_without_its_first_output_is_reported_just_where_mnn_gets_it_wrong(
    op, gates, states, steps, weights, result, tmp_path, engine
):
    reset = ", linear_before_reset = 1" * (op == "GRU")
    text = f"""g (float[{steps},2,4] x, float[1,{3 * gates},4] {weights}, float[1,{3 * gates},3] R) => ({result}) {{
        "", {states} = {op} <hidden_size = 3{reset}> (x, {weights}, R) z = Abs (h) }}"""
    assert ("unnamed-sequence" in kinds(tmp_path, text)) != judged_by_mnn(engine, *example_model(text, 17)).correct


@pytest.mark.parametrize(
    ("after", "reported"),
    [
        ("y = Slice (p, six, seven)", True),  # all of it in the border
        ("y = Slice (p, zero, six)", False),
        ("q = Pad (p, wider) y = Slice (q, zero, seven)", False),  # the first border is written before it is read
    ],
)
def test_a_merged_pad_is_reported_only_if_values_land_in_its_border(after, reported, tmp_path):
    text = f"""g (float[6,4] x) => (y) <int64[4] pads = {{0,0,1,0}}, int64[4] wider = {{1,1,0,1}},
        int64[1] zero = {{0}}, int64[1] six = {{6}}, int64[1] seven = {{7}}> {{ p = Pad (x, pads) {after} }}"""
    assert ("merged-border" in kinds(tmp_path, text, mnn="2.8.2")) == reported


def test_a_merged_pad_after_a_copy_that_writes_out_of_bounds(tmp_path):
    text = """g (float[2,3,6,5] x) => (y) <int64[1] back = {-1}, int64[1] end = {-100}, int64[1] axis = {2},
        int64[8] pads = {0,0,0,0,0,0,0,0}> {
        r = Slice (x, back, end, axis, back)  p = Pad (r, pads)  y = Transpose <perm = [1,2,0,3]> (p) }"""
    assert kinds(tmp_path, text, mnn="2.8.2") == {"reverse-slice"}


@pytest.mark.parametrize("cell", ["Tanh (h)", "Sigmoid (h)", "Relu (h)", "Elu (h)", "Max (h, h)"])
@pytest.mark.parametrize("states", ["h, c", "c, c"])
def test_a_state_after_an_omitted_input_is_reported_just_where_mnn_changes_it(cell, states, tmp_path, engine):
    text = f"""g (float[3,1,4] x, float[1,8] s, float[1,32,4] W, float[1,32,8] R) => (y) <int64[1] axis = {{0}}> {{
        h = Unsqueeze (s, axis) c = {cell} y, a, b = LSTM <hidden_size = 8> (x, W, R, "", "", {states}) }}"""
    assert ("uncounted-reader" in kinds(tmp_path, text)) != judged_by_mnn(engine, *example_model(text, 17)).correct
