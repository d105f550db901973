"""Every command's report on a phone, in Chromium."""

import re
import shutil
from datetime import date
from functools import cache

import pytest

import mobilediag
from mobilediag.base.phrases import bytes_text, flops_text
from mobilediag.report import chain_sheet, diff_sheet, fix_sheet, profile_sheet, verify_sheet
from testkit.runtime_models import RUNTIME_SAMPLES
from testkit.support import MODELS, SAMPLES, save

WARP, HEALTHY, WHERE = "affine_warp.onnx", "healthy.onnx", "wrong_where.onnx"
OVERFLOWS = "g (float[4,8] x) => (y) <float k = {60000}> { y = Mul (x, k) }"
FALLS_BACK = "g (float[1,8,64,64] x) => (y) { a = Relu (x) b = Erf (a) y = Tanh (b) }"
LARGE = """g (float[1,256,640,640] x) => (y) <int64[4] s = {256,256,3,3}> {
    w = ConstantOfShape <value = float[1] {0.01}> (s)
    y = Conv <pads = [1,1,1,1]> (x, w)
}"""


def scan(models, **options):
    return mobilediag.scan_many(models, config=False, **{"matrix": True} | options)


def verify(*models):
    return verify_sheet.run_sheet(mobilediag.verify_many(models, config=False))


def chain(second):
    return chain_sheet.sheet(mobilediag.chain("encoder.onnx", second, runs=2))


# How to make each report, its label, and words that its first screen must hold.
REPORTS = {
    "scan-pass": (lambda: scan(HEALTHY), "pass", "It can ship"),
    "scan-fail": (
        lambda: scan(WARP),
        "fail",
        "can hang when it loads or runs the model. Only with MNN 2.8.2 and 2.8.3",
    ),
    "scan-never": (lambda: scan(WHERE, fail_on="never"), "not ready", "wrong results"),
    "scan-cpu": (lambda: scan(save(".", FALLS_BACK), backend="vulkan", matrix=False), "pass", "the GPU waits"),
    "scan-real": (
        lambda: scan(shutil.copy(MODELS / "rtdetr.onnx", "."), backend="opencl-image", matrix=False),
        "pass",
        "Check it before you ship",
    ),
    "scan-memory": (
        lambda: scan(save(".", LARGE), backend="opencl-buffer"),
        "fail",
        "App developer Or use Vulkan buffer (--backend vulkan-buffer): 1.9 GB less",
    ),
    "folder": (lambda: scan([HEALTHY, WARP, WHERE]), "fail", "Don't ship 2 of the 3 models"),
    "fix": (lambda: fix_sheet.sheet(mobilediag.fix(WARP, "fixed.onnx")), "pass", f"fixed.onnx in place of {WARP}"),
    "fix-fail": (lambda: fix_sheet.sheet(mobilediag.fix(save(".", OVERFLOWS), "out.onnx")), "fail", "Precision_High"),
    "fix-dry": (lambda: fix_sheet.sheet(mobilediag.fix(WARP, dry_run=True)), "dry run", "can hang"),
    "verify-pass": (lambda: verify(HEALTHY), "pass", "not on a phone"),
    "verify-fail": (lambda: verify(WHERE), "fail", "wrong results"),
    "verify-half": (lambda: verify("fp16_overflow.onnx"), "fail", "App developer Set Precision_High"),
    "verify-many": (lambda: verify(HEALTHY, WHERE), "fail", f"{WHERE}: The app gets wrong results"),
    "profile": (lambda: profile_sheet.sheet(mobilediag.profile(HEALTHY, runs=2)), "profile", "Timed on the computer"),
    "chain-pass": (lambda: chain("decoder.onnx"), "pass", "work together"),
    "chain-fail": (lambda: chain("decoder_packed.mnn"), "fail", "scrambled values"),
    "diff-pass": (lambda: diff_sheet.sheet(mobilediag.diff(WARP, mnn="2.8.2", to_mnn="3.6.1")), "pass", "of 2.8.2"),
    "diff-fail": (lambda: diff_sheet.sheet(mobilediag.diff(WARP, mnn="3.6.1", to_mnn="2.8.2")), "fail", "can hang"),
}
each_report = pytest.mark.parametrize("name", REPORTS)

