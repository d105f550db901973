"""The converter's options: the modelled graph beside the file that the installed converter writes with them."""

import pytest

import mobilediag
from mobilediag.backends import backend_traits
from mobilediag.backends.weights import kept_bits, stored_bits
from mobilediag.errors import MobilediagError
from mobilediag.ir.ops import WEIGHTED
from mobilediag.ir.sizes import Sizes
from mobilediag.operations.loading import analyse
from mobilediag.target import parse_target
from testkit.converter_graphs import GRAPHS, write
from testkit.mnn_oracle import outline
from testkit.support import save

STEM = """stem (float[1,2,8,8] x) => (float[1,2,8,8] y) <float[2,2,1,1] w = {1,2,3,4}, float[2,1,1,1] d = {5,6}> {
  a = Conv (x, w)  y = Conv <group = 2> (a, d)
}"""
LOOK_UPS = """g (float[1,4,3,2] x, int64[2] i, int64[1,1] j, float[1,4,3,2] u) => (a, b, d, e)
<int64[2] k = {0, 2}, float[2,2] w = {1,2,3,4}> {
  a = Gather <axis = 1> (x, i)  b = ScatterND (x, j, u)  d = Gather <axis = 2> (x, k)
  e = MatMul (x, w)
}"""


def both(engine, path, options, **modes):
    target, _ = parse_target(mnn=engine.version, converter=options, **modes)
    ours = analyse(path, target, Sizes())
    return ours, analyse(engine.convert(path, options=target.converter), target, Sizes(ours.input_shapes))


def assert_same_graph(ours, theirs):
    assert outline(ours.graph) == outline(theirs.graph)
    assert ours.totals.regions == theirs.totals.regions


@pytest.mark.parametrize(
    ("options", "bits"),
    [
        ("", 32),
        ("--fp16", 16),
        ("--fp16=false", 16),
        ("--weightQuantBits 4 --fp16", 16),
        ("--weightQuantBits 8", 8),
        ("--weightQuantBits=4 --weightQuantBlock 32", 4),
        ("--weightQuantBits 1", 2),
        ("--weightQuantBits 3 --weightQuantBits 12", 8),
    ],
)
def test_weights_are_stored_as_in_the_file(engine, tmp_path, options, bits):
    for analysis in both(engine, save(tmp_path, STEM), options):
        assert [stored_bits(each) for each in analysis.plan.commands if each.type in WEIGHTED] == [bits, bits]


@pytest.mark.parametrize(
    ("backend", "memory", "kept"),
    [("cpu", "normal", 0), ("cpu", "low", 4), ("metal", "low", 4), ("opencl-buffer", "low", 4), ("vulkan", "low", 0)],
)
def test_low_memory_keeps_dense_weights_quantised(engine, tmp_path, backend, memory, kept):
    for analysis in both(engine, save(tmp_path, STEM), "--weightQuantBits 4", backend=backend, memory=memory):
        kernels = [each for each in analysis.plan.commands if each.type in WEIGHTED]
        assert [kept_bits(each, backend_traits(analysis.target)) for each in kernels] == [kept, 0]


@pytest.mark.parametrize(
    ("backend", "memory", "on_cpu"),
    [("opencl-image", "low", 1), ("opencl-image", "normal", 0), ("opencl-buffer", "low", 0)],
)
def test_half_weights_fall_back_in_image_mode_under_low_memory(tmp_path, backend, memory, on_cpu):
    result = mobilediag.scan(save(tmp_path, STEM), backend=backend, memory=memory, converter="--fp16")
    assert result.totals.on_cpu == on_cpu


@pytest.mark.parametrize(
    ("value", "packed"), [("=1", False), ("=0", True), (" 0", True), ("", True), ("=true", True), (" 1", True)]
)
def test_only_one_spelling_keeps_the_input_format(engine, tmp_path, value, packed):
    path, options = save(tmp_path, STEM), f"--keepInputFormat{value}"
    assert_same_graph(*both(engine, path, options))
    findings = mobilediag.scan(path, converter=options).findings
    assert [each.severity for each in findings if each.rule == "packed-tensor"] == (["error"] if packed else [])


def test_an_old_converter_takes_any_mention_for_on(tmp_path):
    assert not mobilediag.scan(save(tmp_path, STEM), mnn="2.8.2", converter="--keepInputFormat").findings


@pytest.mark.parametrize("options", ["--optimizeLevel 0", "--optimizeLevel 2", "--convertMatmulToConv 0"])
def test_options_that_change_the_graph(engine, tmp_path, options):
    assert_same_graph(*both(engine, save(tmp_path, LOOK_UPS), options))


@pytest.mark.parametrize("options", ["--keepInputFormat=0", "--optimizeLevel 2 --useGeluApproximation 0"])
def test_every_op_and_pattern_under_options(engine, tmp_path, options):
    differing = []
    for name, graph in GRAPHS.items():
        if name == "prelu" and "--optimizeLevel 2" in options:
            continue  # the converter spoils it: see the next test
        ours, theirs = both(engine, write(tmp_path, *graph), options)
        if outline(ours.graph) != outline(theirs.graph):
            differing.append(name)
    assert differing == []


def test_level_two_spoils_a_prelu_as_pytorch_writes_it(engine, tmp_path):
    path = write(tmp_path, *GRAPHS["prelu"])
    assert [each.kind for each in mobilediag.scan(path, converter="--optimizeLevel 2").findings] == ["transposed-prelu"]
    with pytest.raises(MobilediagError, match="is not an order of its axes"):
        both(engine, path, "--optimizeLevel 2")


def test_an_option_that_is_not_modelled_gets_a_notice(tmp_path):
    path = save(tmp_path, STEM)
    (notice,) = mobilediag.scan(path, converter="--fp16 --optimizePrefer 2").notices
    assert "--optimizePrefer is not modelled" in notice
    assert not mobilediag.scan(path, converter="-f ONNX --fp16 --optimizeLevel 2").notices


@pytest.mark.parametrize(("asked", "taken"), [(99, 8), (1, 2), (-4, 8)])
def test_bits_that_the_converter_lacks_get_a_notice(asked, taken):
    (notice,) = parse_target(converter=f"--weightQuantBits {asked}")[1]
    assert notice.endswith(f"--weightQuantBits {asked} for {taken}.")
    assert not parse_target(converter=f"--weightQuantBits {taken}")[1]


def test_a_number_that_is_none_is_refused():
    with pytest.raises(MobilediagError, match="--weightQuantBits takes a whole number, not 'int8'"):
        parse_target(converter="--weightQuantBits int8")


@pytest.mark.parametrize(("op_type", "rows"), [("LSTM", 12), ("GRU", 9)])
def test_a_recurrent_layer_can_stay_one_op(engine, tmp_path, op_type, rows):
    layer = f"y = {op_type} <hidden_size=3> (x, W1x{rows}x8, W1x{rows}x3, W1x{2 * rows})"
    path = write(tmp_path, "float[5,2,8] x", layer)
    ours, theirs = both(engine, path, "--useOriginRNNImpl")
    assert outline(ours.graph) == outline(theirs.graph)
    assert "While" not in theirs.ops_by_type
    result = mobilediag.scan(path, converter="--useOriginRNNImpl")
    assert not result.notices and "needs-module-api" not in [finding.rule for finding in result.findings]
