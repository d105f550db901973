import json
import re
import shutil
from pathlib import Path

import pytest

from testkit.projects import tiles
from testkit.support import ROOT, SAMPLES

FIXTURE = Path(__file__).parent / "fixtures" / "mobilediag.toml"
IGNORE = '[[ignore]]\nrule = "region-explosion"\nreason = "known"\n'
JSON = "--format", "json"


def configure(text, name="mobilediag.toml"):
    Path(name).write_bytes(text.encode())


def targets(ran):
    return [(model["target"]["backend"], model["target"]["mnn"]) for model in ran.models]


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("mobilediag.toml", lambda text: text),
        ("mobilediag.toml", lambda text: "\ufeff" + text.replace("\n", "\r\n")),
        ("pyproject.toml", lambda text: "[tool.mobilediag]\n" + re.sub(r"(?m)^\[+", r"\g<0>tool.mobilediag.", text)),
    ],
)
def test_every_key_of_a_stored_configuration_takes_effect(scan, name, saved):
    configure(saved(FIXTURE.read_text()), name)
    tiles("m.onnx", {"/a/Tile": 10, "/b/Tile": 5}, batch="batch")
    ran = scan(*JSON, "--jobs", 1)
    assert (ran.status, targets(ran)) == (1, [("metal", "2.8.2"), ("vulkan", "3.6.1")])
    old, new = ran.models
    assert (old["inputs"][0]["shape"][0], old["config"], new["verdict"]) == (3, name, "pass")
    assert [(f["severity"], f["nodes"]) for f in old["findings"]] == [("warning", ["/b/Tile"])]
    assert [(f["reason"], f["nodes"]) for f in old["accepted"]] == [("Runs once, at start-up.", ["/a/Tile"])]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (("--backend", "vulkan"), [("vulkan", "3.6.1")]),
        (("--backend", "metal"), [("metal", "2.8.2")]),
        (("--mnn", "3.0.0"), [("metal", "3.0.0"), ("vulkan", "3.0.0")]),
        (("--backend", "opencl", "--mnn", "3.0.0"), [("opencl-image", "3.0.0")]),
        (("--no-config",), [("metal", "3.6.1")]),
    ],
)
def test_options_override_the_targets(scan, options, expected):
    configure(FIXTURE.read_text())
    assert targets(scan(tiles("m.onnx", {"/a/Tile": 10}, batch="batch"), *JSON, *options, "--jobs", 1)) == expected


@pytest.mark.parametrize("configured", ["dims = {batch = 2}", "shapes = {x = [2, 64, 1, 1, 2, 2]}"])
@pytest.mark.parametrize("option", [("--dim", "batch=5"), ("--shape", "x:5x64x1x1x2x2"), ("--shape", "5x64x1x1x2x2")])
def test_options_override_sizes_of_either_kind(scan, configured, option):
    configure(configured)
    tiles("m.onnx", {"/a/Tile": 10}, batch="batch")
    assert [scan("m.onnx", *JSON, *given).models[0]["inputs"][0]["shape"][0] for given in ((), option)] == [2, 5]