# Text that leaves the screen or its card, or a figure that is broken over two lines.
CUT_OFF = """() => {
    const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT), cut = [];
    for (let node; (node = walker.nextNode()); ) {
        const range = document.createRange(), parent = node.parentElement;
        const frame = (parent.closest("svg, td, .card, .answers") ?? document.body).getBoundingClientRect();
        const right = Math.min(frame.right, innerWidth);
        const outside = box => box.width && (box.left < frame.left - 1 || box.right > right + 1);
        for (const word of node.data.matchAll(/\\S+/g)) {
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            const boxes = [...range.getClientRects()];
            if (boxes.some(outside) || (boxes.length > 1 && /^[-+\\d][\\d.,e+%-]*$/.test(word[0]))) cut.push(word[0]);
        }
    }
    return cut;
}"""
# An option, a C++ arrow or a figure with its unit that lies on two lines, outside the rules' pages.
TORN = """() => {
    const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT), torn = [];
    for (let node; (node = walker.nextNode()); ) {
        if (node.parentElement.closest(".prose")) continue;
        for (const word of node.data.matchAll(/--[a-z]+|\\w->\\w|\\d [kMG]B\\b/g)) {
            const range = document.createRange();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) torn.push(node.data);
        }
    }
    return torn;
}"""
COLOURS = """[...document.querySelectorAll("body :not(svg, svg *, script, option)")].map(element => {
    const ground = e => !e ? "rgb(255, 255, 255)" : getComputedStyle(e).backgroundColor.startsWith("rgba")
        ? ground(e.parentElement) : getComputedStyle(e).backgroundColor;
    return element.textContent.trim() ? [getComputedStyle(element).color, ground(element)] : null;
}).filter(Boolean)"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for samples in (SAMPLES, RUNTIME_SAMPLES):
        shutil.copytree(samples, folder, dirs_exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield cache(lambda name: REPORTS[name][0]())


def luminance(colour):
    red, green, blue = (((int(part) / 255 + 0.055) / 1.055) ** 2.4 for part in re.findall(r"\d+", colour)[:3])
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def check_colours(page, dark):
    pairs = page.evaluate(COLOURS)
    assert (luminance(pairs[0][1]) < 0.5) == dark
    for pair in set(map(tuple, pairs)):
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair


@each_report
def test_the_first_screen_answers_the_three_questions_without_javascript(show, report, name):
    _, label, words = REPORTS[name]
    page = show(report(name), width=390, java_script_enabled=False)
    answers = page.locator(".answers").first
    assert answers.locator(".badge").text_content() == label and words in " ".join(answers.inner_text().split())
    assert page.locator("time").get_attribute("datetime") <= date.today().isoformat()
    if name != "folder":  # whose index comes in their place
        assert answers.locator(".owner").count() and (label == "pass" or answers.locator(".effects li").count())
    for width, height in ((390, 700), (320, 780)):  # what a browser's bars leave of the first
        page.set_viewport_size({"width": width, "height": height})
        box = answers.bounding_box()
        assert box["y"] + box["height"] <= height


@each_report
def test_nothing_is_cut_off_or_faint_at_either_width_in_either_scheme(show, report, name):
    page = show(report(name), unfolded=True)
    for width in (320, 390):
        page.set_viewport_size({"width": width, "height": 844})
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate(CUT_OFF) == []
            check_colours(page, dark=scheme == "dark")


def test_a_page_prints_in_light_colours(show, report):
    page = show(report("folder"), color_scheme="dark")
    page.emulate_media(media="print")
    check_colours(page, dark=False)


def test_the_cpus_part_lies_between_the_gpus_in_a_lane_of_its_own(show, report):
    plot = show(report("scan-cpu"), width=390).locator(".plot", has_text="Where it runs")
    gpu, cpu = (plot.locator(part).bounding_box() for part in (".area", ".alarm"))
    assert gpu["x"] < cpu["x"] < cpu["x"] + cpu["width"] < gpu["x"] + gpu["width"]
    assert gpu["y"] + gpu["height"] < cpu["y"]
    assert "changes sides 2 times" in plot.inner_text() and "Erf" in plot.inner_text()


@pytest.mark.parametrize(("name", "node"), [("verify-fail", "/gate/Where"), ("verify-half", "/norm/Mul_1")])
def test_the_error_rises_at_the_node_to_blame(show, report, name, node):
    plot = show(report(name), width=390).locator(".plot")
    frame, dot = plot.locator(".frame").bounding_box(), plot.locator(".dot").bounding_box()
    assert f"At the dot, {node} is" in plot.inner_text() and dot["y"] < frame["y"] + frame["height"] / 6
    assert float(re.match(r"M0 ([\d.]+)", plot.locator(".line").get_attribute("d"))[1]) > 50


def test_memory_is_drawn_with_the_tensors_of_its_peak(show, report):
    [result] = report("scan-pass").models
    plot = show(report("scan-pass"), width=390, unfolded=True).locator(".plot", has_text="Memory")
    assert bytes_text(result.memory.session_bytes) in plot.locator("h3").inner_text()
    assert plot.locator("td code").all_text_contents() == [block.name for block in result.memory.largest]
    area, dot = plot.locator(".area").bounding_box(), plot.locator(".dot").bounding_box()
    assert abs(dot["y"] + dot["height"] / 2 - area["y"]) < 2


def test_each_remedy_is_a_step_of_its_own_owner(show, report):
    card = show(report("scan-memory"), width=320).locator("#memory-1")
    assert card.locator(".owner").all_text_contents() == ["Model author", *["App developer"] * 2, "Model author"]
    assert card.locator(".steps code").all_text_contents() == ["--backend", "--weightQuantBits"]


@pytest.mark.parametrize("name", ["scan-memory", "scan-real", "verify-fail", "chain-pass", "diff-fail"])
def test_no_option_or_unit_is_torn_from_its_word_and_no_backtick_shows(show, report, name):
    page = show(report(name), width=320, unfolded=True)
    assert page.evaluate(TORN) == []
    assert "`" not in "".join(page.locator("p, li, dd").all_inner_texts())


def test_arithmetic_and_memory_are_charted_by_module(show, report):
    [result] = report("scan-pass").models
    cost = show(report("scan-pass"), width=320, unfolded=True).locator("details:has(#cost)")
    assert flops_text(result.totals.flops) in cost.locator(".stats").inner_text()
    rows = cost.locator(".chart", has_text="Arithmetic").locator("tbody tr").all_inner_texts()
    modules = result.breakdowns[0].modules
    assert len(modules) == 3 and sorted(" ".join(row.split()) for row in rows) == sorted(
        f"{each.name} {flops_text(each.flops)} {bytes_text(each.session_bytes)}" for each in modules
    )


def test_the_backend_with_least_memory_leads_and_metals_figure_says_where_it_is_from(show, report):
    ios, android = show(report("scan-fail")).locator(".platforms > div").all()
    assert "read from MNN's source" in ios.inner_text() and "source" not in android.inner_text()
    sizes = [float(re.search(r"([\d.]+) MB", row)[1]) for row in android.locator("li.pass").all_inner_texts()]
    assert len(sizes) > 1 and sizes == sorted(sizes)


def test_a_diff_shows_its_totals_unasked(show, report):
    text = show(report("diff-pass")).locator("main").inner_text()
    assert "Down: memory" in text and "programs to compile" in text


def test_start_up_comes_with_the_apps_code(show, report):
    [result] = report("scan-real").models
    card = show(report("scan-real")).locator(".startup")
    assert f"{result.startup.trials:,} trials" in card.inner_text()
    assert card.locator("pre").text_content() == result.startup.app_code.rstrip("\n")
