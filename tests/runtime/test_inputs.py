import numpy as np
import pytest

from mobilediag.errors import MobilediagError
from mobilediag.formats.mnn.file import read_mnn
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.runtime.compare import compare
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.inputs import load_inputs, save_inputs, seeded_inputs
from testkit.support import save

ENCODER = """g (int64[1,64] ids, int64[1,64] attention_mask, int64[1,64] position_ids, int32[1] ids_lengths, float[8] v)
=> (float[64,1] e, float[1,64,1] p, int64[1,64] m, int32[1] n, float[8] l, float[8] o)
<float[8] gain = {1,1,1,1,1,1,1,1}, float[3,1] table = {1,2,3}, float[5,1] places = {1,2,3,4,5}, int64[1] flat = {-1}> {
    row = Reshape (ids, flat)  e = Gather (table, row)  p = Gather (places, position_ids)
    m = Neg (attention_mask)  o = LayerNormalization (v, gain)
    n = Neg (ids_lengths)  l = Log (v)
}"""


@pytest.mark.parametrize("converted", [False, True])
def test_seeded_inputs_suit_the_model(tmp_path, converted):
    path = save(tmp_path, ENCODER)
    with Engine() as engine:
        model = read_mnn(engine.convert(path)) if converted else read_onnx(path)
        feeds = seeded_inputs(model, 3)
    assert set(feeds["ids"].flat) == {0, 1, 2}
    assert set(feeds["attention_mask"].flat) == {0, 1}
    assert feeds["position_ids"][0, :7].tolist() == [0, 1, 2, 3, 4, 0, 1]
    assert feeds["ids_lengths"].tolist() == [64]
    assert feeds["v"].min() > 0
    assert np.array_equal(feeds["v"], seeded_inputs(model, 3)["v"])
    assert not np.array_equal(feeds["v"], seeded_inputs(model, 4)["v"])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"other": np.ones(8)}, "not an input"),
        ({"v": np.ones(7)}, r"is \[7\], but that input is \[8\]"),
        ({"ids_lengths": np.array([1.5])}, "don't fit int32"),
        ({"ids_lengths": np.array([2**40])}, "don't fit int32"),
    ],
)
def test_given_inputs_are_checked(tmp_path, given, cause):
    with pytest.raises(MobilediagError, match=cause):
        seeded_inputs(read_onnx(save(tmp_path, ENCODER)), given=given)


def test_any_name_survives_a_round_trip(tmp_path):
    feeds = {"file": np.arange(3), "/a/b:0": np.array(True)}
    save_inputs(tmp_path / "in.npz", feeds)
    assert {name: a.tolist() for name, a in load_inputs(tmp_path / "in.npz").items()} == {
        "file": [0, 1, 2],
        "/a/b:0": True,
    }


def test_bad_files_get_one_line(tmp_path):
    np.savez(tmp_path / "pickled.npz", x=np.array([{}], object))
    np.savez(tmp_path / "text.npz", x=np.array(["a"]))
    (tmp_path / "list.csv").write_text("1,2")
    causes = {"pickled.npz": "pickled", "text.npz": "numbers", "list.csv": "not a .npz", "absent.npz": "cannot read"}
    for name, cause in causes.items():
        with pytest.raises(MobilediagError, match=cause):
            load_inputs(tmp_path / name)


@pytest.mark.parametrize(
    ("expected", "actual", "differing"),
    [
        ([1.0, 0.0], [1.005, 0.005], 0),
        ([1.0, 0.0], [1.0, 0.02], 1),
        ([1.0, -1e9], [1.5, -1e9], 1),
        ([1.0, np.nan, np.inf], [1.0, np.nan, np.inf], 0),
        ([1.0, 1.0, np.inf], [np.nan, np.inf, -np.inf], 3),
        ([100000, 1], [100001, 1], 1),
        ([0.0], [1e-9], 0),
        ([], [], 0),
    ],
)
def test_what_counts_as_a_difference(expected, actual, differing):
    result = compare("y", np.array(expected), np.array(actual), 0.01)
    assert (result.differing, result.passed) == (differing, not differing)


def test_the_figures_of_a_comparison():
    result = compare("y", np.array([3.0, 4.0]), np.array([4.0, 3.0]), 0.01)
    assert (result.max_abs_error, result.max_rel_error, result.cosine) == pytest.approx((1, 0.25, 0.96))
    assert not compare("y", np.ones((2, 3)), np.ones((3, 2)), 0.01).passed
    assert not compare("y", np.ones(2), None, 0.01).passed
