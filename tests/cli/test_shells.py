"""The command among other programs: in a pipe, with a stream closed, and as text to paste into a shell."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest

import mobilediag
from mobilediag.base.phrases import command_line
from mobilediag.cli import COMMANDS
from testkit.support import SAMPLES, run_cli

RUNTIME = SAMPLES / "runtime"
HTML = ["--html", "r.html"]


def unread(arguments, folder, errors_too=False):
    """Run a command whose reader has left, as in `| head -1`."""
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        command = [sys.executable, "-m", "mobilediag", *map(str, arguments)]
        return subprocess.run(command, cwd=folder, stdout=pipe, stderr=pipe if errors_too else subprocess.PIPE)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["scan", SAMPLES / "healthy.onnx", *HTML, "--sarif", "r.sarif"], 0),
        (["scan", SAMPLES / "affine_warp.onnx", *HTML, "--sarif", "r.sarif"], 1),
        (["fix", SAMPLES / "affine_warp.onnx", "--dry-run", *HTML], 0),
        (["verify", SAMPLES / "healthy.onnx", *HTML], 0),
        (["profile", SAMPLES / "healthy.onnx", "--runs", "1", *HTML], 0),
        (["chain", RUNTIME / "encoder.onnx", RUNTIME / "decoder.onnx", "--runs", "1", *HTML], 0),
        (["rules"], 0),
        (["explain", "region-explosion"], 0),
        (["--version"], 0),
        (["scan", "--help"], 0),
    ],
)
def test_a_reader_that_leaves_changes_neither_the_files_nor_the_status(tmp_path, arguments, status):
    run = unread(arguments, tmp_path)
    assert (run.returncode, run.stderr) == (status, b"")
    assert sorted(os.listdir(tmp_path)) == [name for name in ("r.html", "r.sarif") if name in arguments]


@pytest.mark.parametrize("arguments", [["scan", "absent.onnx"], ["verify", "absent.onnx"], ["scan", "--unknown"]])
def test_an_error_that_nobody_reads_is_still_status_2(tmp_path, arguments):
    assert unread(arguments, tmp_path, errors_too=True).returncode == 2


@pytest.mark.parametrize("descriptor", [1, 2])
def test_a_closed_stream_is_no_fault(tmp_path, descriptor):
    run = run_cli("scan", SAMPLES / "healthy.onnx", *HTML, cwd=tmp_path, preexec_fn=lambda: os.close(descriptor))
    assert (run.returncode, run.stderr, os.listdir(tmp_path)) == (0, "", ["r.html"])


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)])
def test_help_and_usage_errors(command):
    shown, refused = run_cli(*command, "--help"), run_cli(*command, "--unknown")
    assert (shown.returncode, shown.stderr, shown.stdout.startswith("Usage: mobilediag")) == (0, "", True)
    assert (refused.returncode, "No such option" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        (r"C:\models\a.onnx", r"C:\models\a.onnx"),
        ("images:1x3x8x8", "images:1x3x8x8"),
        (r"C:\my models\a.onnx", r'"C:\my models\a.onnx"'),
        ("R&D's.onnx", '"R&D\'s.onnx"'),
        ("a,b(1).onnx", '"a,b(1).onnx"'),
        ("x:[]", '"x:[]"'),
        ("my models\\", '"my models\\\\"'),
        ('say "x"', '"say ""x"""'),
        ("", '""'),
    ],
)
def test_a_word_is_quoted_for_the_users_shell(monkeypatch, word, quoted):
    assert shlex.split(command_line(["fix", word])) == ["fix", word]
    monkeypatch.setattr(sys, "platform", "win32")
    assert command_line(["fix", word]) == f"fix {quoted}"


def test_the_fix_command_suits_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLES / "affine_warp.onnx", "my warp.onnx")
    assert mobilediag.scan("my warp.onnx").fix_command == "mobilediag fix 'my warp.onnx' -o 'my warp.fixed.onnx'"
    monkeypatch.setattr(sys, "platform", "win32")
    assert mobilediag.scan("my warp.onnx").fix_command == 'mobilediag fix "my warp.onnx" -o "my warp.fixed.onnx"'
