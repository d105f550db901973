"""Shapes of ONNX models as exporters really write them."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.ir.sizes import parse_sizes
from testkit.random_graphs import random_model
from testkit.support import parse, save


def output_shapes(path, shapes=None, dims=None):
    return [value.shape for value in read_onnx(str(path), parse_sizes(shapes, dims)).graph.outputs]


def written(tmp_path, model, **options):
    onnx.save(model, tmp_path / "model.onnx", **options)
    return str(tmp_path / "model.onnx")


def test_every_shape_of_random_graphs_equals_onnxruntimes(tmp_path):
    for seed in range(60):
        proto = random_model(seed)
        model = read_onnx(written(tmp_path, proto))
        values = [value for node in model.graph.nodes for value in node.outputs]
        del proto.graph.output[:]
        proto.graph.output.extend(onnx.ValueInfoProto(name=value.name) for value in values)
        session = onnxruntime.InferenceSession(proto.SerializeToString())
        results = session.run(None, {value.name: np.ones(value.shape, value.dtype) for value in model.graph.inputs})
        assert [value.shape for value in values] == [result.shape for result in results], seed


@pytest.mark.parametrize(
    "expression",
    [
        "y = Div (a, b)",
        "y = Mod (a, b)",
        "y = Mod <fmod = 1> (a, b)",
        "y = Pow (b, two)",
        "y = Slice (a, last, lowest, zero, last)",
        "y = Slice (a, lowest, lowest, zero, last)",
        "y = ReduceProd <keepdims = 0> (a)",
        "y = Gather (a, last)",
        "c = Less (a, b) y = Where (c, a, b)",
        "u, y = Split (a)",
        "y = Pad (a, margins)",
        "y = CumSum (a, none)",
        "y = Range (two, minus_nine, minus_two)",
        "at = Unsqueeze (last, zero) y = ScatterND (a, at, lowest)",
        'at = Unsqueeze (last, zero) y = ScatterND <reduction = "add"> (a, at, lowest)',
        "m = Reshape (a, square) y = ScatterND (m, last, margins)",
        "m = Reshape (a, square) y = Trilu (m)",
        "m = Reshape (a, square) k = Squeeze (last) y = Trilu <upper = 0> (m, k)",
    ],
)
def test_folded_values_equal_onnxruntimes(tmp_path, expression):
    path = save(
        tmp_path,
        f"""g () => (int64[?] y) <int64[4] a = {{7,-7,9,-2}}, int64[4] b = {{2,2,-4,3}}, int64 two = {{2}},
        int64[1] last = {{-1}}, int64[1] lowest = {{-99}}, int64[1] zero = {{0}}, int64[2] margins = {{1,2}},
        int64 none = {{0}}, int64 minus_nine = {{-9}}, int64 minus_two = {{-2}}, int64[2] square = {{2,2}}>
        {{ {expression} }}""",
    )
    (expected,) = onnxruntime.InferenceSession(path).run(None, {})
    assert read_onnx(path).graph.outputs[0].data.tolist() == expected.tolist()


def test_shape_arithmetic_is_followed(tmp_path):
    path = save(
        tmp_path,
        """g (float[batch,12,w] x) => (float[?,?,?] y) <int64[1] zero = {0}, int64[2] rest = {3,-1}> {
            shape = Shape (x)  n = Gather (shape, zero)  wanted = Concat <axis = 0> (n, rest)  y = Reshape (x, wanted)
        }""",
    )
    assert output_shapes(path, dims=["batch=2", "w=5"]) == [(2, 3, 20)]


def test_opset_9_attributes(tmp_path):
    text = """g (float[1,3,8,8] x) => (float[?,?,?,?] y) <float[4] scales = {1,1,2,2}> {
        s = Slice <starts = [1], ends = [5], axes = [2]> (x)  p = Pad <pads = [0,0,1,1,0,0,1,1]> (s)
        y = Upsample (p, scales)
    }"""
    assert output_shapes(save(tmp_path, text, opset=9)) == [(1, 3, 12, 20)]


def test_paddle_and_tf2onnx_habits(tmp_path):
    weights = numpy_helper.from_array(np.ones((8, 5, 3, 3), np.float32))
    nodes = [
        helper.make_node("Relu", ["c"], ["y"]),  # before its producer
        helper.make_node("Constant", [], ["w"], value=weights),
        helper.make_node("Conv", ["x:0", "w", "b"], ["c"]),
    ]
    inputs = [helper.make_tensor_value_info(*info) for info in (("x:0", 1, [-1, 5, None, "?"]), ("b", 1, [8]))]
    graph = helper.make_graph(
        nodes,
        "g",
        inputs,
        [helper.make_tensor_value_info("y", 1, [1, 8, 1, 1])],
        [numpy_helper.from_array(np.ones(8, np.float32), "b")],
        value_info=[helper.make_tensor_value_info("c", 1, [9, 9])],  # stale
    )
    path = written(tmp_path, helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)]))
    model = read_onnx(path)
    assert [value.name for value in model.graph.inputs] == ["x:0"]
    assert [(axis.name, axis.size, axis.assumed) for axis in model.free_axes] == [
        ("x:0[0]", 1, True),
        ("x:0[2]", 224, True),
        ("x:0[3]", 224, True),
    ]
    assert output_shapes(path, ["x:0:2x5x10x12"]) == [(2, 8, 8, 10)]


def test_what_runtimes_take_and_the_standard_does_not(tmp_path):
    bounds = "g () => (int64[?] y) <int64[1] a = {0}, int64[1] b = {9}, int64[1] c = {2}> { y = Range (a, b, c) }"
    assert output_shapes(save(tmp_path, bounds)) == [(5,)]
    flat = """g (float[1,64] x) => (y) <int64 step = {4}, int64 length = {16}> { y = STFT (x, step, "", length) }"""
    assert output_shapes(save(tmp_path, flat)) == [(1, 13, 9, 2)]
    early = "g (float[2,4] x, float[4] scale) => (float[?,?] y) { y = LayerNormalization (x, scale) }"
    assert output_shapes(save(tmp_path, early, opset=12)) == [(2, 4)]


@pytest.mark.parametrize(
    ("node", "shape"),
    [('Pad (x, pads, "", last)', (2, 7)), ("Slice (x, one, last, last)", (2, 2)), ("CenterCropPad (x, both)", (3, 3))],
)
def test_indices_may_be_int32(tmp_path, node, shape):
    constants = "int64[2] pads = {1,2}, int32[1] last = {-1}, int32[1] one = {1}, int32[2] both = {3,3}"
    assert output_shapes(save(tmp_path, f"g (float[2,4] x) => (y) <{constants}> {{ y = {node} }}", opset=18)) == [shape]


def test_another_image_size_is_assumed_where_the_default_does_not_fit(tmp_path):
    text = "g (float[n,3,h,w] x, float[48,1] rows) => (float[?,?,?,?] y) { y = Add (x, rows) }"
    axes = read_onnx(save(tmp_path, text)).free_axes
    assert [(axis.size, axis.assumed) for axis in axes] == [(1, True), (48, True), (224, True)]


def test_a_shorter_sequence_is_assumed_where_the_positions_run_out(tmp_path):
    text = """g (float[batch,sequence] x, float[1,77] table) => (float[?,?] y) <int64[2] zeros = {0,0}> {
        size = Shape (x)  positions = Slice (table, zeros, size)  y = Add (x, positions) }"""
    assert [(axis.size, axis.assumed) for axis in read_onnx(save(tmp_path, text)).free_axes] == [(1, True), (64, True)]


@pytest.mark.parametrize("attributes", ["output_shape = [5,15]", 'auto_pad = "SAME_UPPER", output_padding = [0,1]'])
def test_transposed_convolutions_have_onnxruntimes_shape(tmp_path, attributes):
    text = f"""g (float[1,1,6,6] x, float[1,3,3,3] w) => (float[?,?,?,?] y)
    {{ y = ConvTranspose <strides = [1,3], {attributes}> (x, w) }}"""
    path = save(tmp_path, text)
    feeds = {"x": np.ones((1, 1, 6, 6), np.float32), "w": np.ones((1, 3, 3, 3), np.float32)}
    assert output_shapes(path) == [onnxruntime.InferenceSession(path).run(None, feeds)[0].shape]


def test_local_functions_are_inlined(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17, "mine" : 1]>
    g (float[2,3] x) => (float[?,?] y) { y = mine.Twice (x) }
    <domain: "mine", opset_import: ["" : 17]>
    Twice (a) => (b) { b = Concat <axis = 0> (a, a) }"""
    model = read_onnx(save(tmp_path, text))
    assert model.graph.outputs[0].shape == (4, 3)
    assert model.function_calls == {"y": "Twice"}


