"""The engine on stand-ins for adb and the tool."""

import os
import signal
import subprocess
import sys
import time

import pytest

from mobilediag import MobilediagError, profile
from mobilediag.runtime.engine import Engine
from mobilediag.runtime.errors import EngineError, MnnRunError
from mobilediag.runtime.opening import open_engine
from mobilediag.target import Target
from testkit.engine_cases import IMAGE, check_case, check_inner_tensors
from testkit.stand_ins import needs_a_shell
from testkit.support import SAMPLES, run_cli

pytestmark = needs_a_shell
HEALTHY = SAMPLES / "healthy.onnx"
OPENCL = Target("opencl-image")


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def tool_has_ended(tmp_path):
    pid = (tmp_path / "tool-call").read_text(encoding="utf-8").split()[0]
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    return False


def test_warnings_before_an_answer_are_not_part_of_it(engine, stand_ins):
    stand_ins.set(chatter="WARNING: linker: unused DT entry\n")
    with open_engine(engine, OPENCL, tools=stand_ins.tools, device="any") as phone:
        assert phone.ran.machine == "Pixel 8 (arm64-v8a)"


@pytest.mark.parametrize("text_only", [False, True])
def test_models_run_on_the_phone(engine, stand_ins, text_only):
    stand_ins.set(text_only=text_only, devices=[["other", "unauthorized"], ["R58M", "device"]])
    (stand_ins.tools / "libMNN_CL.so").touch()
    with open_engine(engine, OPENCL, tools=stand_ins.tools, device="R58M") as phone:
        assert (phone.ran.machine, phone.ran.x86) == ("Pixel 8 (arm64-v8a)", False)
        for name in ("odd names", "weight file"):
            check_case(phone, name)
        check_inner_tensors(phone)
        assert [path.name for path in stand_ins.phone.glob("*/*.[sw]*")] == ["libMNN_CL.so"]
    assert stand_ins.left_on_phone == []


def test_profile_pushes_the_model_once_and_leaves_onnxruntime_out(stand_ins):
    result = profile(HEALTHY, tools=stand_ins.tools, device="any")
    assert (result.threads, result.onnxruntime, result.steady["total"].mean) == (4, None, 2)
    assert sum(call[-1].endswith("/model.mnn") for call in stand_ins.adb_calls) == 2  # with the model of one op


@pytest.mark.parametrize(
    ("settings", "serial", "message"),
    [
        ({"devices": []}, "R58M", "adb sees no device;"),
        ({}, "typo", "no device 'typo', only R58M"),
        ({"devices": [["a", "device"], ["b", "device"]]}, "any", "several devices, a and b; name one"),
        ({"devices": [["a", "device"], ["a", "device"]]}, "a", "several devices"),
        ({"devices": [["a", "unauthorized"]]}, "a", "allow USB debugging"),
        ({"devices": [["a", "offline"]]}, "any", "is offline"),
        ({"devices": [["a", "no permissions (missing udev rules?)"]]}, "a", "no permission"),
        ({"backends": [0]}, "R58M", "has no OpenCL image backend on Pixel 8"),
        ({"full": True}, "R58M", "to the device R58M: No space left on device"),
        *(({"unplug_at": step}, "R58M", "was lost") for step in ("getprop", "push", "wait $!", "pull")),
    ],
)
def test_each_refusal_is_the_engines_and_leaves_nothing(engine, stand_ins, settings, serial, message):
    stand_ins.set(**settings)
    opening = open_engine(engine, OPENCL, tools=stand_ins.tools, device=serial)
    with pytest.raises(MobilediagError, match=message) as raised, opening:
        pass
    assert not isinstance(raised.value, EngineError) and stand_ins.left_on_phone == []


@pytest.mark.parametrize("command", ["profile", "verify"])
def test_a_cable_pulled_mid_run_is_one_line(stand_ins, command):
    stand_ins.set(unplug_at=" 128 3 1 132 ")  # the model's run, after that of one op
    runs = ["--runs", "1"] if command == "profile" else []
    ran = run_cli(command, HEALTHY, "--backend", "opencl", "--tools", stand_ins.tools, "--device", "R58M", *runs)
    assert (ran.returncode, ran.stdout) == (2, "")
    (line,) = ran.stderr.splitlines()
    assert line.endswith(": the connection to the device R58M was lost; check the cable and run again")
    assert stand_ins.left_on_phone == []


def test_a_wrong_abi_no_adb_and_no_tools(stand_ins, monkeypatch):
    stand_ins.set(abis="armeabi-v7a,armeabi")
    (stand_ins.tools / "ModuleBasic.out").write_bytes(b"\x7fELF".ljust(18, b"\0") + b"\xb7\0")
    with pytest.raises(MobilediagError, match="built for arm64-v8a, but the device R58M runs armeabi-v7a and armeabi"):
        profile(HEALTHY, tools=stand_ins.tools, device="R58M")
    with pytest.raises(MobilediagError, match="--device needs --tools"):
        profile(HEALTHY, device="R58M")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(MobilediagError, match="needs adb"):
        profile(HEALTHY, tools=stand_ins.tools, device="R58M")


def test_a_crash_and_a_hang_are_the_models(engine, stand_ins, tmp_path, monkeypatch):
    file = engine.convert(HEALTHY)
    with Engine() as host, open_engine(host, OPENCL, tools=stand_ins.tools, device="R58M") as phone:
        stand_ins.set(fault="crash")
        with pytest.raises(MnnRunError, match="SIGABRT"):
            phone.run(file, IMAGE)
        stand_ins.set(fault="hang")
        waiting = subprocess.Popen.wait

        def time_out_once_it_hangs(process, timeout=None):
            if timeout and "wait $!" in process.args[-1] and soon((tmp_path / "hanging").exists):
                raise subprocess.TimeoutExpired(process.args, timeout)
            return waiting(process, timeout)

        monkeypatch.setattr(subprocess.Popen, "wait", time_out_once_it_hangs)
        with pytest.raises(MnnRunError, match="did not finish"):
            phone.run(file, IMAGE)
        assert soon(lambda: tool_has_ended(tmp_path))
    assert stand_ins.left_on_phone == []


@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_an_interrupted_command_leaves_nothing(stand_ins, tmp_path, ending):
    stand_ins.set(fault="hang")
    arguments = "profile", HEALTHY, "--tools", stand_ins.tools, "--device", "R58M"
    with subprocess.Popen(
        [sys.executable, "-m", "mobilediag", *arguments],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    ) as command:
        assert soon((tmp_path / "hanging").exists) and stand_ins.left_on_phone
        command.send_signal(signal.Signals[ending])
    assert command.returncode == (130 if ending == "SIGINT" else -signal.SIGKILL)
    assert soon(lambda: not stand_ins.left_on_phone and tool_has_ended(tmp_path))
