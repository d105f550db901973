"""Whole .mnn files from the installed converter."""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest

import mobilediag
from mobilediag.errors import MobilediagError
from mobilediag.formats.mnn.file import read_mnn
from mobilediag.formats.mnn.schema import ENUMS
from mobilediag.ir.sizes import ShapesDontFitError, parse_sizes
from testkit import mnn_oracle as oracle
from testkit.model_texts import BRANCHES, DYNAMIC, EXPLODES, LOOP
from testkit.random_graphs import random_model
from testkit.support import parse, save


def weighted(rows=64):
    """A convolution, a stored tensor of that many rows, and some movement."""
    model = parse(f"""g (float[1,8,{rows},32] x) => (float[32,8,1,{rows}] y) {{
        c = Conv <kernel_shape = [3,3], pads = [1,1,1,1], strides = [1,1]> (x, w)
        m = Mul (c, table)  y = Transpose <perm = [3,1,0,2]> (m) }}""")
    arrays = {"w": np.full((8, 8, 3, 3), 0.5), "table": np.arange(8 * rows * 32).reshape(1, 8, rows, 32) % 1000}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a.astype("f"), name) for name, a in arrays.items())
    return model


def convert_model(engine, folder, model, *options):
    onnx.save(model, folder / "model.onnx")
    return engine.convert(folder / "model.onnx", folder / "model.mnn", options)


def traced(engine, path):
    return [command.regions for command in engine.trace(path) if command.type == "Raster"]


def scanned(engine, path, **options):
    return [row.regions for row in mobilediag.scan(path, mnn=engine.version, **options).rasters]


def assert_in_dump(ours, dumped):
    """The dump prints floats to six places, and may leave defaults out."""
    if isinstance(ours, dict):
        for key in ours.keys() & dumped.keys():
            assert_in_dump(ours[key], dumped[key])
        assert all(key in dumped for key, value in ours.items() if isinstance(value, list | dict))
    elif isinstance(ours, str) and isinstance(dumped, int):  # older releases dump a BinaryOp's operation as a number
        assert ours == ENUMS["binary"][dumped]
    else:
        assert ours == (pytest.approx(dumped, abs=1e-5) if isinstance(ours, float) else dumped)


@pytest.mark.parametrize("seed", range(0, 120, 4))
def test_ops_are_those_of_the_json_dump_and_tensors_are_mnns(engine, tmp_path, seed):
    path = convert_model(engine, tmp_path, random_model(seed, most_steps=12))
    try:
        model, dump = read_mnn(path), oracle.dump(engine, path)
    except ShapesDontFitError:  # an older converter may write a graph that MNN can't resize either
        with pytest.raises(MobilediagError, match="Compute Shape Error"):
            engine.trace(path)
        return
    dumped = [op for op in dump["oplists"] if op["type"] not in ("Input", "Const")]
    for op, entry in zip(model.graph.ops, dumped, strict=True):
        assert (op.type, op.name) == (entry["type"], entry["name"])
        assert [tensor.name for tensor in op.inputs] == [dump["tensorName"][i] for i in entry["inputIndexes"]]
        assert entry.get("main", {}).keys() - op.params.keys() <= {"weight", "bias", "scaleData", "biasData"}
        assert_in_dump(op.params, entry.get("main", {}))
    assert oracle.disagreements(engine, model) == []


@pytest.mark.parametrize(
    "options", [(), ("--fp16",), ("--weightQuantBits", "8"), ("--saveExternalData",), ("--saveStaticModel",)]
)
def test_every_way_of_storing_a_model(engine, tmp_path, options):
    path = convert_model(engine, tmp_path, weighted(), *options)
    assert scanned(engine, path) == traced(engine, path)
    model = read_mnn(path)
    (table,) = [tensor for op in model.graph.ops for tensor in op.inputs if tensor.constant and tensor.size > 1000]
    assert table.data is None
    np.testing.assert_array_equal(np.concatenate(list(model.chunks(table))), np.arange(table.size) % 1000)


