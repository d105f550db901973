import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import mobilediag
from mobilediag.operations.scan import job as scan_job
from testkit.projects import tiles
from testkit.support import MODELS, SAMPLES

COMMAND = [sys.executable, "-m", "mobilediag", "scan"]


@pytest.fixture
def folder(scan):
    for name in ("models/deep", "models/.venv"):
        Path(name).mkdir(parents=True)
    shutil.copy(SAMPLES / "healthy.onnx", "models/a.onnx")
    Path("models/b.onnx").write_bytes(b"")
    tiles("models/deep/C.ONNX", {"/a/Tile": 10})
    Path("models/.venv/skipped.onnx").touch()
    Path("models/notes.txt").touch()
    Path("models/deep/loop").symlink_to("..")
    return "models"


def test_a_bad_file_stops_no_other_and_the_order_holds_in_parallel(scan, folder):
    serial, parallel = (scan(folder, "models/a.onnx", "--format", "json", "--jobs", jobs) for jobs in (1, 3))
    assert serial == parallel
    assert (serial.status, serial.err) == (2, "error: models/b.onnx: the file is empty\n")
    verdicts = [(model["path"], model["verdict"]) for model in serial.models]
    assert verdicts == [("models/a.onnx", "pass"), ("models/b.onnx", "error"), ("models/deep/C.ONNX", "fail")]


@pytest.mark.parametrize("output_format", ["text", "json", "sarif", "github", "markdown"])
def test_every_format_tells_of_a_bad_file_assumed_sizes_and_notices(scan, folder, output_format):
    Path("mobilediag.toml").write_text('[[ignore]]\nrule = "broadcast-loop"\nreason = "old"')
    ran = scan(folder, "--format", output_format, "--html", "r.html", "--mnn", "2.9.4", "--jobs", 1)
    for report in (ran.out, Path("r.html").read_text(encoding="utf-8")):
        for words in ("the file is empty", "assumed", "batch", "judged as 2.9.3", "matched nothing"):
            assert words in report or words.capitalize() in report


def test_a_pattern_that_no_shell_expanded(scan, folder):
    assert [model["path"] for model in scan("models/a*", "--format", "json").models] == ["models/a.onnx"]


def test_html_brings_the_matrix(scan):
    scan(SAMPLES / "healthy.onnx", "--html", "r.html")
    assert 'class="matrix"' in Path("r.html").read_text(encoding="utf-8")


def test_nothing_to_scan_is_no_pass(scan):
    Path("empty").mkdir()
    assert scan("empty")[::2] == (2, "error: empty: the folder holds no .onnx or .mnn file\n")
    assert scan()[0] == 2


def test_sizes_go_to_the_models_that_have_them(scan):
    models = SAMPLES / "healthy.onnx", tiles("m.onnx", {"/a/Tile": 10}, batch="n"), "--jobs", 1, "--format", "json"
    ran = scan(*models, "--dim", "n=2", "--shape", "image:4x3x32x32")
    assert [model["inputs"][0]["shape"][0] for model in ran.models] == [4, 2]
    for option, value, name in (("--dim", "m=2", "m"), ("--shape", "y:2", "y")):
        assert scan(*models, option, value)[::2] == (
            2,
            f"error: {option} names {name!r}, which none of the models has\n",
        )
    assert "its free axes are n" in scan("m.onnx", "--dim", "m=2").err


@pytest.mark.parametrize("option", ["--html", "--sarif", "--markdown", "--write-baseline"])
@pytest.mark.parametrize("output", ["m.onnx", "other.mnn", "link.html", "weights", "mobilediag.toml"])
def test_no_output_replaces_a_model_or_an_input(scan, option, output):
    tiles("m.onnx", {"/a/Tile": 10})
    Path("link.html").symlink_to("m.onnx")
    Path("weights").write_bytes(bytes(64))
    Path("mobilediag.toml").write_text('fail-on = "note"')
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    ran = scan("m.onnx", option, output)
    assert (ran.status, "will not write here" in ran.err) == (2, True)
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


@pytest.mark.parametrize(
    ("mishap", "cause"), [(lambda: os._exit(9), "died with status 9"), (lambda: 1 / 0, "ZeroDivisionError")]
)
@pytest.mark.skipif(sys.platform != "linux" or sys.version_info >= (3, 14), reason="only forked workers see the patch")
def test_a_crash_on_one_model_stops_no_other(scan, monkeypatch, mishap, cause):
    real = scan_job.scan_target
    monkeypatch.setattr(
        scan_job, "scan_target", lambda model, *rest: mishap() if "b" in model.path else real(model, *rest)
    )
    run = mobilediag.scan_many([tiles(f"{name}.onnx", {"/a/Tile": 10}) for name in "abcd"], jobs=2)
    assert [model.verdict for model in run.models] == ["fail", "error", "fail", "fail"]
    assert cause in run.models[1].error


def test_a_terminal_shows_progress_and_ctrl_c_leaves_no_worker(scan):
    for number in range(40):
        Path(f"{number}.onnx").symlink_to(MODELS / "swin_t.onnx")
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, ".", "--jobs", "2"], stderr=terminal, start_new_session=True, env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores it
    )  # fmt: skip
    os.close(terminal)
    shown = b""
    while not re.search(rb"Scanned [1-9]", shown):
        shown += os.read(screen, 4096)
    os.killpg(process.pid, signal.SIGINT)
    with suppress(OSError):
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert process.wait() == 130
    assert b" of 40" in shown and b"Traceback" not in shown
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_a_plain_scan_imports_nothing_heavy(scan):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from mobilediag.cli import main; main()"
    ran = subprocess.run(
        [sys.executable, "-c", script, "scan", SAMPLES / "healthy.onnx"], capture_output=True, text=True
    )
    modules = set(ran.stdout.splitlines()[-1].split())
    assert "mobilediag.operations.scan" in modules
    heavy = {
        "multiprocessing",
        "jinja2",
        "rich",
        "markdown_it",
        "mobilediag.gate.config_file",
        "mobilediag.gate.baseline",
    }
    assert not modules & heavy


def test_the_image_limit_option_reaches_the_rule(scan):
    def rules(*options):
        ran = scan(SAMPLES / "healthy.onnx", "--backend", "opencl", "--format", "json", *options)
        return [finding["rule"] for finding in json.loads(ran.out)["models"][0]["findings"]]

    assert "image-limit" not in rules()
    assert "image-limit" in rules("--image-limit", 16)
