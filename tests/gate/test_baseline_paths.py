"""One baseline and one configuration for every machine, and for runs at the same time."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import mobilediag
from testkit.baselines import ACCEPT, CHECK
from testkit.projects import tiles


def stored_paths(baseline="base.json"):
    return [model["path"] for model in json.loads(Path(baseline).read_text(encoding="utf-8"))["models"]]


def respell(path):
    stored = json.loads(Path("base.json").read_text(encoding="utf-8"))
    stored["models"][0]["path"] = path
    Path("base.json").write_text(json.dumps(stored))


@pytest.mark.parametrize("spelling", ["models\\\u00e9.onnx", "./models/\u00e9.onnx", "Models/E\u0301.ONNX"])
def test_a_path_from_another_system_names_the_same_model(scan, spelling):
    Path("models").mkdir()
    scan(tiles("models/\u00e9.onnx", {"/a/Tile": 10}), *ACCEPT)
    respell(spelling)
    ran = scan("models", *CHECK, "--format", "json")
    assert (ran.status, ran.models[0]["notices"]) == (0, [])
    scan("models", *ACCEPT)
    assert stored_paths() == ["models/\u00e9.onnx"]


def test_two_files_that_differ_in_case_are_two_models(scan):
    scan(tiles("m.onnx", {"/a/Tile": 10}), *ACCEPT)
    if Path("M.onnx").exists():
        pytest.skip("this disk ignores case")
    assert scan(tiles("M.onnx", {"/a/Tile": 10}), *CHECK).status == 1


def test_a_linked_folder_keeps_its_name_and_its_earlier_entry(scan, tmp_path_factory):
    Path("models").symlink_to(cache := tmp_path_factory.mktemp("cache"))
    scan(tiles("models/m.onnx", {"/a/Tile": 10}), *ACCEPT)
    assert stored_paths() == ["models/m.onnx"]
    respell(f"../{cache.name}/m.onnx")
    assert scan("models", *CHECK).status == 0
    scan("models", *ACCEPT)
    assert stored_paths() == ["models/m.onnx"]


def test_a_baseline_outside_the_home_folder_does_not_name_the_user(scan, tmp_path, monkeypatch):
    Path("alice/project").mkdir(parents=True)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "alice"))
    monkeypatch.chdir("alice/project")
    baseline = tmp_path / "base.json"
    scan(tiles("m.onnx", {"/a/Tile": 10}), "--write-baseline", baseline)
    assert stored_paths(baseline) == ["~/project/m.onnx"]
    assert scan("m.onnx", "--baseline", baseline).status == 0
    assert scan(tiles("new.onnx", {"/a/Tile": 10}), "--baseline", baseline).status == 1


def test_a_model_on_another_drive_has_an_entry(scan, monkeypatch):
    def across_drives(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    model = os.path.abspath(tiles("m.onnx", {"/a/Tile": 10}))
    monkeypatch.setattr(os.path, "relpath", across_drives)
    mobilediag.scan_many(model, config=False, write_baseline="base.json")
    assert mobilediag.scan_many(model, config=False, baseline="base.json").verdict == "pass"


def test_a_configuration_with_backslashes_works_anywhere(scan):
    Path("ci/models").mkdir(parents=True)
    Path("mobilediag.toml").write_text("baseline = 'ci\\base.json'\nmodels = ['ci\\models\\*.onnx']\n")
    scan(tiles("ci/models/m.onnx", {"/a/Tile": 10}), "--write-baseline", "ci/base.json")
    assert scan().status == 0


def test_an_entry_that_is_written_during_a_scan_is_kept(scan):
    first, second, late = (tiles(f"{name}.onnx", {"/a/Tile": 10}) for name in "abc")
    mobilediag.scan_many([first, second], write_baseline="base.json", progress=lambda _: scan(late, *ACCEPT))
    assert stored_paths() == [first, second, late]


def test_runs_at_once_lose_no_entry(scan):
    models = [tiles(f"{name}.onnx", {"/a/Tile": 10}) for name in "abcd"]
    runs = [subprocess.Popen([sys.executable, "-m", "mobilediag", "scan", model, *ACCEPT]) for model in models]
    assert [run.wait() for run in runs] == [0] * len(models)
    assert stored_paths() == models


@pytest.mark.parametrize("option", ["--html", "--markdown", "--sarif"])
@pytest.mark.parametrize("file", ["mobilediag.toml", "base.json"])
def test_no_report_replaces_the_configuration_or_its_baseline(scan, option, file):
    scan(tiles("m.onnx", {"/a/Tile": 10}), *ACCEPT)
    Path("mobilediag.toml").write_text('baseline = "base.json"\n')
    kept = Path(file).read_text()
    for more in ([], ["--write-baseline", "other.json"]):
        assert (scan("m.onnx", option, file, *more).status, Path(file).read_text()) == (2, kept)
