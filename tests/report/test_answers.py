"""May it ship, what happens in the app and who does what: the same in text, Markdown and HTML."""

from dataclasses import replace
from html import unescape
from re import sub

import pytest

import mobilediag
from mobilediag.base.rule_pages import all_rules
from mobilediag.report import diff_sheet, fix_sheet, html, markdown, sheet, text
from mobilediag.report.answers.scan import scan_answers
from mobilediag.report.answers.timing import profile_answers
from mobilediag.results import Finding, Place, ScanRun, Suggestion
from testkit.runtime_models import RUNTIME_SAMPLES
from testkit.support import SAMPLES, save

WARP, WHERE = SAMPLES / "affine_warp.onnx", RUNTIME_SAMPLES / "wrong_where.onnx"
EXPLODES = "g (float[1,64,1,1,2,2] x{}) => (y{}) <int64[6] r = {{1,1,104,80,1,1}}> {{ y = Tile (x, r) {} }}"


def forms(subject):
    """As a reader sees each."""
    is_scan = isinstance(subject, ScanRun)
    renderers = (
        (text.render, markdown.render, html.render) if is_scan else (sheet.as_text, sheet.as_markdown, sheet.as_html)
    )
    pages = [sub(r"(?s)<(style|script)>.*?</\1>|<[^>]*>|\x1b\[\d+m|\\", "", render(subject)) for render in renderers]
    return [" ".join(unescape(page).split()) for page in pages]


def test_every_rule_with_a_check_of_its_own_says_what_the_app_sees():
    assert [rule.name for rule in all_rules().values() if rule.category != "faults" and not rule.effect] == []


def test_an_error_is_no_pass_under_fail_on_never():
    run = mobilediag.scan_many([WHERE, SAMPLES / "healthy.onnx"], fail_on="never", config=False)
    assert run.verdict == "pass"
    for page in forms(run):
        assert "1 passed, 1 not ready" in page and "The app gets wrong results" in page
        assert "[2,4,6], [2,4,6], [6]" in page


def test_two_errors_of_one_rule_have_a_step_each():
    findings = [
        Finding("rank-limit", "error", "Too deep.", [Place(node, "Add")], suggestion=Suggestion(f"Mend {node}."))
        for node in ("/a", "/b")
    ]
    for page in forms(ScanRun([replace(mobilediag.scan(WARP), findings=findings, upgrade="")])):
        assert "at /a. Mend /a." in page and "at /b. Mend /b." in page


@pytest.mark.parametrize(("rule", "level"), [("fp16-range", "warning"), ("cpu-fallback", "pass")])
def test_a_warning_about_results_is_not_waved_through_as_one_about_speed_is(rule, level):
    result = replace(mobilediag.scan(SAMPLES / "healthy.onnx"), findings=[Finding(rule, "warning", "Look.")])
    answers = scan_answers(result)
    assert (answers.level, "can ship" in answers.ship) == (level, level == "pass")
    assert answers.steps[0].command.startswith("mobilediag verify") == (level == "warning")


def test_an_upgrade_is_offered_only_if_the_model_then_passes(tmp_path):
    alone = mobilediag.scan(save(tmp_path, EXPLODES.format("", "", "")), mnn="2.8.2")
    assert mobilediag.scan(alone.path, mnn=alone.upgrade).verdict == "pass"
    assert [step.owner for step in scan_answers(alone).steps] == ["app", "model"]
    where = ", bool[2,4,6] c, float[2,4,6] a, float[6] b", ", z", "z = Where (c, a, b)"
    both = mobilediag.scan(save(tmp_path, EXPLODES.format(*where)), mnn="2.8.2")
    assert any(finding.upgrade for finding in both.findings) and not both.upgrade
    for page in forms(ScanRun([both])):
        assert "Upgrade to" not in page and "the model would still fail there" in page


def test_the_figures_of_two_releases_are_labelled():
    for page in forms(mobilediag.scan_many(WARP, config=False)):
        assert "Metal on MNN 2.8.2 allocates" in page and " on MNN 3.6.1" in page
        assert "Only with MNN 2.8.2 and 2.8.3" in page and "If the app links MNN 2.8.2 or 2.8.3" in page


@pytest.mark.parametrize(
    ("options", "label", "subject"),
    [
        ({}, "pass", "fixed.onnx"),
        ({"dry_run": True}, "dry run", WARP.name),
        ({"proof": False}, "unproved", "fixed.onnx"),
    ],
)
def test_fix_passes_only_the_file_that_it_wrote_and_proved(tmp_path, options, label, subject):
    page = fix_sheet.sheet(mobilediag.fix(WARP, tmp_path / "fixed.onnx", **options))
    assert page.answers.label == label and page.subject.endswith(subject) and page.answers.steps
    assert all(label in form.lower() and page.answers.steps[0].text in form for form in forms(page))


def test_a_diff_is_no_pass_while_an_error_stays_and_says_what_went():
    same = diff_sheet.sheet(mobilediag.diff(WHERE, WHERE))
    assert same.answers.label == "no worse" and same.answers.effects
    for page in forms(diff_sheet.sheet(mobilediag.diff(WARP, mnn="2.8.2", to_mnn="3.6.1"))):
        assert "gone region-explosion" in page.lower().replace(": `", " ")


def test_a_profile_leads_to_a_scan_for_the_gpu_that_was_timed():
    result = mobilediag.profile(SAMPLES / "healthy.onnx", runs=1, warmup=0)
    on_gpu = replace(result, ran=replace(result.ran, backend="vulkan", precision="high"))
    plain, timed = (profile_answers(each, "1 ms").steps[-1].command for each in (result, on_gpu))
    assert plain.endswith("healthy.onnx") and timed == f"{plain} --backend vulkan --precision high"
