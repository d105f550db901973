"""What no command may do: reach the network, run pip, import what it doesn't need, or leave a mess."""

import glob
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from testkit.support import SAMPLES, run_cli

WARP, RUNTIME = SAMPLES / "affine_warp.onnx", SAMPLES / "runtime"
COMMANDS = {
    "scan": ["scan", WARP, SAMPLES / "healthy.onnx", "--measure", "--html", "report.html"],
    "fix": ["fix", WARP, "-o", "fixed.onnx"],
    "verify": ["verify", SAMPLES / "healthy.onnx"],
    "profile": ["profile", SAMPLES / "healthy.onnx"],
    "chain": ["chain", RUNTIME / "encoder.onnx", RUNTIME / "decoder.onnx", "-o", "merged.onnx"],
    "explain": ["explain", "region-explosion"],
}


def traced(folder, *command):
    """The network calls and the programs started, by a command and all its children, native code included."""
    if not shutil.which("strace"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("strace is not installed")
    watch = ["strace", "-f", "-qq", "-s", "500", "-o", "calls", "-e", "trace=socket,connect,execve"]
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    run = subprocess.run([*watch, *map(str, command)], cwd=folder, env=environment, capture_output=True, check=False)
    assert run.returncode in (0, 1), run.stderr
    calls = (folder / "calls").read_text()
    return re.findall(r"socket\(AF_INET.*|connect\(.*AF_INET.*", calls), re.findall(r"execve\((.*)", calls)


def test_the_trace_would_show_a_socket(tmp_path):
    network, _ = traced(tmp_path, sys.executable, "-c", "import socket; socket.socket().close()")
    assert network


@pytest.mark.parametrize("name", COMMANDS)
def test_no_network_and_no_other_program(tmp_path, name):
    network, programs = traced(tmp_path, sys.executable, "-m", "mobilediag", *COMMANDS[name])
    assert network == []
    assert all(line.startswith(f'"{sys.executable}"') and '"pip"' not in line for line in programs), programs


@pytest.mark.parametrize("arguments", [["--help"], ["scan", "--help"], ["rules"], ["explain", "--help"]])
def test_help_imports_no_runtime(arguments):
    run = run_cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +(\w+)", run.stderr))
    assert (run.returncode, "click" in imported) == (0, True)
    assert imported.isdisjoint({"onnx", "onnxruntime", "MNN", "numpy"})


@pytest.mark.parametrize(
    "arguments",
    [
        ["scan", WARP, "--html", "kept.html"],
        ["scan", WARP, "--write-baseline", "new.json"],
        ["fix", SAMPLES / "repeat_upsample.onnx", "-o", "kept.onnx"],
    ],
)
def test_a_failed_write_leaves_what_was_there(tmp_path, arguments):
    kept = {"kept.html": "an earlier report", "kept.onnx": "an earlier result"}
    for name, text in kept.items():
        (tmp_path / name).write_text(text)
    # A limit on the size of files fails a write part-way, as a full disk does.
    run = run_cli(*arguments, cwd=tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)))
    assert run.returncode == 2
    assert re.fullmatch(r"error: (kept|new)\.\w+: cannot write: .*\n", run.stderr)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == kept


def signalled(folder, arguments, number, disposition=signal.SIG_DFL):
    """The exit status of a command whose process group gets a signal once a runtime's process has started."""
    command = [sys.executable, "-m", "mobilediag", *map(str, arguments)]
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | {"TMPDIR": str(folder)}, stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE, start_new_session=True, preexec_fn=lambda: signal.signal(number, disposition),
    ) as process:  # fmt: skip
        while not working_in(folder / "mobilediag-"):
            assert process.poll() is None
            time.sleep(0.002)
        os.killpg(process.pid, number)
        assert process.communicate()[1] == b""
    return process.returncode


def working_in(folder):
    found = []
    for link in glob.glob("/proc/[0-9]*/cwd"):
        with suppress(OSError):
            found += [link] if os.readlink(link).startswith(str(folder)) else []
    return found


@pytest.mark.skipif(sys.platform != "linux", reason="finds the processes in /proc")
@pytest.mark.parametrize("name", ["scan", "fix", "verify", "profile", "chain"])
@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interruption_leaves_nothing_behind(tmp_path, name, interruption):
    assert signalled(tmp_path, COMMANDS[name], interruption) == 130
    deadline = time.monotonic() + 30  # a child that was only just starting ends when it finds its pipe closed
    while working_in(tmp_path) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert (list(tmp_path.iterdir()), working_in(tmp_path)) == ([], [])


@pytest.mark.skipif(sys.platform != "linux", reason="finds the processes in /proc")
def test_a_run_under_nohup_goes_on(tmp_path):
    assert signalled(tmp_path, COMMANDS["verify"], signal.SIGHUP, signal.SIG_IGN) == 0


def test_a_second_signal_lets_the_cleaning_finish():
    script = (
        "from signal import SIGTERM, raise_signal\nfrom mobilediag.cli.signals import interrupt_on_signals\n"
        "interrupt_on_signals()\ntry: raise_signal(SIGTERM)\nfinally: raise_signal(SIGTERM); print('cleaned')"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.stdout, run.stderr.count("\nKeyboardInterrupt")) == ("cleaned\n", 1)


@pytest.mark.parametrize("name", ["scan", "fix", "verify", "profile", "chain"])
def test_no_report_replaces_weights(tmp_path, name):
    (weights := tmp_path / "weights.bin").write_bytes(bytes(64))
    run = run_cli(*COMMANDS[name], "--html", weights, cwd=tmp_path)
    assert (run.returncode, weights.read_bytes()) == (2, bytes(64))
