"""Unknown shapes, control flow, refused ops, malformed nodes and very long graphs."""

import random

import onnx
import pytest
from onnx import helper

from mobilediag.convert import convert, converter_traits
from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.geometry import geometry_traits, lower
from mobilediag.target import Target
from testkit.converter_graphs import CONV, GRAPHS, IMAGE, SEQUENCES, TOKENS, build, write

RELEASES = ("2.8.2", "3.0.0", "3.6.1")


def converted(folder, *graph, release="3.6.1"):
    return convert(read_onnx(write(folder, *graph)), converter_traits(Target(mnn=release)))


def assert_well_formed(graph):
    available = set(graph.inputs)
    for op in graph.ops:
        assert op.nodes
        assert all(tensor.constant or tensor in available for tensor in op.inputs)
        assert available.isdisjoint(op.outputs)
        available.update(op.outputs)
        for body in op.bodies:
            assert_well_formed(body)
    assert all(tensor.constant or tensor in available for tensor in graph.outputs)


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("y = IsNaN (x)", "doesn't accept"),
        ('y = Pad <mode="wrap"> (x, I0_0_1_0_0_1)', "no wrap padding"),
        ('y = Einsum <equation="abc,abc,abc->a"> (x, x, x)', "up to two operands"),
    ],
)
def test_a_refused_op_says_why(tmp_path, nodes, reason):
    (op,) = converted(tmp_path, TOKENS, nodes, 19).ops
    assert op.type == "Extra"
    assert reason in op.unknown


def test_an_op_is_refused_only_before_its_release(tmp_path):
    graph = TOKENS + ", int64[1] i", "y = CastLike (x, i)"
    assert [converted(tmp_path, *graph, release=release).ops[0].type for release in RELEASES] == [
        "Extra",
        "Cast",
        "Cast",
    ]


def test_an_unknown_shape_is_explained_only_where_it_starts(tmp_path):
    graph = converted(tmp_path, TOKENS, "i = NonZero (x) f = Cast <to=1> (i) y = Exp (f)")
    assert [(op.nodes, op.unknown) for op in graph.ops if op.unknown] == [(("i",), "its shape depends on data")]
    assert graph.outputs[0].shape is None


def test_a_fused_op_remembers_its_nodes_the_chief_one_first(tmp_path):
    graph = converted(tmp_path, *GRAPHS["conv-norm-relu"])
    assert [op.nodes for op in graph.ops if op.type == "Convolution"] == [("c", "b", "y")]
    graph = converted(tmp_path, *GRAPHS["linear"])
    assert next(op.nodes for op in graph.ops if op.type == "Convolution") == ("m", "a", "r")


def test_branches_are_converted_as_graphs_of_their_own(tmp_path):
    nodes = """e = Exp (x) y = If (b) <then_branch = one () => (c) { c = Conv <kernel_shape=[1,1]> (e, W8x8x1x1) },
        else_branch = two () => (r) { r = Relu (e) }>"""
    graph = converted(tmp_path, IMAGE + ", bool b", nodes)
    assert_well_formed(graph)
    assert [op.type for op in graph.ops] == ["UnaryOp", "If"]
    assert [[op.type for op in body.ops] for body in graph.ops[1].bodies] == [
        ["ConvertTensor", "Convolution", "ConvertTensor"],
        ["ReLU"],
    ]


def test_a_loop_becomes_a_while(tmp_path):
    nodes = """y = Loop (S3, , x) <body = step (int64 i, bool go, float[2,5,8] s) => (again, t) {
        again = Identity (go) t = Add (s, x) }>"""
    (op,) = converted(tmp_path, TOKENS, nodes).ops
    assert (op.type, op.outputs[0].shape) == ("While", (2, 5, 8))
    assert "BinaryOp" in [inner.type for inner in op.bodies[0].ops]


