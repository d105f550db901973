import json
import re
import shlex
import shutil
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt

import mobilediag
from mobilediag.base.phrases import bytes_text
from mobilediag.cli import main
from mobilediag.report import markdown
from mobilediag.report.rule_text import rule_page
from mobilediag.results import Finding, ModelResult, Place, ScanRun
from mobilediag.target import Target
from testkit.hostile_names import MORE_NAMES, NAMES, named_model, spelled
from testkit.projects import tiles
from testkit.support import MODELS, ROOT, SAMPLES

TRACE = 'File "/home/builder/project/src/net.py", line 42, in forward\n    y = x.repeat(1, 1, 10, 10, 1, 1)'
each_name = pytest.mark.parametrize("name", NAMES + MORE_NAMES)


class Rendered(HTMLParser):
    """Markdown as a browser gets it."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(source))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def commands(output):
    """As the Actions runner reads them."""
    found = re.findall(r"(?m)^\s*::(\w+) ?(.*?)::(.*)$", output)
    return [
        (level, {key: unquote(value) for key, value in re.findall(r"(\w+)=([^,]*)", settings)}, unquote(message))
        for level, settings, message in found
    ]


def sarif_run(scan, *arguments):
    [run] = json.loads(scan(*arguments, "--format", "sarif").out)["runs"]
    return run


@each_name
def test_a_name_stays_text_in_a_terminal(scan, name):
    out = scan(named_model(["/first", name])).out
    assert spelled(name).replace("##[", "##\\[") in out
    assert not commands(out) and "\x1b" not in out and "##[" not in out


@pytest.mark.parametrize("output_format", ["text", "github", "markdown"])
def test_five_such_names_in_one_model_all_show(scan, output_format):
    out = scan(named_model(NAMES), "--format", output_format).out
    assert [name for name in NAMES if spelled(name) not in out] == []


@each_name
def test_a_name_stays_exact_in_json_and_sarif(scan, name):
    assert scan(named_model([name]), "--format", "json").models[0]["findings"][0]["nodes"] == [name]
    [result] = sarif_run(scan, "m.onnx")["results"]
    assert result["locations"][0]["logicalLocations"][0]["name"] == name
    assert spelled(name) in result["message"]["text"].replace("\\]", "]").replace("{{0}}", "{0}")
    assert not re.search(r"(?<!\\)\]\(", result["message"]["text"])


@each_name
def test_a_name_stays_text_in_an_annotation(scan, name):
    [(level, settings, message)] = commands(scan(named_model([name], "a,b:c%.onnx"), "--format", "github").out)
    assert (level, settings["file"]) == ("error", "a,b:c%.onnx")
    assert f"At {spelled(name)} in" in message


@each_name
def test_a_name_stays_text_in_markdown(scan, name):
    scan(named_model([name], "a|b.onnx"), "--write-baseline", "base.json")
    for options in ((), ("--baseline", "base.json")):  # as code in a list of places, and in prose
        page = Rendered(scan("a|b.onnx", "--format", "markdown", *options).out)
        assert spelled(name) in page.text and "a|b.onnx\nMetal" in page.text
        assert not page.tags & {"script", "img", "a", "em", "s"}


@pytest.mark.parametrize("checked_out", [True, False])
def test_every_format_points_at_the_python_line(scan, checked_out):
    if checked_out:
        Path("src").mkdir()
        Path("src/net.py").touch()
    tiles("m.onnx", {"/a/Tile": 10, "/b/Tile": 9}, trace=TRACE)
    for report in (scan("m.onnx", "--html", "r.html").out, scan("m.onnx", "--format", "markdown").out):
        assert "net.py:42" in report
    assert "net.py:42" in Path("r.html").read_text(encoding="utf-8")
    assert scan("m.onnx", "--format", "json").models[0]["findings"][0]["places"][0]["source"]["line"] == 42
    file = "src/net.py" if checked_out else "net.py"
    [(_, settings, _)] = commands(scan("m.onnx", "--format", "github").out)
    assert (settings["file"], settings["line"]) == (file, "42")
    [result] = sarif_run(scan, "m.onnx")["results"]
    location = result["locations"][0]["physicalLocation"]
    assert location == {"artifactLocation": {"uri": file}, "region": {"startLine": 42}}
    assert result["relatedLocations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "m.onnx"


def test_a_line_in_an_installed_library_is_named_but_the_model_is_annotated(scan):
    tiles("m.onnx", {"/a/Tile": 10}, trace=TRACE.replace("project", "site-packages"))
    [(_, settings, message)] = commands(scan("m.onnx", "--format", "github").out)
    assert settings["file"] == "m.onnx" and "src/net.py:42" in message


def test_a_librarys_layer_is_named_and_the_users_call_is_annotated(scan):
    layer = 'File "/env/site-packages/lib/layers.py", line 7, in forward\n    return x.repeat(n)'
    tiles("m.onnx", {"/a/Tile": 10, "/b/Tile": 9}, trace=f"{TRACE}\n{layer}")
    out = scan("m.onnx").out
    assert (out.count("in a, lib/layers.py:7"), out.count("called from net.py:42")) == (1, 1)
    [(_, settings, message)] = commands(scan("m.onnx", "--format", "github").out)
    assert (settings["file"], settings["line"], "lib/layers.py:7" in message) == ("net.py", "42", True)


def test_annotations_stop_at_ten_of_a_level_and_count_the_rest(scan):
    models = [tiles(f"m{number:02}.onnx", {"/a/Tile": 10}) for number in range(12)]
    found = commands(scan(*models, "missing.onnx", "--format", "github", "--jobs", 1).out)
    assert [level for level, _, _ in found] == ["error"] * 10 + ["notice"]
    assert found[0][1]["file"] == "missing.onnx" and found[-1][2].startswith("Left out 3 errors")


def test_sarif_describes_its_rules_and_locates_relative_to_the_repository(scan, monkeypatch):
    Path("my models").mkdir()
    monkeypatch.chdir("my models")
    run = sarif_run(scan, shutil.copy(MODELS / "affine_warp.onnx", "模型.onnx"), "missing.onnx", "--jobs", 1)
    assert [(r["ruleId"], r["level"]) for r in run["results"]] == [
        ("region-explosion", "error"),
        ("high-rank-matmul", "warning"),
        ("unreadable-model", "error"),
    ]
    for result in run["results"][:2]:
        rule = run["tool"]["driver"]["rules"][result["ruleIndex"]]
        assert (rule["id"], rule["help"]["markdown"]) == (result["ruleId"], rule_page(result["ruleId"]))
        uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
        assert uri == "my%20models/%E6%A8%A1%E5%9E%8B.onnx"
    [invocation] = run["invocations"]
    assert invocation["executionSuccessful"]
    assert [note["level"] for note in invocation["toolExecutionNotifications"]] == ["error"]


def test_fingerprints_outlast_renumbering_and_growth_and_tell_targets_apart(scan):
    def fingerprint(heights, *options):
        [result] = sarif_run(scan, tiles("m.onnx", heights), *options)["results"]
        return result["partialFingerprints"]["primaryLocationLineHash"]

    first = fingerprint({"/a/Tile_3": 10})
    assert first == fingerprint({"/a/Tile_7": 12})
    assert len({first, fingerprint({"/b/Tile_3": 10}), fingerprint({"/a/Tile_3": 10}, "--backend", "vulkan")}) == 3


def test_the_printed_fix_command_runs_and_cures_the_model(scan, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    options = "--mnn", "2.8.2", "--dim", "batch=2"
    out = scan(tiles("it's a model.onnx", {"/a/Tile": 10}, batch="batch"), *options).out
    assert re.search(r"fix +12,800 regions -> \d,", out)
    words = shlex.split(next(line for line in out.splitlines() if "mobilediag fix" in line))
    assert words[-4:] == ["--mnn", "2.8.2", "--shape", "x:2x64x1x1x2x2"]
    with pytest.raises(SystemExit) as ended:
        main(words[1:])
    assert (ended.value.code, scan("it's a model.fixed.onnx", *options).status) == (0, 0)


def test_markdown_fits_a_comment_and_keeps_the_verdict():
    findings = [Finding("region-explosion", "error", f"Finding {n}.", [Place("x" * 500, "Tile")]) for n in range(500)]
    report = markdown.render(ScanRun([ModelResult("m.onnx", "fail", Target("metal", "3.6.1"), findings=findings)]))
    assert len(report) < 65_536
    assert "500 errors" in report and report.endswith("show everything.\n")


def test_the_manual_names_every_key_of_the_json(scan):
    def keys(value):
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return {*(value if isinstance(value, dict) else ()), *(key for item in items for key in keys(item))}

    scan(tiles("m.onnx", {"/a/Tile": 10}, batch="batch", trace=TRACE), "--write-baseline", "base.json")
    tiles("m.onnx", {"/a/Tile": 11}, batch="batch", trace=TRACE)
    ran = scan("m.onnx", SAMPLES / "window_gate.onnx", "--baseline", "base.json", "--matrix", "--format", "json")
    manual = (ROOT / "docs" / "json.md").read_text(encoding="utf-8")
    assert [key for key in keys(json.loads(ran.out)) if f"`{key}`" not in manual] == []


def test_markdown_gives_memory_and_the_conclusion_and_shows_a_quoted_command_as_code():
    run = mobilediag.scan_many(SAMPLES / "healthy.onnx", matrix=True, config=False)
    run.notices.append("Run `mobilediag fix --static`, not `<b>x</b>`.")
    text = markdown.render(run)
    assert f"| {bytes_text(run.models[0].memory.session_bytes)} (read from MNN's source) |" in text
    assert "#### Backends on iOS\n\n- Metal runs it right" in text
    assert r"Run `mobilediag fix --static`, not \`\<b\>x\</b\>\`." in text