def test_a_missing_weight_file_is_fine(engine, tmp_path):
    path = convert_model(engine, tmp_path, weighted(), "--saveExternalData")
    expected = traced(engine, path)
    Path(f"{path}.weight").unlink()
    assert scanned(engine, path) == expected


def test_weights_are_never_held_in_memory(engine, tmp_path):
    path = convert_model(engine, tmp_path, weighted(rows=16384))
    read_mnn(path)
    tracemalloc.start()
    model = read_mnn(path)
    total = sum(piece.size for op in model.graph.ops for tensor in op.inputs for piece in model.chunks(tensor))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert total == 8 * 16384 * 32
    assert peak < Path(path).stat().st_size / 4


@pytest.mark.parametrize("options", [(), ("--saveStaticModel",)])
def test_a_finding_blames_the_op(engine, converted, options):
    path = converted(EXPLODES, *options)
    result = mobilediag.scan(path, backend="vulkan", mnn=engine.version)
    (finding,) = [finding for finding in result.findings if finding.rule == "region-explosion"]
    assert [finding.places[0].count] == traced(engine, path)
    assert finding.places[0].op_type == ("Raster" if options else "Tile")


def test_a_static_model_keeps_its_loops(converted):
    text = """g (float[2,3,4,5,6] x, float[2,1,4,1,6] y, float[2,3,4,6,2] w) => (float[2,3,4,5,2] z) {
        a = Add (x, y)  z = MatMul (a, w) }"""
    loops = mobilediag.scan(converted(text, "--saveStaticModel")).loops
    assert [(loop.kind, loop.iterations, loop.commands) for loop in loops] == [("broadcast", 1, 6), ("matmul", 24, 1)]


def test_the_result_describes_the_file(engine, converted):
    result = mobilediag.scan(converted("g (float[1,3,4] x) => (int64[1,1,4] y) { y = ArgMax <axis = 1> (x) }"))
    assert (result.format, result.producer) == ("mnn", f"MNNConvert {engine.version}, from ONNX")
    described = [(tensor.name, tensor.shape, tensor.dtype, tensor.layout) for tensor in result.inputs + result.outputs]
    assert described == [("x", (1, 3, 4), "float32", "NCHW"), ("y", (1, 1, 4), "int32", "NCHW")]


def test_free_axes_are_assumed_or_given(converted):
    path = converted(DYNAMIC)
    assumed = read_mnn(path)
    assert [(axis.name, axis.assumed) for axis in assumed.free_axes] == [("x[2]", True)]
    assert read_mnn(path, parse_sizes(["x:3x6x5x4"])).graph.outputs[0].shape == (3, 120)
    assert read_mnn(path, parse_sizes(dims=["batch=2", "x[2]=1"])).graph.outputs[0].shape == (2, 24)
    with pytest.raises(MobilediagError, match="doesn't fit input 'x'"):
        read_mnn(path, parse_sizes(["x:3x7x5x4"]))


def test_a_convolution_settles_free_channels(engine):
    packing = "ConvertTensor", ["x"], ["packed"], ("TensorConvertInfo", {"dest": "NC4HW4"})
    conv = "Convolution", ["packed"], ["y"], ("Convolution2D", {"common": {"inputCount": 7, "outputCount": 2}})
    path = oracle.from_json(engine, oracle.net(oracle.placeholder("x", (1, 4, 4, -1)), packing, conv))
    assert read_mnn(path).graph.inputs[0].shape == (1, 4, 4, 7)
    with pytest.raises(MobilediagError, match=r"the given sizes don't fit.*its weights are for 7 channels"):
        read_mnn(path, parse_sizes(["1x4x4x3"]))


@pytest.mark.parametrize(
    ("condition", "rows", "bodies", "shape"),
    [("single", 1, [["Tile"]], (2, 9)), ("single", 4, [["ReLU"]], (4, 3)), ("c", 4, [["Tile"], ["ReLU"]], (8, 9))],
)
def test_if_takes_the_known_branch_or_the_worse(converted, condition, rows, bodies, shape):
    graph = read_mnn(converted(BRANCHES.replace("CONDITION", condition)), parse_sizes({"x": (rows, 3)})).graph
    assert [[op.type for op in body.ops] for body in graph.ops[-1].bodies] == bodies
    assert graph.outputs[0].shape == shape


