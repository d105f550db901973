"""Each rewrite on the graph that it is for: what is chosen, what it costs, and that the outputs stay."""

import re

import numpy as np
import onnx
import pytest

import mobilediag
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.rewrites import pixel_shuffle
from mobilediag.rewrites.engine.draft import Draft
from mobilediag.rewrites.engine.edit import edited
from mobilediag.rewrites.engine.samples import Samples
from testkit.fix_trials import OLD, feeds_for, fixed, keeps_outputs, run, same
from testkit.model_texts import TILE, UPSAMPLE
from testkit.support import MODELS, parse, save

VULKAN = {"backend": "vulkan", "mnn": "3.6.1"}
TRANSPOSE = "g (float[6,7,8,9,10,11] x) => (float[11,9,7,10,8,6] y) { y = Transpose <perm = [5,3,1,4,2,0]> (x) }"
CASES = {
    "tile of ones": (
        "g (float[8,1,1,4] x) => (float[8,20,30,4] y) <int64[4] r = {1,20,30,1}> { y = Tile (x, r) }",
        OLD, "split-repeat", 1,
    ),
    "tile of nothing": (
        "g (float[20,20,2,2,2] x) => (float[20,20,2,2,2] y) <int64[5] r = {1,1,1,1,1}> "
        "{ n = Neg (x) y = Tile (n, r) }",
        OLD, "split-repeat", 1,
    ),
    "interleaved tile": (TILE, OLD, "split-repeat", 1),
    "two consumers broadcast": (
        """g (float[8,1,1] s, float[8,20,30] x) => (float[8,20,30] y, bool[8,20,30] z) <int64[3] r = {1,20,30}> {
        t = Tile (s, r)  y = Sub (t, x)  z = Less (x, t) }""",
        OLD, "drop-repeat", 0,
    ),
    "a consumer needs the repeats": (
        """g (float[8,1,1] s, float[8,20,1] x) => (float[8,20,30] y) <int64[3] r = {1,20,30}> {
        t = Tile (s, r)  y = Sub (t, x) }""",
        OLD, "split-repeat", 1,
    ),
    "upsampling": (UPSAMPLE, OLD, "nearest-upsample", 0),
    "transpose": (TRANSPOSE, VULKAN, "split-transpose", 8),
    "depth to space": (
        'g (float[2,288,4,4] x) => (float[2,2,48,48] y) { y = DepthToSpace <blocksize = 12, mode = "CRD"> (x) }',
        VULKAN, "split-transpose", 8,
    ),
    "space to depth": (
        "g (float[2,2,48,48] x) => (float[2,288,4,4] y) { y = SpaceToDepth <blocksize = 12> (x) }",
        VULKAN, "split-transpose", 8,
    ),
    "3-D convolution": (
        """g (float[1,8,6,5,5] x) => (float[1,2,3,5,5] y) <int64[5] s = {2,4,3,3,3}> {
        w = ConstantOfShape <value = float[1] {0.5}> (s)
        y = Conv <group = 2, kernel_shape = [3,3,3], strides = [2,1,1], pads = [1,1,1,1,1,1]> (x, w) }""",
        OLD, "flat-convolution", 8,
    ),
    "slice": (
        """g (float[16,32,4,6,8] x) => (float[16,32,4,3,8] y) <int64[1] s = {1}, int64[1] e = {6}, int64[1] a = {3},
        int64[1] t = {2}> { y = Slice (x, s, e, a, t) }""",
        VULKAN, "split-slice", 1,
    ),
    "slices in a row": (
        """g (float[16,32,4,6,8] x) => (float[16,32,3,5,7] y) <int64[1] s = {1}, int64[1] e = {99}, int64[1] a = {2},
        int64[1] b = {3}, int64[1] c = {4}> {
        t = Slice (x, s, e, a)  u = Slice (t, s, e, b)  y = Slice (u, s, e, c) }""",
        VULKAN, "split-chain", 1,
    ),
    "pad": (
        "g (float[12,12,4,4,4] x) => (float[13,13,5,5,5] y) <int64[10] p = {1,0,1,0,1,0,1,0,1,0}> { y = Pad (x, p) }",
        VULKAN, "split-pad", 1,
    ),
    "one-sided broadcast": (
        "g (float[32,16,6,5,4] x, float[32,1,6,1,4] s) => (float[32,16,6,5,4] y) { y = Div (s, x) }",
        VULKAN, "split-broadcast", 1,
    ),
    "two-sided broadcast": (
        "g (float[12,1,12,1,4] a, float[1,12,1,6,4] b) => (float[12,12,12,6,4] y) { y = Add (a, b) }",
        VULKAN, "split-broadcast", 1,
    ),
    "repeated matrices": (
        "g (float[8,1,1,3,3] m, float[8,40,50,3,1] p) => (float[8,40,50,3,1] y) { y = MatMul (m, p) }",
        {}, "fold-matmul", 8,
    ),
    "different matrices": (
        "g (float[8,40,50,2,2] m, float[8,40,50,2,1] p) => (float[8,40,50,2,1] y) { y = MatMul (m, p) }",
        {}, "multiply-sum", 0,
    ),
    "einsum": (
        """g (float[100,120,2,2] m, float[100,120,2,2] p) => (float[100,120,2,2] y) {
        y = Einsum <equation = "abik,abkj->abij"> (m, p) }""",
        {}, "multiply-sum", 0,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_cheapest_rewrite_is_chosen_and_keeps_the_outputs(tmp_path, name):
    text, target, rewrite, most = CASES[name]
    result, source, output = fixed(model := parse(text), tmp_path, **target)
    assert (result.rewrites[0].rewrite, result.left) == (rewrite, [])
    assert result.rewrites[0].after <= most
    onnx.checker.check_model(output, full_check=True)
    assert keeps_outputs(result, source, output, feeds_for(model))
    assert not mobilediag.fix(output, dry_run=True, **target).rewrites


@pytest.mark.parametrize("opset", [9, 10, 11, 12, 13, 18, 21])
@pytest.mark.parametrize("name", ["interleaved tile", "upsampling", "transpose", "different matrices"])
def test_nodes_suit_the_opset(tmp_path, name, opset):
    text, target, rewrite, _ = CASES[name]
    result, source, output = fixed(model := parse(text, opset), tmp_path, **target)
    # MNN takes opset 10's Resize for a rounding one, which Metal leaves to the CPU.
    assert result.rewrites[0].rewrite == ("split-repeat" if (name, opset) == ("upsampling", 10) else rewrite)
    onnx.checker.check_model(output, full_check=True)
    assert onnx.load(output).opset_import == model.opset_import
    assert keeps_outputs(result, source, output, feeds_for(model))


@pytest.mark.parametrize(
    "node",
    [
        "y = Slice <starts = [1], ends = [3], axes = [3]> (x)",
        'y = Pad <pads = [1,0,1,0,1,0,1,0,1,0], mode = "reflect"> (x)',
        "y = Pad <pads = [0,0,0,1,0,0,0,0,2,1], value = 1.5> (x)",
    ],
)
def test_lists_stay_attributes_in_opset_9(tmp_path, node):
    model = parse(f"g (float[12,12,4,4,4] x) => (float[?,?,?,?,?] y) {{ {node} }}", 9)
    result, source, output = fixed(model, tmp_path, **VULKAN)
    assert result.rewrites and not result.left
    onnx.checker.check_model(output, full_check=True)
    assert keeps_outputs(result, source, output, feeds_for(model))


@pytest.mark.parametrize(
    ("shape", "order", "op_type"),
    [("2,3,4,4,5,6", "0,1,4,2,5,3", "DepthToSpace"), ("1,3,5,4,6,4", "0,1,3,5,2,4", "SpaceToDepth")],
)
@pytest.mark.parametrize("opset", [9, 17])
@pytest.mark.parametrize("whole_batch", [True, False])
def test_a_pixel_shuffle_is_recognised(tmp_path, shape, order, op_type, opset, whole_batch):
    text = f"g (float[{shape}] x) => (float[?,?,?,?,?,?] y) {{ y = Transpose <perm = [{order}]> (x) }}"
    model = read_onnx(path := save(tmp_path, text, opset=opset))
    pixel_shuffle.REWRITE.write(draft := Draft(Samples(model), model.graph.nodes[0]), whole_batch)
    onnx.save(result := edited(model, [draft])[0], tmp_path / "native.onnx")
    feeds = feeds_for(parse(text))
    assert op_type in [node.op_type for node in result.graph.node]
    assert same(run(path, feeds), run(tmp_path / "native.onnx", feeds))


def test_the_target_decides(tmp_path):
    """Evenly stepping regions are one launch on OpenCL, so splitting them would only add a pass."""
    assert fixed(parse(UPSAMPLE), tmp_path, **VULKAN)[0].rewrites
    assert not fixed(parse(UPSAMPLE), tmp_path, backend="opencl-buffer", mnn="3.6.1")[0].rewrites


def test_a_pass_over_a_huge_tensor_is_not_worth_a_few_launches(tmp_path):
    text = "g (float[10,11,120,130,140] x) => (float[140,120,10,130,11] y) { y = Transpose <perm = [4,2,0,3,1]> (x) }"
    result = mobilediag.fix(save(tmp_path, text), dry_run=True, **VULKAN)
    assert not result.rewrites
    assert [left.reason for left in result.left if left.rule != "memory"] == ["no rewrite costs less on the target"]


def test_a_window_too_large_to_spell_out_is_left(tmp_path):
    text = """g (float[1,1,2000000000,4] x) => (y) {
        y = AveragePool <kernel_shape = [3,3], strides = [1,1], dilations = [2,1]> (x) }"""
    (finding,) = (each for each in mobilediag.scan(save(tmp_path, text, opset=19)).findings if each.rule != "memory")
    assert (finding.rule, finding.fixable) == ("sliding-window", False)


def test_a_shape_that_one_run_settled_is_not_called_fixable(tmp_path):
    text = """g (float[300] x) => (float[1,?,200] y) <int64[1] a = {2}, int64[3] r = {1,1,200}> {
        n = NonZero (x)  f = Cast <to = 1> (n)  u = Unsqueeze (f, a)  y = Tile (u, r) }"""
    np.savez(tmp_path / "in.npz", x=np.ones(300, np.float32))
    result = mobilediag.scan(save(tmp_path, text), inputs=tmp_path / "in.npz", **OLD)
    finding = next(finding for finding in result.findings if finding.rule == "region-explosion")
    assert not finding.fixable and "depends on data" in finding.suggestion.summary


def test_nodes_in_a_local_function_are_rewritten(tmp_path):
    model = parse(
        """<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        g (float[8,1,1,4] x) => (float[8,20,30,4] y) { y = local.Spread (x) }
        <domain: "local", opset_import: ["" : 17]>
        Spread (a) => (b) { r = Constant <value_ints = [1,20,30,1]> ()  b = Tile (a, r) }"""
    )
    result, source, output = fixed(model, tmp_path, **OLD)
    assert result.rewrites and any("inlined" in notice for notice in result.notices)
    assert keeps_outputs(result, source, output, feeds_for(model))


def test_each_place_of_a_finding_is_shown_its_own_change():
    findings = mobilediag.scan(MODELS / "rtdetr.onnx", backend="vulkan").findings
    finding = next(f for f in findings if f.rule == "region-explosion" and len(f.places) == 6)
    changes = finding.suggestion.pytorch.split("# at ")[1:]
    columns = {node: change for change in changes for node in finding.nodes if re.search(rf"{node}\b", change)}
    assert len(changes) == 2
    assert all(("[:, 2:]" if node.endswith("_1") else "[:, :2]") in columns[node] for node in finding.nodes)
