import os
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest

from mobilediag.errors import MobilediagError
from mobilediag.formats.onnx import writer
from mobilediag.formats.onnx.wire import load_without_weights
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import ConvertError, EngineError, MnnRunError, NeedsModuleError, OnnxRunError
from testkit.runtime_models import BRANCHING, SIZED_BY_DATA
from testkit.support import SAMPLES, parse, save

X = np.array([[1, -2, 3], [-4, 5, 6]], np.float32)
IMAGE = {"image": np.random.default_rng(0).standard_normal((1, 3, 32, 32), np.float32)}


def test_nothing_reaches_our_streams_or_folder(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ".")
    (tmp_path / "MNN.py").write_text("raise SystemExit")
    with Engine() as engine:
        engine.run_mnn(engine.convert(SAMPLES / "healthy.onnx"), IMAGE)
        assert engine.call(EngineError, None, os.getenv, "ORT_DISABLE_TELEMETRY") == "1"
    assert capfd.readouterr() == ("", "")
    assert os.listdir() == ["MNN.py"]
    assert not engine.folder.exists()


def test_another_wheel_comes_first(tmp_path):
    (tmp_path / "MNN.py").write_text("def version(): return '9.9.9'")
    with Engine(mnn_path=tmp_path) as engine:
        assert engine.version == "9.9.9"