@pytest.mark.parametrize(("trips", "stacked"), [("five", (5, 3, 2)), ("n", None)])
def test_a_loop_stacks_its_results_when_the_count_is_known(converted, trips, stacked):
    path = converted(LOOP.replace("TRIPS", trips))
    graph = read_mnn(path).graph
    assert {tensor.name: tensor.shape for tensor in graph.outputs} == {"z": (2, 3), "s": stacked}
    result = mobilediag.scan(path, backend="cpu")  # on a GPU the Loop has an error of its own
    assert "t" in [row.nodes[0] for row in result.rasters]
    assert ("unanalysed-ops" in [finding.rule for finding in result.findings]) == (stacked is None)


@pytest.mark.parametrize("directions", [1, 2])
@pytest.mark.parametrize(("layer", "gates", "states"), [("LSTM", 4, "hc"), ("GRU", 3, "h")])
def test_recurrent_layers_that_the_converter_writes_as_loops(engine, tmp_path, layer, gates, states, directions):
    direction = "bidirectional" if directions == 2 else "forward"
    reset = ", linear_before_reset = 1" if layer == "GRU" else ""  # as PyTorch exports it
    model = parse(f"""g (float[7,2,5] x) => (float[2,7,?,3] y) {{
        a, {", ".join(f"last_{state}" for state in states)} = {layer} <hidden_size = 3,
            direction = "{direction}"{reset}> (x, w, r, b, "", {", ".join(states)})
        y = Transpose <perm = [2,0,1,3]> (a) }}""")
    shapes = {"w": (3 * gates, 5), "r": (3 * gates, 3), "b": (6 * gates,), **dict.fromkeys(states, (2, 3))}
    for name, shape in shapes.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((directions, *shape), "f"), name))
    path = convert_model(engine, tmp_path, model)
    result = mobilediag.scan(path)
    assert result.totals.unanalysed == 0
    assert result.outputs[0].shape == engine.run_mnn(path, {"x": np.ones((7, 2, 5), "f")}).outputs["y"].shape


def test_state_that_settles_after_one_step(converted):
    text = LOOP.replace("TRIPS, yes, x", "five, yes, start").replace("yes = {1}", "yes = {1}, float[1,1] start = {0}")
    graph = read_mnn(converted(text.replace("float[2,3] v", "float[?,?] v"))).graph
    assert {tensor.name: tensor.shape for tensor in graph.outputs} == {"z": (2, 3), "s": (5, 3, 2)}


def test_a_loop_whose_shapes_follow_its_counter_is_unanalysed(converted):
    text = """g (float[9] x) => (float[1] z) <int64 five = {5}, bool yes = {1}, float[1] start = {0}> {
        z = Loop <body = b (int64 i, bool go, float[1] v) => (bool on, float[1] w) <int64[1] zero = {0}> {
            on = Identity (go)  from = Unsqueeze (i, zero)  nine = Shape (x)  rest = Slice (x, from, nine)
            sum = ReduceSum (rest)  w = Add (v, sum) }> (five, yes, start) }"""
    assert "counter" in read_mnn(converted(text)).graph.ops[-1].unknown