BRANCHES = """y = If (condition) <
    then_branch = small () => (float[?,?] a) { a = Relu (x) },
    else_branch = large () => (float[?,?] b) { b = Concat <axis = 0> (x, x) }>"""


def test_if_takes_the_known_branch(tmp_path):
    text = f"""g (float[n,3] x) => (float[?,?] y) <int64 six = {{6}}> {{
        size = Size (x)  condition = Equal (size, six)  {BRANCHES} }}"""
    assert output_shapes(save(tmp_path, text), dims=["n=2"]) == [(2, 3)]
    assert output_shapes(save(tmp_path, text), dims=["n=4"]) == [(8, 3)]


def test_if_takes_the_larger_of_unknown_branches(tmp_path):
    model = read_onnx(save(tmp_path, f"g (float[2,3] x, bool condition) => (float[?,?] y) {{ {BRANCHES} }}"))
    assert model.graph.outputs[0].shape == (4, 3)
    assert len(model.nodes["y"].bodies) == 2


def test_loop_and_scan(tmp_path):
    text = """g (float[2,3] x) => (float[?,?] state, float[?,?,?] rows, float[?,?] doubled)
    <int64 five = {5}, bool yes = {1}> {
        state, rows = Loop (five, yes, x) <body = each (int64 i, bool go, float[?,?] s) => (bool on, float[?,?] t, float[?,?] r) {
            on = Identity (go)  t = Add (s, x)  r = Transpose (t) }>
        doubled = Scan (x) <num_scan_inputs = 1, body = row (float[?] v) => (float[?] w) { w = Concat <axis = 0> (v, v) }>
    }"""  # noqa: E501
    assert output_shapes(save(tmp_path, text)) == [(2, 3), (5, 3, 2), (2, 6)]


