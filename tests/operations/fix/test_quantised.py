"""`fix` on what onnxruntime's quantiser writes, through both halves of the proof."""

from itertools import product

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from mobilediag import fix
from mobilediag.rewrites import dequantise
from mobilediag.rewrites.engine.draft import qualified_type
from testkit.fix_trials import run
from testkit.quantised_models import MODES, feeds, quantise
from testkit.support import parse

TARGET = {"backend": "cpu", "mnn": "3.6.1", "precision": "high"}


def fixed(path, **options):
    result = fix(path, path.with_name("fixed.onnx"), **TARGET, **options)
    assert result.outcome == "fixed"
    assert not {qualified_type(node) for node in onnx.load(result.output).graph.node} & dequantise.REWRITE.op_types
    return result


def assert_close(path, result, given, share):
    want, got = run(str(path), given)["y"], run(result.output, given)["y"]
    np.testing.assert_allclose(got, want, atol=share * np.abs(want).max())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("network", ["cnn", "text"])
def test_each_mode_passes_with_its_weights_quantised_again(network, mode, tmp_path):
    path = quantise(network, mode, tmp_path / "model.onnx")
    result = fixed(path)
    assert (result.verdict, result.left) == ("pass", [])
    assert result.commands[0].endswith("--weightQuantBits 8 --weightQuantBlock 64")
    assert [each.target.converter[:2] for each in result.on_mnn] == [(), ("--weightQuantBits", "8")]
    assert_close(path, result, feeds(network, 5), 0.03)
    assert fix(result.output, dry_run=True, **TARGET).outcome == "unchanged"


@pytest.mark.parametrize("mode", ["dynamic", "dynamic-channels"])
def test_a_fused_transformer_becomes_plain_floats(mode, tmp_path):
    path = quantise("fused", mode, tmp_path / "model.onnx")
    assert {"QAttention", "QEmbedLayerNormalization"} <= {node.op_type for node in onnx.load(path).graph.node}
    result = fixed(path, inputs=feeds("fused", 2))
    assert (result.verdict, result.left) == ("pass", [])
    assert_close(path, result, feeds("fused", 5), 0.03)


def test_a_recurrent_layer_keeps_its_values(tmp_path):
    path = quantise("lstm", "dynamic-channels", tmp_path / "model.onnx")
    assert_close(path, fixed(path, proof=False), feeds("lstm", 3), 0.03)


def test_an_error_smaller_than_the_rounding_is_disproved(tmp_path, monkeypatch):
    right = dequantise.dequantised
    monkeypatch.setattr(dequantise, "dequantised", lambda *given: right(*given) * 1.0005)
    result = fix(quantise("cnn", "dynamic", tmp_path / "model.onnx"), tmp_path / "fixed.onnx", **TARGET)
    assert all(check.passed for check in result.proof[0].checks if check.is_output)
    assert (result.outcome, result.output) == ("disproved", None)


def test_a_few_chaotic_values_excuse_no_others(tmp_path, monkeypatch):
    """As the padded positions of a text model are."""
    model = onnx.load(path := quantise("cnn", "dynamic", tmp_path / "model.onnx"))
    tail = parse("""g (y) => (z) { flat = Constant <value = int64[1] {-1}> () gain = Constant <value = float {1e5}> ()
        times = Constant <value = int64[1] {300}> () all = Reshape (y, flat) many = Tile (all, times)
        steep = Mul (all, gain) wave = Sin (steep) top = ReduceMax (all) chaos = Mul (wave, top)
        z = Concat <axis = 0> (many, chaos) }""")
    model.graph.node.extend(tail.graph.node)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("z", TensorProto.FLOAT, None))
    onnx.save(model, path)
    right = dequantise.dequantised
    monkeypatch.setattr(dequantise, "dequantised", lambda *given: right(*given) * 1.05)
    checks = fix(path, tmp_path / "fixed.onnx", **TARGET).proof[0].checks
    assert {check.tensor: check.passed for check in checks if check.is_output} == {"z": True, "z, on average": False}


def packed_model(path, op_type, operands, stored, x, **attrs):
    node = helper.make_node(op_type, operands, ["y"], domain="com.microsoft", **attrs)
    tensors = [numpy_helper.from_array(array, name) for name, array in stored.items() if name in operands]
    graph = helper.make_graph([node], "g", [x], [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)], tensors)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return path


@pytest.mark.parametrize(
    ("op_type", "bits", "more"),
    [*product(("MatMulNBits", "GatherBlockQuantized"), (4, 8), ([], ["z"])), ("MatMulNBits", 4, ["", "g"])],
)
def test_weights_packed_in_blocks(op_type, bits, more, tmp_path):
    rng = np.random.default_rng(0)
    stored = {
        "w": rng.integers(0, 256, (24, 4, 2 * bits), np.uint8),
        "s": rng.uniform(0.01, 0.02, (24, 4)).astype(np.float32),
        "z": rng.integers(0, 256, (24, bits // 2), np.uint8),
        "g": rng.permutation(64).astype(np.int32) // 16,
    }
    if op_type == "MatMulNBits":
        depth = 64 if "g" in more else 56  # onnxruntime takes a g_idx only for whole blocks
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", depth])
        given = rng.random((3, depth), np.float32)
        operands, attrs = ["x", "w", "s", *more], {"K": depth, "N": 24}
    else:
        x, given = helper.make_tensor_value_info("x", TensorProto.INT64, ["n", 2]), rng.integers(0, 24, (3, 2))
        operands, attrs, stored["w"] = ["w", "x", "s", *more], {}, stored["w"].reshape(24, -1)
    path = packed_model(tmp_path / "model.onnx", op_type, operands, stored, x, bits=bits, block_size=16, **attrs)
    result = fixed(path)
    assert result.verdict == "pass"
    assert_close(path, result, {"x": given}, 1e-5)
