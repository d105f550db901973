import pytest

from mobilediag import MobilediagError, profile
from mobilediag.runtime.child import stopwatch
from mobilediag.runtime.child.mnn_calls import has_backend
from mobilediag.runtime.runs import Device
from mobilediag.target import Target
from testkit.runtime_models import BRANCHING, RUNTIME_SAMPLES, SIZED_BY_DATA
from testkit.support import SAMPLES, save

QUICK = {"warmup": 1, "runs": 2, "threads": 1}


def test_phases_and_attribution():
    result = profile(SAMPLES / "affine_warp.onnx", **QUICK)
    assert list(result.startup_ms) == ["load", "create_session", "resize", "first_run"]
    assert list(result.steady) == ["copy_in", "submit", "wait", "copy_out", "total"]
    assert all(timing.p10 <= timing.median <= timing.p90 for timing in (*result.steady.values(), result.onnxruntime))
    assert sum(share.share for share in result.by_node) == pytest.approx(1)
    kinds = {(command.type, command.nodes[0]) for command in result.commands}
    assert {("Loop", "/warp/MatMul"), ("Raster", "/warp/Tile")} <= kinds


def test_every_command_has_a_node(tmp_path):
    path = save(tmp_path, 'g (float[4,8] x) => (float[4,8] y) { ["soft"] s = Softsign (x)  ["max"] y = Softmax (s) }')
    assert {command.nodes[0] for command in profile(path, **QUICK).commands} == {"soft", "max"}


def test_a_converted_file_has_no_onnxruntime_figure():
    result = profile(RUNTIME_SAMPLES / "decoder_packed.mnn", **QUICK)
    assert result.onnxruntime is None and "Convolution" in {share.name for share in result.by_type}


def test_modules(tmp_path):
    sized = profile(save(tmp_path, SIZED_BY_DATA), **QUICK)
    assert sized.api == "Module" and (("join",), 2) in [(each.nodes[:1], each.regions) for each in sized.commands]
    branching = profile(save(tmp_path, BRANCHING), **QUICK)
    assert list(branching.startup_ms) == ["load", "first_run"]
    assert not branching.commands and "control flow" in branching.notices[0]


@pytest.mark.parametrize("backend", ["metal", "opencl-buffer", "vulkan-buffer"])
def test_a_gpu_runs_or_is_refused(engine, backend):
    """The wheel for macOS has Metal, and a user's own may have more."""
    if engine.call(MobilediagError, None, has_backend, Device(Target(backend))):
        assert profile(SAMPLES / "healthy.onnx", backend=backend, **QUICK).ran.backend == backend
    else:
        with pytest.raises(MobilediagError, match="would run on the CPU"):
            profile(SAMPLES / "healthy.onnx", backend=backend)


def test_the_targets_options():
    result = profile(SAMPLES / "healthy.onnx", mnn="2.8.2", memory="low", converter="--keepInputFormat=0", **QUICK)
    assert result.ran.memory == "low" and "MNN 2.8.2, the target's release" in result.ran.unchecked
    assert result.commands[0].type == "Convolution"  # and no Raster that packs the input


def test_queued_work_shows_as_wait_and_warm_up_is_dropped(monkeypatch):
    clock, waits = [0.0], iter([500, 29, 29, 29])
    monkeypatch.setattr(stopwatch.time, "perf_counter", lambda: clock[0])

    def spend(milliseconds):
        clock[0] += milliseconds / 1000

    timings = stopwatch.time_repeatedly({"submit": lambda: spend(1), "wait": lambda: spend(next(waits))}, 1, 3)
    assert {name: timing.p90 for name, timing in timings.items()} == pytest.approx(
        {"submit": 1, "wait": 29, "total": 30}
    )
