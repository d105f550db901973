import json
from pathlib import Path

import pytest

import mobilediag
from mobilediag.report import diff_sheet
from testkit.projects import tiles
from testkit.support import SAMPLES, run_cli, save

OLD_MNN = {"mnn": "2.8.2"}


def changes(result):
    return [(change.change, change.rule, change.nodes) for change in result.targets[0].findings]


@pytest.fixture(autouse=True)
def in_a_repository(scan):
    """`scan` makes an empty repository the working folder."""


@pytest.mark.parametrize(
    ("new", "verdict", "changed"),
    [
        ({"/a/Tile": 10}, "pass", []),
        ({"/a/Tile_7": 10}, "pass", []),
        ({"/a/Tile": 20}, "fail", [("grew", "region-explosion", ["/a/Tile"])]),
        ({"/a/Tile": 10, "/b/Tile": 12}, "fail", [("new", "region-explosion", ["/b/Tile"])]),
    ],
)
def test_only_a_new_or_grown_error_fails(new, verdict, changed):
    result = mobilediag.diff(tiles("old.onnx", {"/a/Tile": 10}), tiles("new.onnx", new), **OLD_MNN)
    assert (result.verdict, changes(result)) == (verdict, changed)


def test_the_totals_name_the_module_behind_them():
    result = mobilediag.diff(
        tiles("old.onnx", {"/a/Tile": 10, "/b/Tile": 20}), tiles("new.onnx", {"/a/Tile": 10}), **OLD_MNN
    )
    assert (result.verdict, changes(result)) == ("pass", [("gone", "region-explosion", ["/b/Tile"])])
    (regions,) = [total for total in result.targets[0].totals if total.name == "regions"]
    assert regions.before == 3 * regions.after
    assert [(module.name, module.before, module.after) for module in regions.modules] == [("b", 2 * regions.after, 0)]


def test_no_module_is_blamed_where_one_file_records_none():
    plain = save(".", "g (float[2,8,8] x) => (y) { y = Relu (x) }")
    totals = mobilediag.diff(tiles("old.onnx", {"/a/Tile": 10}), plain).targets[0].totals
    assert any(total.before != total.after for total in totals) and not any(total.modules for total in totals)


def test_one_model_on_two_releases():
    warp = SAMPLES / "affine_warp.onnx"
    upgrade, downgrade = (mobilediag.diff(warp, mnn=a, to_mnn=b) for a, b in (("2.8.2", "3.6.1"), ("3.6.1", "2.8.2")))
    assert (upgrade.verdict, downgrade.verdict) == ("pass", "fail")
    assert ("gone", "region-explosion", ["/warp/Tile"]) in changes(upgrade)


def test_the_text_names_what_moved_and_which_figures_no_run_has_checked():
    old, new = tiles("old.onnx", {"/a/Tile": 10}), tiles("new.onnx", {"/a/Tile": 10, "/b/Tile": 20})
    metal, opencl = (
        " ".join(run_cli("diff", old, new, "--backend", each).stdout.split()) for each in ("metal", "opencl")
    )
    assert "Up: memory" in metal and "Memory by module module before after change b 0 bytes" in metal
    assert "memory and start-up are read from MNN's source" in metal and "MNN's source" not in opencl
    assert "are read from MNN's source" in run_cli("diff", old, new, "--format", "markdown").stdout


def test_a_doubt_about_the_results_is_no_plain_pass():
    old = save(".", "g (float[2,8,8] x) => (y) { y = Relu (x) }", "old.onnx")
    answers = diff_sheet.sheet(mobilediag.diff(old, save(".", "g (float[2,8,8] x) => (y) { y = Det (x) }"))).answers
    assert (answers.level, answers.label) == ("warning", "pass") and "Check it" in answers.ship


def test_the_totals_say_what_they_leave_out():
    new = save(".", "g (float[8,8] x) => (int64[?,2] y) { found = NonZero (x) y = Transpose (found) }")
    page = diff_sheet.sheet(mobilediag.diff(tiles("old.onnx", {"/a/Tile": 1}), new))
    assert "The figures after leave out" in page.tables[0].note


def test_a_broken_budget_fails_and_an_ignore_holds_for_both_files():
    old, new = tiles("old.onnx", {"/a/Tile": 10}), tiles("new.onnx", {"/a/Tile": 20})
    ignore = 'mnn = "2.8.2"\n[[ignore]]\nrule = "region-explosion"\nmodels = "new.onnx"\nreason = "known"\n'
    Path("mobilediag.toml").write_text(ignore, encoding="utf-8")
    assert (run_cli("diff", old, new).returncode, changes(mobilediag.diff(old, new, config=True))) == (0, [])
    Path("mobilediag.toml").write_text(f"{ignore}[budgets]\nregions = 5\n", encoding="utf-8")
    run = run_cli("diff", new, new)
    assert (run.returncode, "over the budget of 5" in " ".join(run.stdout.split())) == (1, True)


def test_every_format_keeps_a_models_text_as_text():
    name = "/<b>*x*|@me/Tile"
    old, new = tiles("old.onnx", {"/a/Tile": 10}), tiles("new.onnx", {"/a/Tile": 10, name: 12})
    run = run_cli("diff", old, new, "--mnn", "2.8.2", "--format", "json", "--html", "d.html", "--markdown", "d.md")
    assert (run.returncode, json.loads(run.stdout)["targets"][0]["findings"][0]["nodes"]) == (1, [name])
    assert "<b>*x*" not in Path("d.html").read_text(encoding="utf-8")
    markdown = Path("d.md").read_text(encoding="utf-8")
    assert f"`{name}`" in markdown and "`<b>*x*\\|@me`" in markdown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("old.onnx", "give a second model"),
        ("old.onnx --to-mnn 3.6.1", "--to-mnn needs --mnn"),
        ("old.onnx missing.onnx", "missing.onnx: cannot read"),
        ("old.onnx old.onnx --dim batch=2", "neither model has"),
        ("old.onnx old.onnx --html old.onnx", "will not write here"),
    ],
)
def test_bad_input_is_one_line_and_status_2(arguments, cause):
    tiles("old.onnx", {"/a/Tile": 10})
    run = run_cli("diff", *arguments.split())
    assert (run.returncode, run.stderr.count("\n"), cause in run.stderr) == (2, 1, True), run.stderr