@pytest.mark.parametrize(("op_type", "gates", "whole"), [("LSTM", 4, "LSTM"), ("GRU", 3, "RNNSequenceGRU")])
def test_recurrent_ops_become_control_flow_in_newer_releases(tmp_path, op_type, gates, whole):
    nodes = f'y = {op_type} <hidden_size=3, direction="bidirectional"> (x, W2x{3 * gates}x8, W2x{3 * gates}x3)'
    assert [op.type for op in converted(tmp_path, TOKENS, nodes, release="3.2.0").ops] == [whole]
    graph = converted(tmp_path, TOKENS, nodes)
    assert_well_formed(graph)
    assert [op.type for op in graph.ops].count("While") == 2
    assert graph.outputs[0].shape == (2, 2, 5, 3)


def test_a_weight_that_many_products_share_stays_an_input(tmp_path):
    for count, expected in ((4, "Convolution"), (5, "MatMul")):
        nodes = " ".join(f"t{index + 1} = MatMul (t{index}, w)" for index in range(count))
        graph = converted(tmp_path, "float[2,8] t0", f"w = Identity (W8x8) {nodes} y = Exp (t{count})")
        assert [op.type for op in graph.ops].count(expected) == count


def test_a_convolution_is_not_split_into_more_ops_than_the_limit(tmp_path):
    nodes = "w = ConstantOfShape (I800000_4_1_1) y = Conv <kernel_shape=[1,1], group=200000> (x, w)"
    graph = converted(tmp_path, "float[1,800000,1,1] x", nodes)
    assert [op.unknown for op in graph.ops if op.unknown] == ["the converter would write it out as 200,000 ops"]


def test_converting_leaves_the_model_as_it_was(tmp_path):
    model = read_onnx(write(tmp_path, IMAGE, CONV + "m = Mul (W1x8x1x1, c) y = Relu (m)"))
    runs = [convert(model, converter_traits(Target(mnn=release))) for release in ("3.6.1", "2.8.2", "3.6.1")]
    first, old, again = ([(op.type, op.name, op.inputs[0].layout) for op in graph.ops] for graph in runs)
    assert first == again != old


@pytest.mark.parametrize("release", RELEASES)
def test_a_long_chain_needs_no_recursion(tmp_path, release):
    nodes = " ".join(f"t{i + 1} = {'Flatten' if i % 2 else 'Exp'} (t{i})" for i in range(6000))
    graph = converted(tmp_path, "float[2,8] t0", nodes + " y = MatMul (t6000, W8x2)", release=release)
    assert [op.type for op in graph.ops[:6000]] == ["UnaryOp"] * 3000 + ["Flatten"] * 3000


def hide_a_shape(model, rng):
    node = rng.choice([node for node in model.graph.node if node.input])
    index = rng.choice([index for index, name in enumerate(node.input) if name])
    hidden = f"hidden{len(model.graph.node)}"
    model.graph.node.append(helper.make_node("Mystery", [node.input[index]], [hidden], domain="elsewhere"))
    node.input[index] = hidden


def damage(model, rng):
    node = rng.choice(model.graph.node)
    choice = rng.randrange(5)
    if choice == 0 and node.input:
        del node.input[-1]
    elif choice == 1 and node.input:
        node.input.append(node.input[0])
    elif choice == 2 and node.input:
        node.input[rng.randrange(len(node.input))] = ""
    elif choice == 3 and node.attribute:
        key = node.attribute.pop(rng.randrange(len(node.attribute))).name
        node.attribute.append(helper.make_attribute(key, rng.choice([0, -7, 99, [0], [1, 2, 3, 4, 5], "text"])))
    else:
        node.output.append("spare")


@pytest.mark.parametrize("name", GRAPHS | SEQUENCES)
def test_no_readable_model_raises(tmp_path, name):
    path, read = str(tmp_path / "model.onnx"), 0
    for seed in range(12):
        rng, model = random.Random(seed), build(*(GRAPHS | SEQUENCES)[name])
        for _ in range(seed % 3):
            hide_a_shape(model, rng)
        if seed > 2:
            damage(model, rng)
        onnx.save(model, path)
        try:
            source = read_onnx(path)
        except MobilediagError:
            continue
        read += 1
        for release in RELEASES:
            graph = convert(source, converter_traits(Target(mnn=release)))
            assert_well_formed(graph)
            lower(graph, geometry_traits(Target("cpu", release)))
    assert read