def test_the_nearest_file_applies_and_the_search_stops_at_the_repository(scan, monkeypatch):
    configure('[tool.mobilediag]\nmnn = "3.0.0"\nmodels = ["app/**/*.onnx"]', "pyproject.toml")
    Path("app/deep").mkdir(parents=True)
    monkeypatch.chdir("app")
    tiles("deep/m.onnx", {"/a/Tile": 10})
    configure("[tool.other]\nthis is not TOML", "pyproject.toml")
    assert [(m["path"], m["target"]["mnn"]) for m in scan(*JSON).models] == [("../app/deep/m.onnx", "3.0.0")]
    Path(".git").mkdir()
    assert targets(scan("deep", *JSON)) == [("metal", "3.6.1")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('fail_on = "note"', "unknown key 'fail_on'; did you mean 'fail-on'?"),
        ('fail-on = "warn"', "did you mean 'warning'?"),
        ("[budgets]\nregion = 5", "unknown key 'region' in budgets; did you mean 'regions'?"),
        ("[budgets]\nregions = true", "budgets.regions must be a whole number"),
        ("[budgets]\nregions = 0", "budgets.regions must be 1 or more"),
        ("[thresholds.region-explosion]\neror = 5", "did you mean 'error'?"),
        ("[thresholds.region-explosions]\nerror = 5", "did you mean 'region-explosion'?"),
        ('[models."m.onnx"]\nshape = {}', "did you mean 'shapes'?"),
        ("[models.m.onnx]\nshapes = {}", "needs quotes"),
        ('[shapes]\ninput.1 = "1x3"', "needs quotes"),
        ("[shapes]\nx = [1.5]", "must be a whole number"),
        ('[shapes]\nx = "1xN"', "is not a shape"),
        ("mnn = 3.0", "mnn must be a string in quotes"),
        ('targets = [{backnd = "metal"}]', "did you mean 'backend'?"),
        ('targets = ["cuda"]', "unknown backend 'cuda'"),
        ("targets = []", "targets is empty"),
        ('[[ignore]]\nrule = "region-explosion"', "needs the key 'reason'"),
        ('[[ignore]]\nrule = "region-explosion"\nreason = " "', "needs a reason"),
        ('[[ignore]]\nrule = "region"\nreason = "x"', "did you mean region-explosion?"),
        ('[[ignore]]\nrule = "budget"\nreason = "x"', "raise the budget"),
        (f'{IGNORE}node = "/a"', "did you mean 'nodes'?"),
        (f"{IGNORE}nodes = []", "is empty"),
        ("fail-on = ", "not a valid configuration"),
    ],
)
def test_a_fault_is_one_line_that_names_the_file(scan, text, cause):
    configure(text)
    ran = scan(SAMPLES / "healthy.onnx")
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert ran.err.startswith("error: mobilediag.toml: ") and cause in ran.err


def test_a_named_configuration_must_exist_and_be_ours(scan):
    configure("[project]", "pyproject.toml")
    assert "has no [tool.mobilediag]" in scan(SAMPLES / "healthy.onnx", "--config", "pyproject.toml").err
    assert "cannot read the configuration" in scan(SAMPLES / "healthy.onnx", "--config", "missing.toml").err


@pytest.mark.parametrize(
    ("model", "level", "status"),
    [("window_gate", "error", 0), ("window_gate", "warning", 1), ("affine_warp", "never", 0), ("healthy", "note", 0)],
)
def test_fail_on(scan, model, level, status):
    configure('fail-on = "note"')
    assert scan(SAMPLES / f"{model}.onnx", "--fail-on", level).status == status


@pytest.mark.parametrize("unit", ["regions", "launches"])
def test_a_budget_fails_from_one_over_even_under_a_baseline(scan, unit):
    model = SAMPLES / "healthy.onnx"
    total = scan(model, *JSON).models[0]["totals"][unit]
    configure(f"budgets.{unit} = {total}")
    assert scan(model).status == 0
    configure(f"budgets.{unit} = {total - 1}")
    for option in ("--write-baseline", "--baseline"):
        ran = scan(model, option, "base.json", *JSON)
        assert (ran.status, [f["rule"] for f in ran.models[0]["findings"]]) == (1, ["budget"])


