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