def test_sequences(tmp_path):
    text = """g (float[7,3] x) => (float[?,?] y, float[?,?] z) <int64 three = {3}, int64 last = {-1}> {
        parts = SplitToSequence (x, three)  y = SequenceAt (parts, last)
        fewer = SequenceErase (parts)  z = ConcatFromSequence <axis = 1> (fewer)
    }"""
    assert output_shapes(save(tmp_path, text)) == [(1, 3), (3, 6)]


def test_quantised_and_half_precision(tmp_path):
    text = """g (float[1,4] x) => (float16[?,?] y) <float s = {0.1}, int8[4,2] w = {1,2,3,4,5,6,7,8}> {
        q, scale, zero = DynamicQuantizeLinear (x)  p = MatMulInteger (q, w, zero)  y = Cast <to = 10> (p)
    }"""
    (output,) = read_onnx(save(tmp_path, text)).graph.outputs
    assert (output.shape, output.dtype) == ((1, 2), "float16")


def test_a_shape_that_depends_on_data_is_unknown_until_observed(tmp_path):
    path = save(tmp_path, "g (float[4,4] x) => (int64[?,?] y) { found = NonZero (x)  y = Transpose (found) }")
    model = read_onnx(path)
    assert model.graph.outputs[0].shape is None
    assert [node.unknown for node in model.graph.nodes] == ["its shape depends on data", ""]
    assert read_onnx(path, observed={"found": np.zeros((2, 5), np.int64)}).graph.outputs[0].shape == (5, 2)


def test_a_real_run_outranks_onnxs_inference(tmp_path):
    path = save(tmp_path, "g (float[4] x) => (y) <int64 k = {2}> { y, places = TopK (x, k) }")
    with pytest.raises(MobilediagError, match="TopK"):
        read_onnx(path)
    assert read_onnx(path, observed={"y": np.zeros(2, np.float32)}).graph.outputs[0].shape == (2,)


def with_weights(array, raw=True):
    model = parse("g (float[1] x) => (float[?] y) { y = Add (x, w) }")
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    model.graph.initializer.append(helper.make_tensor("w", kind, array.shape, array.tobytes() if raw else array, raw))
    return model


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "int32"])
def test_weights_stay_on_disk_until_asked_for(tmp_path, dtype, raw):
    array = np.arange(-1000, 1000).astype(dtype)
    model = read_onnx(written(tmp_path, with_weights(array, raw)))
    assert model.proto.ByteSize() < 300
    assert np.array_equal(model.graph.nodes[0].inputs[1].data, array)


def test_external_data_may_be_missing(tmp_path):
    array = np.arange(2000, dtype=np.float32)
    path = written(tmp_path, with_weights(array), save_as_external_data=True, location="weights.bin")
    assert np.array_equal(read_onnx(path).graph.nodes[0].inputs[1].data, array)
    (tmp_path / "weights.bin").unlink()
    model = read_onnx(path)
    assert model.graph.outputs[0].shape == (2000,)
    assert model.graph.nodes[0].inputs[1].data is None


@pytest.mark.parametrize("location", ["../secret.bin", "/tmp/secret.bin", "a/../../b", "..\\b", "C:\\b", "link.bin"])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    (tmp_path / "secret.bin").write_bytes(bytes(8000))
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "link.bin").symlink_to(tmp_path / "secret.bin")
    model = with_weights(np.zeros(2000, np.float32))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(MobilediagError, match="leaves the model's folder"):
        read_onnx(str(folder / "model.onnx"))


def test_slices_that_share_their_constants_in_any_pattern_each_get_their_own_shape(tmp_path):
    """Exporters keep one copy of equal constants, and equal questions are answered once."""
    patterns = list(itertools.product(range(3), range(3), range(3), (1, 2)))
    nodes = " ".join(f"y{n} = Slice (x, k{a}, k{b}, k{c}, k{d})" for n, (a, b, c, d) in enumerate(patterns))
    outputs = ", ".join(f"y{n}" for n in range(len(patterns)))
    constants = ", ".join(f"int64[1] k{n} = {{{n}}}" for n in range(3))
    path = save(tmp_path, f"g (float[4,5,6] x) => ({outputs}) <{constants}> {{ {nodes} }}")
    x = np.zeros((4, 5, 6))
    assert output_shapes(path) == [x.take(range(a, b, d), c).shape for a, b, c, d in patterns]
