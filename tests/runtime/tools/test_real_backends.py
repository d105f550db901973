"""Both engines on real GPU backends: the builds that MOBILEDIAG_TEST_TOOLS names, and whatever the package has."""

import platform
from contextlib import ExitStack

import pytest

from mobilediag import MobilediagError, chain
from mobilediag.runtime.opening import open_engine
from mobilediag.target import BACKENDS, Target
from testkit.engine_cases import CASES, IMAGE, check_case, check_inner_tensors
from testkit.runtime_models import RUNTIME_SAMPLES
from testkit.stand_ins import REAL_TOOLS, needs_a_shell
from testkit.support import SAMPLES


@pytest.fixture(params=[(tools, backend) for tools in (None, *REAL_TOOLS) for backend in BACKENDS], ids=str)
def real(request, engine):
    tools, backend = request.param
    with ExitStack() as stack:
        try:
            yield stack.enter_context(open_engine(engine, Target(backend, precision="high"), tools=tools))
        except MobilediagError as error:
            if backend == "cpu" or not any(words in error.cause for words in ("has no", "build of Vulkan")):
                raise
            pytest.skip(error.cause)


def test_convert_run_trace_and_time(real):
    assert (real.ran.backend, real.ran.half) == (real.target.backend, False)
    for name in CASES:
        check_case(real, name)
    check_inner_tensors(real)
    file = real.convert(SAMPLES / "healthy.onnx")
    assert [command.type for command in real.trace(file, IMAGE)].count("Convolution") == 3
    assert "total" in real.time(file, IMAGE, 1, 2).steady
    if real.kind == "package" or real.target.backend == "cpu":
        assert sum(ms for _, ms in real.time_commands(file, IMAGE, 2)) > 0
    if real.kind == "package":
        pair = RUNTIME_SAMPLES / "encoder.onnx", RUNTIME_SAMPLES / "decoder.onnx"
        result = chain(*pair, backend=real.target.backend, warmup=0, runs=1)
        assert (result.verdict, len(result.hand_overs)) == ("pass", 2)


@needs_a_shell
@pytest.mark.parametrize("tools", REAL_TOOLS)
def test_the_real_tool_behind_a_stand_in_for_adb(engine, stand_ins, tools):
    stand_ins.set(abis=platform.machine().replace("aarch64", "arm64-v8a"))
    with open_engine(engine, Target("opencl-image", precision="high"), tools=tools, device="any") as phone:
        for name in ("odd names", "weight file"):
            check_case(phone, name)
    assert stand_ins.left_on_phone == []


@pytest.mark.parametrize("tools", REAL_TOOLS)
def test_the_text_files_that_older_tools_have_alone(engine, monkeypatch, tools):
    monkeypatch.setattr("mobilediag.runtime.tools.engine._SAVED", "output/absent.mnn")
    with open_engine(engine, Target("cpu"), tools=tools) as tool:
        assert tool.ran.mnn and any("six digits" in text for text in tool.ran.unchecked)
        for name in CASES:
            check_case(tool, name)
