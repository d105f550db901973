"""The guard and the writer: no command replaces a file that nobody named, and each output lands as a user expects."""

import os
import shutil
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from mobilediag import MobilediagError
from mobilediag.base.files import OWN_MARK, data_path, destination, publish, staging, write_text
from mobilediag.cli import main
from mobilediag.operations.outputs import guard_outputs
from testkit.support import SAMPLES

RUNTIME = SAMPLES / "runtime"
COMMANDS = {
    "scan": ["scan", "m.onnx"],
    "fix": ["fix", "m.onnx", "-o", "fixed.onnx"],
    "verify": ["verify", "m.onnx"],
    "profile": ["profile", "m.onnx", "--runs", "1"],
    "chain": ["chain", RUNTIME / "encoder.onnx", RUNTIME / "decoder.onnx", "--runs", "1"],
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLES / "healthy.onnx", "m.onnx")


@pytest.fixture
def run(capsys):
    def status_and_errors(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return ended.value.code, capsys.readouterr().err

    return status_and_errors


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def with_data(path, location=None):
    model = onnx.load(SAMPLES / "healthy.onnx")
    onnx.save(model, path, save_as_external_data=True, location=location or f"{Path(path).name}.data", size_threshold=0)


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("output", ["mobilediag.toml", "accepted.json", "real.npz", "link.html"])
def test_no_report_replaces_the_projects_files(run, name, output):
    assert run("scan", "m.onnx", "--write-baseline", "accepted.json")[0] == 0
    Path("mobilediag.toml").write_text('baseline = "accepted.json"')
    Path("link.html").symlink_to("mobilediag.toml")
    np.savez("real.npz", image=np.zeros(1))
    before = contents()
    status, errors = run(*COMMANDS[name], "--html", output)
    assert (status, errors.startswith(f"error: {output}: will not write here"), contents()) == (2, True, before)


@pytest.mark.parametrize(
    "arguments",
    [
        ["scan", "m.onnx", "--html", "r", "--sarif", "./r"],
        ["scan", "m.onnx", "--html", "r", "--sarif", "R"],
        ["scan", "m.onnx", "--html", "r", "--sarif", "r/s.sarif"],
        ["scan", "m.onnx", "--markdown", "r", "--write-baseline", "r"],
        ["fix", "m.onnx", "-o", "r", "--html", "r"],
        ["verify", "m.onnx", "--repro", "r", "--html", "r"],
        [*COMMANDS["chain"], "-o", "r", "--html", "r"],
    ],
)
def test_no_output_replaces_another(run, arguments):
    status, errors = run(*arguments)
    assert (status, "another output" in errors, list(contents())) == (2, True, [Path("m.onnx")])


def test_a_configured_baseline_is_kept_from_a_report_while_another_is_written(run):
    Path("mobilediag.toml").write_text('baseline = "accepted.json"')
    assert "configured baseline" in run("scan", "m.onnx", "--write-baseline", "b.json", "--sarif", "accepted.json")[1]
    assert run("scan", "m.onnx", "--write-baseline", "accepted.json") == (0, "")


def test_weights_are_kept_even_where_they_look_like_text_or_are_missing():
    with_data("m.onnx", "weights")
    for change in (lambda path: path.write_text("version https://git-lfs"), Path.unlink):
        change(Path("weights"))
        with pytest.raises(MobilediagError, match=r"it is the data file of m\.onnx"):
            guard_outputs(models=["m.onnx"], reports=["weights"])


@pytest.mark.parametrize("backup", ["old.onnx", "out.onnx.bak"])
@pytest.mark.parametrize("keep", [shutil.copy, shutil.move])
def test_a_data_file_that_a_backup_uses_is_kept(backup, keep):
    with_data("out.onnx")
    guard_outputs(model="out.onnx", with_data=True)
    keep("out.onnx", backup)
    with pytest.raises(MobilediagError, match=f"{backup} keeps its weights in it"):
        guard_outputs(model="out.onnx", with_data=True)
    guard_outputs(model="out.onnx")


def test_a_data_file_of_no_known_model_is_kept():
    Path("out.onnx.data").write_bytes(bytes(8))
    with pytest.raises(MobilediagError, match="isn't the data file"):
        guard_outputs(model="out.onnx", with_data=True)


def test_a_model_with_data_is_not_written_through_a_link_to_another_folder():
    Path("near.onnx").symlink_to("v2.onnx")
    Path("far.onnx").symlink_to("store/v2.onnx")
    guard_outputs(model="near.onnx", with_data=True)
    guard_outputs(model="far.onnx")
    with pytest.raises(MobilediagError, match="links to another folder"):
        guard_outputs(model="far.onnx", with_data=True)


def test_an_unnamed_file_is_replaced_only_if_we_wrote_it():
    np.savez("inputs.npz", x=np.zeros(1))
    for name in ("inputs.npz", "m.onnx"):
        with pytest.raises(MobilediagError, match="mobilediag didn't write it"):
            guard_outputs(unnamed=[name])
    with zipfile.ZipFile("inputs.npz", "a") as archive:
        archive.comment = OWN_MARK.encode()
    model = onnx.load("m.onnx")
    model.producer_name = OWN_MARK
    onnx.save(model, "m.onnx")
    guard_outputs(unnamed=["inputs.npz", "m.onnx", "absent.onnx"])
    with pytest.raises(MobilediagError, match="it is an input"):
        guard_outputs(reads=["inputs.npz"], unnamed=["inputs.npz"])


@pytest.mark.parametrize("output", ["", "pipe", "loop", "m.onnx/r.html", "x" * 300])
def test_what_cannot_be_written_is_refused_before_the_work(run, output):
    os.mkfifo("pipe")
    Path("loop").symlink_to("loop")
    status, errors = run("verify", "absent.onnx", "--html", output)
    assert (status, errors.count("\n"), "absent" in errors, "internal" in errors) == (2, 1, False, False)


def test_the_file_that_standard_output_goes_to_is_kept():
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        command = [sys.executable, "-m", "mobilediag", "scan", "m.onnx", "--markdown", "/dev/stdout"]
        status = subprocess.run(command, stdout=log, stderr=subprocess.DEVNULL).returncode
    assert (status, Path("log").read_text()) == (2, "earlier\n")


def test_a_folder_takes_the_file(run):
    Path("old").mkdir()
    assert [destination(path, "a") for path in ("old", "new/", "new", ".")] == ["old/a", "new/a", "new", "./a"]
    assert run("scan", "m.onnx", "--html", "out/", "--sarif", "out/", "--markdown", "old") == (0, "")
    assert set(map(str, contents())) == {"m.onnx", "out/mobilediag.html", "out/mobilediag.sarif", "old/mobilediag.md"}


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_a_replaced_file_keeps_its_mode_and_its_links(mode):
    write_text("store/r.md", "old")
    os.chmod("store/r.md", mode)
    Path("link.md").symlink_to("store/r.md")
    write_text("link.md", "new")
    assert (Path("link.md").is_symlink(), Path("store/r.md").read_text()) == (True, "new")
    assert (stat.S_IMODE(os.stat("link.md").st_mode), os.listdir("store")) == (mode, ["r.md"])


def test_a_new_file_has_the_usual_mode_and_may_have_the_longest_name():
    Path("plain").touch()
    write_text("x" * 255, "new")
    assert os.stat("x" * 255).st_mode == os.stat("plain").st_mode


def test_an_interruption_never_parts_a_model_from_its_weights(monkeypatch):
    def interrupted_once(file, target):
        monkeypatch.setattr(Path, "replace", replace)
        replace(file, target)
        raise KeyboardInterrupt

    replace = Path.replace
    with pytest.raises(KeyboardInterrupt), staging("m.onnx") as staged:
        staged.write_text("model")
        data_path(staged).write_text("data")
        monkeypatch.setattr(Path, "replace", interrupted_once)
        publish(staged, "m.onnx")
    assert contents() == {Path("m.onnx"): b"model", Path("m.onnx.data"): b"data"}


def test_the_lock_loses_no_update_and_leaves_no_file():
    script = (
        "from pathlib import Path\nfrom mobilediag.base.files import locked, write_text\n"
        "for _ in range(100):\n  with locked('a/n'): write_text('a/n', str(int(Path('a/n').read_text()) + 1))"
    )
    write_text("a/n", "0")
    writers = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(3)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert (Path("a/n").read_text(), os.listdir("a")) == ("300", ["n"])


@pytest.mark.parametrize("name", COMMANDS)
def test_exit_2_leaves_no_earlier_report(run, name):
    assert run(*COMMANDS[name], "--html", "green.html") == (0, "")
    for fault in (["--dim", "wrong"], ["--timeout", "soon"], ["--unknown"]):
        for option in (["--html", "r.html"], ["--html=r.html"]):
            shutil.copy("green.html", "r.html")
            assert (run(*COMMANDS[name], *fault, *option)[0], Path("r.html").exists()) == (2, False)


def test_exit_2_removes_every_format_and_nothing_else(run):
    reports = ["--html", "out/", "--sarif", "link.sarif", "--markdown", "r.md"]
    Path("link.sarif").symlink_to("r.sarif")
    assert run("scan", "m.onnx", *reports) == (0, "")
    assert run("scan", "m.onnx", "--config", "absent.toml", *reports)[0] == 2
    assert list(contents()) == [Path("m.onnx")]
    Path("r.md").write_text(notes := "# Notes\n\n## mobilediag: 1 model\n")
    assert (run("scan", "m.onnx", "--mnn", "1.0", *reports)[0], Path("r.md").read_text()) == (2, notes)


def test_a_scan_that_reports_an_unreadable_model_keeps_that_report(run):
    assert run("scan", "m.onnx", "--markdown", "r.md") == (0, "")
    assert run("scan", "absent.onnx", "--markdown", "r.md")[0] == 2
    assert "absent.onnx" in Path("r.md").read_text(encoding="utf-8")