def test_it_outlives_a_crash_and_a_hang(engine):
    with pytest.raises(MnnRunError, match=r"crashed \(SIGABRT\)") as crash:
        engine.call(MnnRunError, "m.mnn", os.abort)
    engine.timeout, usual = 0.2, engine.timeout
    with pytest.raises(MnnRunError, match="did not finish") as hang:
        engine.call(MnnRunError, "m.mnn", time.sleep, 60)
    engine.timeout = usual
    assert (crash.value.failure, hang.value.failure) == ("crashed", "hung")
    assert engine.call(EngineError, None, abs, -1) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_child_ends_with_its_parent(tmp_path, ending):
    script = """if True:
        import os, signal, time
        from mobilediag.runtime.engine import Engine, EngineError
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with Engine() as engine:
            print(engine.call(EngineError, None, os.getpid), flush=True)
            engine.call(EngineError, None, time.sleep, 100)"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=environment) as parent:
        child = int(parent.stdout.readline())
        time.sleep(0.1)
        parent.send_signal(ending)

    def running():
        try:
            with open(f"/proc/{child}/stat") as status:
                return status.read().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    deadline = time.monotonic() + 20
    while running() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not running()
    assert ending == signal.SIGKILL or not list(tmp_path.iterdir())


def test_failures_carry_the_runtimes_words_and_the_users_file(engine, tmp_path):
    path = save(tmp_path, "g (float[2,3] x) => (float[2,3] y) { y = Hardmax (x) }")
    with pytest.raises(ConvertError, match="ONNX::Hardmax"):
        engine.convert(path, tmp_path / "out.mnn")
    assert not (tmp_path / "out.mnn").exists()
    with pytest.raises(OnnxRunError, match="invalid dimensions"):
        engine.run_onnx(path, {"x": X.T})
    with pytest.raises(MnnRunError, match=r"healthy\.onnx: .*'image'"):
        engine.run_mnn(engine.convert(SAMPLES / "healthy.onnx"), {})


def test_a_trace_counts_regions(engine, tmp_path):
    text = "g (float[N,3,4,5,6] x) => (float[6,5,4,3,N] y) { y = Transpose (x) }"
    file = engine.convert(save(tmp_path, text))
    (command,) = engine.trace(file, {"x": (2, 3, 4, 5, 6)})
    assert (command.type, command.shape, command.regions) == ("Raster", (6, 5, 4, 3, 2), 6)


def test_shapes_that_depend_on_data_are_traced_with_feeds(engine, tmp_path):
    file = engine.convert(save(tmp_path, SIZED_BY_DATA))
    with pytest.raises(NeedsModuleError):
        engine.trace(file)
    # The parts on either side of the cut come in an order that depends on the release.
    assert ((8, 2), 2) in [(command.shape, command.regions) for command in engine.trace(file, feeds={"x": X})]


def test_control_flow_runs_as_a_module_and_has_no_trace(engine, tmp_path):
    path, feeds = save(tmp_path, BRANCHING), {"x": X, "c": np.array(True)}
    run = engine.run_mnn(file := engine.convert(path), feeds)
    assert run.api == "Module"
    np.testing.assert_allclose(run.outputs["y"], engine.run_onnx(path, feeds).outputs["y"], atol=1e-4)
    with pytest.raises(NeedsModuleError, match="control flow"):
        engine.trace(file, feeds=feeds)


@pytest.mark.parametrize("kind", ["int8", "uint8", "int64", "bool", "float16", "double"])
def test_every_type_crosses_both_ways(engine, tmp_path, kind):
    array = np.abs(X - 1).astype(kind)
    file = engine.convert(save(tmp_path, f"g ({kind}[2,3] x) => ({kind}[3,2] y) {{ y = Transpose (x) }}"))
    np.testing.assert_array_equal(engine.run_mnn(file, {"x": array}).outputs["y"], array.T)


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "external.onnx"
    onnx.save(
        onnx.load(SAMPLES / "healthy.onnx"), path, save_as_external_data=True, location="weights", size_threshold=0
    )
    return path


def test_inner_tensors_of_a_model_with_external_data(engine, external):
    outputs = engine.run_onnx(external, IMAGE, ["logits"], optimise=False).outputs
    assert outputs["logits"].argmax() == outputs["scores"].argmax()
    scores = engine.run_mnn(engine.convert(external), IMAGE).outputs["scores"]
    np.testing.assert_allclose(scores, outputs["scores"], 1e-3)  # older wheels' Softmax has only about 12 bits on x86


def test_missing_weights_are_seeded(engine, external):
    assert writer.with_weights(external, engine.scratch(".onnx")) == str(external)
    (external.parent / "weights").unlink()
    copies = [writer.with_weights(external, engine.scratch(".onnx"), seed) for seed in (0, 0, 1)]
    first, again, other = (engine.run_onnx(copy, IMAGE).outputs["scores"] for copy in copies)
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_large_weights_go_to_a_data_file(engine, external, monkeypatch):
    monkeypatch.setattr(writer, "_INLINE_BYTES", 100)
    copy = external.parent / "copy" / "model.onnx"
    writer.save_with_weights(load_without_weights(str(external)), str(external), copy)
    assert sorted(os.listdir(copy.parent)) == ["model.onnx", "model.onnx.data"]
    np.testing.assert_array_equal(*(engine.run_onnx(path, IMAGE).outputs["scores"] for path in (copy, external)))


def test_a_short_data_file_is_refused(external):
    os.truncate(external.parent / "weights", 100)
    with pytest.raises(MobilediagError, match="ends before"):
        writer.save_with_weights(load_without_weights(str(external)), str(external), external.parent / "copy.onnx")


@pytest.mark.parametrize("name", ["model.onnx", "link.onnx", "a..b \u00e9.onnx", "external.onnx"])
def test_inner_tensors_come_from_the_weights_wherever_they_lie(engine, tmp_path, name):
    rng = np.random.default_rng(0)
    x, raw, listed, constant = rng.standard_normal((4, 1000), np.float32)
    model = parse("g (float[1000] x) => (float[1000] y) { a = Mul (x, raw) b = Add (a, listed) y = Sub (b, constant) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(raw, "raw"))
    model.graph.initializer.append(onnx.helper.make_tensor("listed", onnx.TensorProto.FLOAT, [1000], listed))
    value = onnx.numpy_helper.from_array(constant)
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["constant"], value=value))
    if name == "link.onnx":
        (tmp_path / "blobs").mkdir()
        onnx.save(model, tmp_path / "blobs" / "1f2e", "protobuf")
        (tmp_path / name).symlink_to("blobs/1f2e")
    else:
        onnx.save(model, tmp_path / name, save_as_external_data=name == "external.onnx")
    outputs = engine.run_onnx(tmp_path / name, {"x": x}, ["a"], optimise=False).outputs
    np.testing.assert_array_equal(outputs["a"], x * raw)
    np.testing.assert_array_equal(outputs["y"], x * raw + listed - constant)