@pytest.mark.parametrize(
    ("scope", "left"),
    [
        ("", []),
        ('nodes = "/a/Tile"', ["/b[0]/Tile"]),
        ('nodes = ["a"]', ["/b[0]/Tile"]),
        ('nodes = ["/b[0]/*"]', ["/a/Tile"]),
        ("up-to = 3200", ["/a/Tile"]),
        ('models = ["*.onnx"]', []),
        ('models = ["other.onnx"]', ["/a/Tile", "/b[0]/Tile"]),
        ('backend = "vulkan"', ["/a/Tile", "/b[0]/Tile"]),
        ('mnn = "3.6.1"', ["/a/Tile", "/b[0]/Tile"]),
    ],
)
def test_an_ignore_covers_only_what_it_names(scan, scope, left):
    configure(IGNORE + scope)
    ran = scan(tiles("m.onnx", {"/a/Tile": 10, "/b[0]/Tile": 5}), *JSON)
    assert [node for finding in ran.models[0]["findings"] for node in finding["nodes"]] == left
    assert ran.status == bool(left)


def test_an_ignored_place_that_outgrows_the_baseline_fails(scan):
    configure(f'baseline = "base.json"\n{IGNORE}')
    scan(tiles("m.onnx", {"/a/Tile": 10}), "--write-baseline", "base.json")
    assert scan("m.onnx").status == 0
    assert scan(tiles("m.onnx", {"/a/Tile": 11})).status == 1


def test_an_ignore_that_matches_nothing_is_reported(scan):
    shutil.copy(SAMPLES / "healthy.onnx", "unscanned.onnx")
    configure(f'{IGNORE}nodes = ["/a/Tile", "/old"]\n{IGNORE}models = "gone.onnx"\n{IGNORE}models = "unscanned.onnx"')
    ran = scan(tiles("m.onnx", {"/a/Tile": 10}), *JSON)
    assert ran.status == 0
    assert json.loads(ran.out)["notices"] == [
        "The ignore of region-explosion at /old matched nothing in this scan (its reason: known).",
        "The ignore of region-explosion matched nothing: no file is gone.onnx.",
    ]


def test_a_mistyped_size_is_an_error_for_one_model_and_a_notice_for_all(scan):
    tiles("m.onnx", {"/a/Tile": 10}, batch="batch")
    configure('[models."m.onnx"]\ndims = {bach = 2}')
    assert scan("m.onnx").status == 2
    configure("dims = {bach = 2}")
    assert "No scanned model has a free axis named 'bach'" in scan("m.onnx").out


def test_the_configurations_in_the_manual_are_valid(scan):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "ci.md").read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        configure(example)
        assert scan(SAMPLES / "healthy.onnx", "--write-baseline", "base.json", "--jobs", 1).err == ""


@pytest.mark.parametrize(
    "table",
    [
        "tools.mobilediag", "mobilediag", "Tool.mobilediag", "tool.MobileDiag", "tool.mobile-diag", "tool.mobile_diag",
        "tool.mobildiag", '"tool.mobilediag"', "tool.poetry.mobilediag", "project.mobilediag", "toool.mobilediag",
    ],
)  # fmt: skip
@pytest.mark.parametrize("beside", ["", "[tool.mobilediag]\n"])
def test_a_misnamed_table_is_refused(scan, table, beside):
    Path("pyproject.toml").write_text(f'{beside}[{table}]\nfail-on = "note"\n')
    ran = scan(tiles("m.onnx", {"/a/Tile": 1}))
    assert ran.status == 2
    assert ran.err == f"error: pyproject.toml: the table [{table}] would not be read; name it [tool.mobilediag]\n"


def test_a_project_that_only_depends_on_us_has_no_configuration(scan):
    Path("pyproject.toml").write_text(
        '[project.scripts]\nmobilediag = "a:b"\n[dependency-groups]\nmobilediag = [{include-group = "x"}]\n'
        '[tool.uv.sources]\nmobilediag = {path = "x"}\n[tool.poetry.dependencies.mobilediag]\nversion = "1"\n'
        "[tool.mobilediag-extras]\nmodels = 1\n[tool.mobiledet]\nmodels = 1\n"
    )
    ran = scan(tiles("m.onnx", {"/a/Tile": 1}), "--format", "json")
    assert (ran.err, ran.models[0]["config"]) == ("", "")
