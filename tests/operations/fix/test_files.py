"""What `fix` writes, what it refuses to, and what it says."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

import mobilediag
from mobilediag.operations.fix.difference import difference
from mobilediag.rewrites import reduce_with_sum, split_repeat
from mobilediag.rewrites.engine import lookup
from testkit.fix_trials import feeds_for, fixed, keeps_outputs
from testkit.support import MODELS, SAMPLES, parse, run_cli

TEXT = """g (float[8,1,1,4] x) => (float[8,20,30,600] y) <int64[4] r = {1,20,30,1}> {
    [tile] t = Tile (x, r)  [act] a = Relu (t)  [dense] m = MatMul (a, w)  y = Add (m, b) }"""


def weighted():
    """One large tensor as raw bytes in an initializer, and one as a list of floats in a Constant node."""
    model, rng = parse(TEXT), np.random.default_rng(0)
    model.graph.initializer.append(onnx.numpy_helper.from_array(rng.random((4, 600), np.float32), "w"))
    bias = onnx.helper.make_tensor("b", onnx.TensorProto.FLOAT, [600], rng.random(600).tolist())
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["b"], value=bias))
    model.metadata_props.add(key="licence", value="MIT")
    model.doc_string, model.producer_name = "About.", "someone"
    return onnx.shape_inference.infer_shapes(model)


def saved_apart(folder):
    onnx.save(weighted(), folder / "m.onnx", save_as_external_data=True, location="m.bin", size_threshold=1000)
    return folder / "m.onnx"


def test_all_but_the_rewritten_node_stays(tmp_path):
    result, _, output = fixed(model := weighted(), tmp_path, proof=True)
    after = onnx.load(output)
    assert all(check.passed and check.tolerance == 0 for check in result.proof[0].checks)
    assert [node for node in model.graph.node if node not in after.graph.node] == [model.graph.node[1]]
    assert next(node for node in after.graph.node if node.name == "tile").output == ["t"]
    assert list(after.graph.initializer) == list(model.graph.initializer)[1:]
    for each in (model, after):
        each.graph.ClearField("node")
        each.graph.ClearField("initializer")
    assert after == model
    assert sorted(os.listdir(tmp_path)) == ["fixed.onnx", "given.onnx"]


def test_external_data_goes_beside_the_result(tmp_path):
    source, output = saved_apart(tmp_path), tmp_path / "new folder" / "结果.onnx"
    result = mobilediag.fix(source, output)
    assert sorted(os.listdir(output.parent)) == ["结果.onnx", "结果.onnx.data"]
    assert keeps_outputs(result, source, output, feeds_for(weighted()))


@pytest.mark.parametrize("taken", ["m.onnx", "m.bin"])
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("name", ["out.onnx", "out.onnx.data"])
def test_an_input_is_never_overwritten(tmp_path, taken, link, name):
    source = saved_apart(tmp_path)
    if link:
        link(tmp_path / taken, tmp_path / name)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(mobilediag.MobilediagError, match=r"will not write here|links to another"):
        mobilediag.fix(source, tmp_path / ("out.onnx" if link else taken))
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_weightless_graph_gets_a_plan_and_no_file(tmp_path):
    refused = run_cli("fix", MODELS / "affine_warp.onnx", "-o", tmp_path / "out.onnx")
    assert refused.returncode == 2 and "weights are missing" in refused.stderr
    planned = run_cli("fix", MODELS / "affine_warp.onnx", "-o", tmp_path / "out.onnx", "--dry-run")
    assert planned.returncode == 0 and "Would rewrite 4 nodes" in planned.stdout
    assert not os.listdir(tmp_path)


def test_a_wrong_rewrite_is_caught_and_nothing_is_written(tmp_path, monkeypatch):
    def negated(draft):
        result = split_repeat.repeated(draft)
        draft.set_output(draft.add("Neg", [result], result.shape))

    monkeypatch.setattr(lookup, "find_rewrite", lambda _: split_repeat.REWRITE._replace(write=negated, variants=[()]))
    (tmp_path / "fixed.onnx").write_text("earlier")
    # The output hides the fault, so only the comparison of the rewritten tensor finds it.
    model = parse(
        "g (float[8,1,1,4] x) => (float[8,20,30,4] y) <int64[4] r = {1,20,30,1}> { t = Tile (x, r) y = Abs (t) }"
    )
    result, *_ = fixed(model, tmp_path, proof=True)
    assert (result.outcome, result.verdict, result.output) == ("disproved", "fail", None)
    assert [check.tensor for check in result.proof[0].checks if not check.passed] == ["t"]
    assert (tmp_path / "fixed.onnx").read_text() == "earlier" and len(os.listdir(tmp_path)) == 2


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("t = Tile (x, r)  y = custom.Mystery (t)", "--no-proof"),
        ("z = Sub (x, x)  n = Div (z, z)  y = Tile (n, r)", "only NaN"),
    ],
)
def test_a_proof_that_cannot_run_writes_nothing(tmp_path, nodes, cause):
    model = parse(
        f"""<ir_version: 8, opset_import: ["" : 17, "custom" : 1]>
        g (float[8,1,1,4] x) => (float[8,20,30,4] y) <int64[4] r = {{1,20,30,1}}> {{ {nodes} }}"""
    )
    with pytest.raises(mobilediag.MobilediagError, match=cause):
        fixed(model, tmp_path, proof=True)
    assert os.listdir(tmp_path) == ["given.onnx"]


def test_given_inputs_set_the_shapes_and_feed_the_proof(tmp_path):
    np.savez(tmp_path / "in.npz", clip=np.ones((3, 8, 16, 64, 64), np.float32))
    result = mobilediag.fix(SAMPLES / "video_patches.onnx", tmp_path / "out.onnx", inputs=tmp_path / "in.npz")
    assert [(run.shapes["clip"][0], run.seeded) for run in result.proof] == [(3, False), (4, True)]


def test_half_precision_is_proved(tmp_path):
    text = "g (float16[8,1,1,3,3] m, float16[8,40,50,3,1] p) => (float16[8,40,50,3,1] y) { y = MatMul (m, p) }"
    assert fixed(parse(text), tmp_path, proof=True)[0].outcome == "fixed"


@pytest.mark.parametrize(
    ("want", "got", "expected"),
    [([1.0, np.nan], [1.0, np.nan], 0), ([4.0, 1.0], [4.0, 2.0], 0.25), ([1.0], [np.nan], None),
     ([1.0], [1.0, 1.0], None), ([np.inf, 1.0], [-np.inf, 1.0], None)],
)  # fmt: skip
def test_difference(want, got, expected):
    assert difference(np.array(want), np.array(got)) == expected


def test_a_healthy_model_is_copied_and_a_second_fix_changes_nothing(tmp_path):
    first = run_cli("fix", SAMPLES / "repeat_upsample.onnx", "-o", tmp_path / "a.onnx")
    second = run_cli("fix", tmp_path / "a.onnx", "-o", tmp_path / "b.onnx")
    assert (first.returncode, second.returncode) == (0, 0)
    assert "bit for bit" in first.stdout and "nothing to rewrite" in second.stdout
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_remaining_errors_exit_1_and_names_stay_text(tmp_path):
    model = parse(
        "g (float[8,1,1,4] x) => (float[8,20,30,4] y) <int64[4] r = {1,20,30,1}> "
        "{ t = Tile (x, r) y = Bernoulli <seed = 1.0> (t) }"
    )
    for node in model.graph.node:
        node.name = f"<script>alert(1)</script>\x1b[2J\n{node.op_type}"
    onnx.save(model, tmp_path / "m.onnx")
    arguments = ["fix", tmp_path / "m.onnx", "-o", tmp_path / "o.onnx"]
    text = run_cli(*arguments, "--html", tmp_path / "r.html")
    assert text.returncode == 1 and "\x1b" not in text.stdout and "[2J\n" not in text.stdout
    assert "<script>alert" not in (tmp_path / "r.html").read_text(encoding="utf-8")
    document = json.loads(run_cli(*arguments, "--format", "json").stdout)
    assert document["outcome"] == "fixed" and "unsupported-op" in [left["rule"] for left in document["left"]]


@pytest.mark.parametrize("options", [[], ["-o", "x.mnn"], ["-o", "x", "--html", "x"], ["-o", "x", "--mnn", "1.0"]])
def test_a_bad_option_is_one_line(tmp_path, options):
    done = run_cli("fix", SAMPLES / "affine_warp.onnx", *options, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n"), os.listdir(tmp_path)) == (2, 1, [])


def test_the_configuration_gives_the_target_and_the_sizes(tmp_path):
    (tmp_path / "mobilediag.toml").write_text('backend = "vulkan"\nmnn = "3.2.0"\ndims = { batch = 2, other = 5 }\n')
    done = run_cli("fix", SAMPLES / "video_patches.onnx", "--dry-run", "--format", "json", cwd=tmp_path)
    before = json.loads(done.stdout)["before"]
    assert (before["target"]["backend"], before["target"]["mnn"]) == ("vulkan", "3.2.0")
    assert before["inputs"][0]["shape"][0] == 2


@pytest.mark.parametrize(
    ("sample", "absent"), [("healthy", "mobilediag.rewrites.engine.advice"), ("affine_warp", "onnx")]
)
def test_advice_imports_only_what_it_needs(sample, absent):
    # As the command does.
    code = "from mobilediag.formats.onnx.partial_import import allow_partial_onnx; allow_partial_onnx(); "
    code += f"import sys, mobilediag; mobilediag.scan(sys.argv[1]); sys.exit({absent!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, SAMPLES / f"{sample}.onnx"], check=False).returncode == 0


@pytest.mark.parametrize("nodes", ["y = MatMul (x, w)", "t = Tile (x, r)  y = MatMul (t, w)"])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "weights are missing"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"1", "ends before"),
    ],
)
def test_without_its_weights_no_model_is_written(tmp_path, nodes, data, cause):
    model = parse(f"g (float[8,1,1,4] x) => (y) <int64[4] r = {{1,20,30,1}}> {{ {nodes} }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((4, 600), np.float32), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.bin")
    (tmp_path / "m.bin").write_bytes(data) if data else (tmp_path / "m.bin").unlink()
    with pytest.raises(mobilediag.MobilediagError, match=cause):
        mobilediag.fix(tmp_path / "m.onnx", tmp_path / "out.onnx", proof=False)
    assert not list(tmp_path.glob("out*"))
    assert mobilediag.fix(tmp_path / "m.onnx", dry_run=True).verdict == "pass"


def test_the_data_of_a_renamed_backup_is_kept(tmp_path):
    source, output = saved_apart(tmp_path), tmp_path / "model.onnx"
    mobilediag.fix(source, output, proof=False)
    output.chmod(0o600)
    mode = output.stat().st_mode
    mobilediag.fix(source, output, proof=False)
    assert output.stat().st_mode == mode
    output.rename(tmp_path / "backup.onnx")
    with pytest.raises(mobilediag.MobilediagError, match=r"backup\.onnx keeps its weights"):
        mobilediag.fix(source, output, proof=False)


def test_a_folder_gets_the_models_name_and_a_link_is_written_through(tmp_path):
    source = saved_apart(tmp_path)
    assert mobilediag.fix(source, f"{tmp_path}/out/", proof=False).output == f"{tmp_path}/out/m.onnx"
    (link := tmp_path / "out" / "latest.onnx").symlink_to("m.onnx")
    result = mobilediag.fix(source, link, proof=False)
    assert link.is_symlink() and keeps_outputs(result, source, link, feeds_for(weighted()))


@pytest.mark.parametrize("stable", [True, False])
def test_arithmetic_that_overflows_is_caught_behind_small_values(tmp_path, monkeypatch, stable):
    def overflowing(draft, x, axes, _):
        total = reduce_with_sum.reduced(draft, "ReduceSum", draft.add("Exp", [x], x.shape), axes)
        return draft.add("Log", [total], total.shape)

    if not stable:
        monkeypatch.setattr(reduce_with_sum, "_log_sum_exp", overflowing)
    text = "g (float[6,5] x) => (float[6,1] y) <int64[1] a = {1}> { t = Tanh (x)  y = ReduceLogSumExp (t, a) }"
    result, *_ = fixed(parse(text, 18), tmp_path, proof=True)
    assert all(check.passed for check in result.proof[0].checks)
    assert [check.passed for check in result.large_values] == [stable]
    assert result.outcome == ("fixed" if stable else "disproved")
