"""What the rewrites for a GPU do to a whole model: its fallbacks, and its memory."""

import pytest

import mobilediag
from testkit.fault_examples import example_model
from testkit.fix_trials import keeps_outputs
from testkit.support import save

BETWEEN = "g (float[n,16,32] x) => (y) <int64 axis = {{1}}> {{ a = Sin (x) {} y = Cos (b) }}"
VOLUME = "g (float[1,{0},16,{1},{1}] x, float[1,16,{1},{1},3] grid) => (y) {{ y = GridSample {2} (x, grid) }}"


def repaired(folder, text, opset=17, **options):
    model, feeds = example_model(text, opset)
    (source := folder / "given.onnx").write_bytes(model.SerializeToString())
    result = mobilediag.fix(source, folder / "fixed.onnx", proof=False, mnn="3.6.1", **options)
    assert keeps_outputs(result, str(source), result.output, feeds)
    return result


@pytest.mark.parametrize(
    ("backend", "node", "rewrite"),
    [
        ("metal", "b = Erf (a)", "native-function"),
        ("opencl-buffer", "b = Asin (a)", "native-function"),
        ("metal", "b = CumSum (a, axis)", "plain-sums"),
        ("opencl-image", "b = Softmax <axis = 0> (a)", "flat-softmax"),
    ],
)
def test_a_fallback_in_the_middle_moves_to_the_gpu(tmp_path, backend, node, rewrite):
    result = repaired(tmp_path, BETWEEN.format(node), backend=backend)
    assert [item.rewrite for item in result.rewrites] == [rewrite]
    assert (result.before.totals.on_cpu > 0, result.after.totals.on_cpu) == (True, 0)
    assert not mobilediag.fix(result.output, dry_run=True, backend=backend, mnn="3.6.1").rewrites


@pytest.mark.parametrize(
    ("backend", "inputs", "node"),
    [
        ("metal", "float[n,2,4,4,4] x, float[2] Scale, float[2] Bias", "InstanceNormalization (x, Scale, Bias)"),
        ("metal", "float[n,2,6,6] x", "LpPool <kernel_shape = [3,3], strides = [1,1], pads = [1,1,1,1]> (x)"),
        ("opencl-buffer", "int32[n,5,5] x", "Trilu (x)"),
        ("opencl-image", "bool[n,5,5] x", "Trilu <upper = 0> (x)"),
    ],
)
def test_a_faulty_kernel_is_avoided_whichever_op_the_converter_made_it_of(tmp_path, backend, inputs, node):
    result = repaired(tmp_path, f"g ({inputs}) => (y) {{ y = {node} }}", backend=backend)
    assert (result.before.verdict, result.after.verdict) == ("fail", "pass")


def test_an_island_is_not_cut_in_two(tmp_path):
    nodes = "c = Erf (a) d = Erf (c) e = Erf (d) b = Erf (e)"
    result = repaired(tmp_path, BETWEEN.format(nodes), backend="metal")
    assert (result.rewrites, result.after.totals.on_cpu) == ([], 4)


def test_a_scan_keeps_its_conclusion_while_something_stays_on_the_cpu(tmp_path):
    nodes = "c = Erf (a) d = Sin (c) t = Transpose <perm = [0,2,1]> (d) b = MatMul (d, t)"
    found = mobilediag.scan(save(tmp_path, BETWEEN.format(nodes)), backend="vulkan").findings
    (summary,) = (each.suggestion.summary for each in found if each.rule == "cpu-fallback")
    assert summary.startswith("Run the model on OpenCL")
    assert summary.endswith("moves 1 of the 2 nodes to the GPU.")


@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize("corners", [0, 1])
def test_a_volume_is_sampled_alike_plane_by_plane(tmp_path, padding, corners):
    attrs = f'<padding_mode = "{padding}", align_corners = {corners}>'
    assert repaired(tmp_path, VOLUME.format(2, 5, attrs), 20, backend="vulkan").after.totals.on_cpu == 0


def test_sampling_a_volume_takes_a_few_times_its_memory(tmp_path):
    path = save(tmp_path, VOLUME.format(32, 64, ""), opset=20)
    result = mobilediag.fix(path, backend="vulkan", mnn="3.6.1", dry_run=True)
    before, after = result.costs[0].session_bytes
    assert before < after < 3 * before
    assert result.notices == [
        f"The rewrites raise the memory on Vulkan from {before / 1e6:.1f} MB to {after / 1e6:.1f} MB."
    ]


def test_every_op_on_the_cpu_gets_a_constant_of_its_own(tmp_path):
    text = """g (float[n,8] x) => (y) <float z = {0.5}> {
        c = Greater (x, z) w = Where (c, x, z) s = Sin (w) y = Mul (s, z) }"""
    result = repaired(tmp_path, text, backend="vulkan")
    assert (result.verdict, [item.rewrite for item in result.rewrites]) == ("pass", ["own-constant", "own-constant"])
