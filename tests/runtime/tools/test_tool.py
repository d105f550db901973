"""The engine on a stand-in for ModuleBasic.out."""

import json

import numpy as np
import pytest

from mobilediag import MobilediagError, chain, profile
from mobilediag.runtime.errors import MnnRunError
from mobilediag.runtime.opening import open_engine
from mobilediag.runtime.tools.build import Build
from mobilediag.target import Target
from testkit.engine_cases import CASES, IMAGE, X, check_case, check_inner_tensors
from testkit.runtime_models import RUNTIME_SAMPLES
from testkit.stand_ins import needs_a_shell
from testkit.support import SAMPLES, run_cli

pytestmark = needs_a_shell
HEALTHY = SAMPLES / "healthy.onnx"
OPENCL = Target("opencl-buffer", pinned=False)


@pytest.mark.parametrize("text_only", [False, True])
def test_awkward_inputs_and_outputs(engine, stand_ins, text_only):
    stand_ins.set(text_only=text_only)
    with open_engine(engine, OPENCL, tools=stand_ins.tools) as tool:
        for name in CASES:
            check_case(tool, name)
        check_inner_tensors(tool)
        assert any("six digits" in text for text in tool.ran.unchecked) == text_only
    assert stand_ins.adb_calls == []


def test_floats_are_exact(engine, stand_ins, converted):
    file = converted("g (float[2,3] x) => (float[2,3] y) { y = Neg (x) }")
    with open_engine(engine, OPENCL, tools=stand_ins.tools) as tool:
        np.testing.assert_array_equal(tool.run(file, {"x": X, "unused": X}).outputs["y"], -X)
        with pytest.raises(MnnRunError, match="an input 'x' that was not given"):
            tool.run(file, {})


@pytest.mark.parametrize(
    ("target", "arguments"),
    [
        (Target("opencl-image"), "3 132 0"),
        (Target("opencl-buffer", precision="high"), "3 68 1"),
        (Target("metal", precision="low", memory="low"), "1 4 10"),
    ],
)
def test_the_target_reaches_the_tool_with_wide_tuning(engine, stand_ins, tmp_path, target, arguments):
    stand_ins.set(backends=[1, 3])
    with open_engine(engine, target, tools=stand_ins.tools):
        assert (tmp_path / "tool-call").read_text(encoding="utf-8").endswith(f" {arguments}")


@pytest.mark.parametrize(
    ("settings", "failure", "message"),
    [
        ({"fault": "refuse"}, "failed", "while running the module: Compute Shape Error"),
        ({"fault": "crash"}, "crashed", r"crashed \(SIGABRT\)"),
        ({"fault": "cut"}, "failed", "no whole result"),
        ({"fault": "cut", "text_only": True}, "failed", "don't fill its shape"),
        ({"fault": "refuse", "logcat": True}, "failed", "MNN_USE_LOGCAT=OFF"),
    ],
)
def test_a_failure_is_never_a_result(engine, stand_ins, settings, failure, message):
    file = engine.convert(HEALTHY)
    stand_ins.set(**settings | {"fault": None})
    with open_engine(engine, OPENCL, tools=stand_ins.tools) as tool:
        assert tool.run(file, IMAGE).outputs  # whose files must not answer for the next run
        stand_ins.set(**settings)
        with pytest.raises(MnnRunError, match=message) as raised:
            tool.run(file, IMAGE)
    assert (raised.value.failure, raised.value.path) == (failure, str(HEALTHY))


def test_a_tool_that_cannot_run(engine, stand_ins, tmp_path):
    def refusal(folder=stand_ins.tools):
        with pytest.raises(MobilediagError) as raised, open_engine(engine, Target("vulkan"), tools=folder):
            pass
        assert not isinstance(raised.value, MnnRunError)
        return raised.value.cause

    assert "names no folder" in refusal("")
    assert "cannot read" in refusal(tmp_path / "absent")
    assert "there is no ModuleBasic.out" in refusal(tmp_path)
    (stand_ins.tools / "libMNN_Vulkan.so").write_bytes(b"glsl_binary_ADD")
    assert "give --backend vulkan-buffer" in refusal()
    stand_ins.set(backends=[0])
    assert "has no Vulkan backend" in refusal()
    stand_ins.set(backends=[])
    assert "doesn't run on this" in refusal()
    (stand_ins.tools / "ModuleBasic.out").chmod(0o644)
    assert "Permission denied" in refusal()
    (stand_ins.tools / "ModuleBasic.out").write_bytes(b"\x7fELF".ljust(18, b"\0") + b"\xb7\0/system/bin/linker64")
    assert "name a phone with --device" in refusal()


def test_what_the_files_of_a_build_tell(tmp_path):
    for name, code in {"ModuleBasic.out": b"libMNN.so\0libMNN_Vulkan.so", "libMNN.so": b"\0" + b"3.2.0\0"}.items():
        (tmp_path / name).write_bytes(code)
    for name in ("libMNN_CL.so", "libMNN_Vulkan.so", "libc++_shared.so", "notes.txt"):
        (tmp_path / name).touch()
    build = Build(tmp_path / "ModuleBasic.out")
    assert (build.release(), len(build.libraries)) == ("3.2.0", 4)
    assert [build.preloaded(api) for api in ("OPENCL", "VULKAN", "CPU")] == ["libMNN_CL.so", "", ""]


def test_profile_says_first_where_it_ran(stand_ins):
    arguments = "profile", HEALTHY, "--tools", stand_ins.tools, "--backend", "opencl", "--mnn", "2.8.2"
    head = " ".join(run_cli(*arguments).stdout.partition("\n\n")[0].split())
    for words in ("2.00 ms", "OpenCL image, this", "ModuleBasic.out", "means floats", "half precision", "MNN 2.8.2"):
        assert words in head
    report = json.loads(run_cli(*arguments, "--format", "json").stdout)
    assert report["steady"] == {"total": {"mean": 2, "min": 1, "max": 4}} and report["ran"]["half"] is False


def test_a_silent_tool_gives_no_times(stand_ins):
    stand_ins.set(logcat=True)
    with pytest.raises(MobilediagError, match="MNN_USE_LOGCAT=OFF"):
        profile(HEALTHY, tools=stand_ins.tools)


def test_chain_runs_both_models_and_times_no_hand_over(stand_ins):
    pair = RUNTIME_SAMPLES / "encoder.onnx", RUNTIME_SAMPLES / "decoder.onnx"
    result = chain(*pair, backend="opencl", tools=stand_ins.tools)
    assert (result.verdict, result.hand_overs) == ("pass", []) and "hand-over" in result.ran.unchecked[-1]
    assert "MNN_FORWARD_OPENCL" in result.cpp
    stand_ins.set(fault="crash")
    with pytest.raises(MnnRunError, match="crashed"):
        chain(*pair, backend="opencl", tools=stand_ins.tools)