@pytest.mark.parametrize(("repeats", "shape"), [([1, 1], (2, 3)), ([2, 1], None)])
def test_tensorflows_while(engine, repeats, shape):
    test = oracle.subgraph("test", ["u"], ["go"], ("Size", ["u"], ["go"]))
    body = oracle.subgraph("body", ["v"], ["w"], oracle.constant("r", repeats), ("Tile", ["v", "r"], ["w"]))
    parameters = {
        "cond_graph": "test", "body_graph": "body", "aliases_inputs": [{"data": ["u", "v"]}], "aliases_outputs": ["w"],
        "aliases_updates": [{"data": ["w", "u"]}, {"data": ["w", "v"]}],
    }  # fmt: skip
    ops = oracle.placeholder("x", (2, 3)), ("While", ["x"], ["y"], ("WhileParam", parameters))
    (loop,) = read_mnn(oracle.from_json(engine, oracle.net(*ops, subgraphs=[test, body]))).graph.ops
    assert (loop.outputs[0].shape, bool(loop.unknown)) == (shape, shape is None)
    assert loop.bodies[1].ops[0].type == "Tile"


def test_shapes_pass_through_sequences(engine, converted):
    text = """g (float[7,4] x) => (float[?,4] a, float[?,4] b) <int64 three = {3}, int64 last = {2}> {
        pieces = SplitToSequence (x, three)  a = SequenceAt (pieces, last)
        more = SequenceInsert (pieces, x)  fewer = SequenceErase (more, last)
        b = ConcatFromSequence <axis = 0> (fewer) }"""
    model = read_mnn(converted(text))
    assert {tensor.name: tensor.shape for tensor in model.graph.outputs} == {"a": (1, 4), "b": (13, 4)}


@pytest.mark.parametrize(
    ("op", "reason"),
    [
        (("Where", ["x"], ["u"], ("Extra", {})), "depends on data"),
        (("Extra", ["x"], ["u"], ("Extra", {"type": "Mine"})), "custom op, 'Mine'"),
        (("Texture", ["x"], ["u"]), "no shape rule"),
    ],
)
def test_what_cannot_be_inferred_is_never_a_pass(engine, op, reason):
    after = "Permute", ["u"], ["y"], ("Permute", {})
    result = mobilediag.scan(oracle.from_json(engine, oracle.net(oracle.placeholder("x", (2, 3)), op, after)))
    (finding,) = [finding for finding in result.findings if finding.rule == "unanalysed-ops"]
    assert (result.verdict, finding.nodes) == ("fail", ["u", "y"])
    assert reason in finding.places[0].detail


@pytest.mark.parametrize(("known", "later"), [(101, 700), (33, 90)], ids=["op type", "kind"])
def test_an_op_from_a_later_release_is_unanalysed(engine, known, later):
    gelu = "UnaryOp", ["x"], ["y"], ("UnaryOp", {"opType": "GELU_STANDARD"})
    path = Path(oracle.from_json(engine, oracle.net(oracle.placeholder("x", (2, 3)), gelu)))
    path.write_bytes(path.read_bytes().replace(known.to_bytes(4, "little"), later.to_bytes(4, "little")))
    assert "unanalysed-ops" in [finding.rule for finding in mobilediag.scan(path).findings]


def test_a_static_model_takes_no_other_size(converted):
    path = converted("g (float[1,3] x) => (float[3,1] y) { y = Transpose (x) }", "--saveStaticModel")
    with pytest.raises(MobilediagError, match="doesn't fit input"):
        read_mnn(path, parse_sizes(["2x3"]))


def test_a_long_chain_of_constants_needs_no_recursion(engine):
    chain = [("UnaryOp", [f"c{i}"], [f"c{i + 1}"], ("UnaryOp", {"opType": "NEG"})) for i in range(2000)]
    ops = oracle.placeholder("x", (2,)), oracle.constant("c0", [3]), *chain, ("Tile", ["x", "c2000"], ["y"])
    assert read_mnn(oracle.from_json(engine, oracle.net(*ops))).graph.outputs[0].shape == (6,)


def test_each_file_type_loads_only_what_it_needs(converted, tmp_path):
    script = "import sys, mobilediag; mobilediag.scan(sys.argv[1]); print(*{'flatbuffers', 'MNN'} & set(sys.modules))"
    for path, loaded in ((converted(EXPLODES), "flatbuffers"), (save(tmp_path, EXPLODES), "")):
        assert subprocess.check_output([sys.executable, "-c", script, path], text=True).strip() == loaded
