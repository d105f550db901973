"""`--measure` and `--inputs`, with the installed MNN and onnxruntime."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace

import numpy as np
import pytest

import mobilediag
from mobilediag import analysis
from mobilediag.checks.cost import region_bound
from mobilediag.errors import MobilediagError
from mobilediag.geometry.bound import UNBOUNDED
from mobilediag.ir.plan import Axis
from mobilediag.runtime.child import mnn_calls
from testkit.model_texts import BRANCHES
from testkit.support import MODELS, save

# On Vulkan each region is a launch, so its 1,920 are an error.
LARGE = """g (float[4,5,6,7,8] x) => (float[8,10,12,14,16] y) <int64[5] r = {2,2,2,2,2}> {
    [tile] t = Tile (x, r)  [exp] y = Exp (t) }"""
SMALL = "g (float[2,3] x) => (float[3,2] y) { [turn] t = Transpose <perm = [1,0]> (x)  [exp] y = Exp (t) }"
NON_ZERO = """g (float[n,8] x) => (int64[?,2] y) { [find] f = NonZero (x)  [turn] y = Transpose <perm = [1,0]> (f) }"""
TILED_BY_DATA = """g (float[2,3,4,5] x, int64[4] r) => (float[?,?,?,?] y) <int64[4] one = {1,1,1,1}> {
    more = Add (r, one)  y = Tile (x, more) }"""


def findings(result, rule):
    return [finding for finding in result.findings if finding.rule == rule]


def rows(result):
    return [(row.nodes[0], row.predicted, row.measured) for row in result.measurement.rasters]


def npz(folder, **arrays):
    np.savez(folder / "data.npz", **arrays)
    return folder / "data.npz"


@pytest.fixture
def mispredict(monkeypatch):
    """Makes the prediction wrong: every Raster gets that many regions, or with None is left out."""
    honest = analysis.lower

    def wrong(raster, regions):
        family = raster.families[0]._replace(outer=(Axis(regions, 0, 0),))
        return replace(raster, families=[family], regions=regions, factors=())

    def apply(regions):
        def lower(*arguments):
            plan = honest(*arguments)
            rasters = [wrong(raster, regions) for raster in plan.rasters if regions]
            return replace(plan, commands=[each for each in plan.commands if each not in plan.rasters] + rasters)

        monkeypatch.setattr(analysis, "lower", lower)
        monkeypatch.setattr(region_bound, "raster_bound", lambda *_: UNBOUNDED)  # the true bound would contradict it

    return apply


def test_a_weightless_model_is_measured_and_nothing_else_is_printed_or_left(tmp_path):
    model, scratch = shutil.copy(MODELS / "affine_warp.onnx", tmp_path), tmp_path / "scratch"
    scratch.mkdir()
    command = [sys.executable, "-m", "mobilediag", "scan", model, "--measure", "--format", "json"]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"TMPDIR": str(scratch)}, check=False
    )
    (result,) = json.loads(done.stdout)["models"]
    measurement = result["measurement"]
    assert measurement["measured_regions"] == measurement["predicted_regions"] == 19
    assert [row["nodes"][0] for row in measurement["rasters"] if row["measured"] == 4] == ["/Concat"]
    assert any("seeded weights" in notice for notice in result["notices"])
    assert done.returncode == 1  # 2.8.2 is still judged by prediction
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["affine_warp.onnx", "scratch"]


def test_a_converted_model_is_measured_with_progress(converted):
    steps = []
    result = mobilediag.scan(converted(LARGE), measure=True, progress=steps.append)
    assert rows(result) == [("t", 1920, 1920)]
    assert any("tracing" in step for step in steps)


@pytest.mark.parametrize("predicted", [1, None])
def test_a_larger_measured_count_fails_the_model(engine, tmp_path, mispredict, predicted):
    mispredict(predicted)
    options = {"backend": "vulkan", "mnn": engine.version}
    assert mobilediag.scan(save(tmp_path, LARGE), **options).verdict == "pass"
    result = mobilediag.scan(save(tmp_path, LARGE), measure=True, **options)
    assert rows(result) == [("tile", predicted, 1920)]
    assert (result.verdict, result.totals.regions) == ("fail", 1920)
    assert findings(result, "region-explosion")[0].nodes == ["tile"]


def test_a_smaller_measured_count_passes_the_model_on_that_release_only(engine, tmp_path, mispredict):
    mispredict(5000)
    path = save(tmp_path, SMALL)
    result = mobilediag.scan(path, backend="vulkan", mnn=engine.version, measure=True)
    assert (result.verdict, rows(result)) == ("pass", [("turn", 5000, 1)])
    (finding,) = findings(mobilediag.scan(path, backend="vulkan", measure=True), "region-explosion")
    assert "2.8.2" in finding.releases
    assert engine.version not in finding.releases
    older = mobilediag.scan(path, backend="vulkan", mnn="2.8.2", measure=True)
    assert older.verdict == "fail"
    assert any("rests on prediction" in notice for notice in older.notices)


def test_a_trace_settles_ops_that_are_not_modelled(engine, tmp_path):
    path = save(tmp_path, "g (float[4,4] x) => (float[4,4] y) { [eye] e = EyeLike (x)  y = Add (x, e) }")
    result = mobilediag.scan(path, mnn=engine.version, measure=True)
    assert result.totals.regions == result.measurement.measured_regions
    assert not findings(result, "unanalysed-ops")


def test_the_converters_refusal_is_a_finding_in_its_own_words(tmp_path):
    result = mobilediag.scan(save(tmp_path, "g (float[2,4] x) => (float[2,4] y) { [h] y = Hardmax (x) }"), measure=True)
    (finding,) = findings(result, "engine-failure")
    assert (finding.severity, finding.nodes, result.measurement.measured_regions) == ("error", ["h"], None)
    assert "ONNX::Hardmax" in finding.message


def crash(*_):
    os.kill(os.getpid(), 9)


def hang(*_):
    while True:
        pass


@pytest.mark.parametrize(("stand_in", "timeout", "said"), [(crash, 60, "crashed"), (hang, 4, "did not finish")])
def test_a_crash_or_a_hang_is_a_finding(tmp_path, monkeypatch, stand_in, timeout, said):
    monkeypatch.setattr(stand_in, "__module__", "tests.operations.scan.test_measure")
    monkeypatch.setattr(mnn_calls, "trace", stand_in)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    result = mobilediag.scan(save(tmp_path, SMALL), measure=True, timeout=timeout)
    assert result.verdict == "fail"
    assert said in findings(result, "engine-failure")[0].message
    assert os.listdir(tmp_path) == ["model.onnx"]


@pytest.mark.parametrize(
    ("text", "why"),
    [(BRANCHES.replace("CONDITION", "c"), "control flow"), (LARGE.replace("2,2,2,2,2", "99,99,99,99,2"), "memory")],
)
def test_what_cannot_be_traced_is_a_warning(tmp_path, text, why):
    (finding,) = findings(mobilediag.scan(save(tmp_path, text), measure=True), "engine-failure")
    assert finding.severity == "warning"
    assert why in finding.message


@pytest.fixture(params=["onnx", "mnn"])
def model_file(request, tmp_path, converted):
    return converted if request.param == "mnn" else lambda text: save(tmp_path, text)


def test_inputs_settle_a_count_of_elements(tmp_path, model_file):
    path = model_file(NON_ZERO)
    assert findings(mobilediag.scan(path, measure=True), "unanalysed-ops")
    result = mobilediag.scan(path, inputs=npz(tmp_path, x=np.eye(5, 8)), measure=True)
    assert (result.inputs[0].shape, result.outputs[0].shape) == ((5, 8), (5, 2))
    assert not any(axis.assumed for axis in result.free_axes)
    assert not findings(result, "unanalysed-ops")
    assert result.measurement.measured_regions == result.measurement.predicted_regions


def test_inputs_settle_a_computed_size(tmp_path, model_file):
    result = mobilediag.scan(model_file(TILED_BY_DATA), inputs=npz(tmp_path, r=[1, 2, 1, 0]), measure=True)
    assert result.outputs[0].shape == (4, 9, 8, 5)
    assert result.measurement.measured_regions == result.measurement.predicted_regions > 1


@pytest.mark.parametrize(
    ("arrays", "shapes", "problem"),
    [
        ({"z": np.eye(8)}, None, "--inputs names 'z'"),
        ({"x": np.eye(3)}, None, r"--inputs \[3,3\] doesn't fit"),
        ({"x": np.eye(8)}, ["x:2x8"], r"is \[8,8\], but that input is \[2,8\]"),
    ],
)
def test_inputs_that_do_not_fit(tmp_path, arrays, shapes, problem):
    with pytest.raises(MobilediagError, match=problem):
        mobilediag.scan(save(tmp_path, NON_ZERO), inputs=npz(tmp_path, **arrays), shapes=shapes)
